"""What the `openai` and `anthropic` adapters share. The two SDKs come from one generator, and have the same seam."""
