"""Types, shapes and errors: what every layer speaks of."""
