"""The one search: `recall` answers the model from a conversation's `archive`, and memory uses the same `index`."""
