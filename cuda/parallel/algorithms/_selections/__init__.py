"""The algorithms whose results are as long as the data decide, and the scan by key."""
