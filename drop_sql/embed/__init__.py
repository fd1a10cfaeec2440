"""Two-dimensional maps of reduced rows, their clusters, and how faithful a map is."""
