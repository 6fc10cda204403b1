"""What runs the engine: drivers, caches, background work, the search index and stores."""
