"""The stages of a model call. `pipeline` lists them in order."""
