"""What a source's name means, how its rows are read, and whether they have changed."""
