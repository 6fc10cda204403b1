"""Getting a summary from the model, and checking it."""
