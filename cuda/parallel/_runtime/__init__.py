"""From an algorithm's declaration to its launch: dispatch, plans, and what a set-up may ask of a call."""
