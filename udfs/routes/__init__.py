"""How a search gets at its rows: by a scan, or by an index that follows the source."""
