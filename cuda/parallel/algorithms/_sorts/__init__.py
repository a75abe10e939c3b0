"""Sorts, top_k and searches."""
