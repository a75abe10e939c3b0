"""From what the user passed to descriptions and values, with one adapter for each array library."""
