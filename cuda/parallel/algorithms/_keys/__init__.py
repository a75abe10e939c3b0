"""The algorithms that find equal keys wherever they lie."""
