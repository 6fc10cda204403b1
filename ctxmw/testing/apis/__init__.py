"""The wire formats. None shares code with ctxmw's own readers, which they are here to check."""
