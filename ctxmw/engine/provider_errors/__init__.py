"""Reading a provider's error."""
