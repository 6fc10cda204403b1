"""What the benchmarks share: transcripts, bots, the replay and its scores."""
