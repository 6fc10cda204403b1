"""The stages of one model call. `turn` runs them in order."""
