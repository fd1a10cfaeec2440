"""Files that have a series a line. `reader` finds them, and the rest work out how to read each."""
