"""The providers' wire formats, each read and written in one place."""
