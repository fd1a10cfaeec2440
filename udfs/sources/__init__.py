"""What a source's name means, and how its rows are read."""
