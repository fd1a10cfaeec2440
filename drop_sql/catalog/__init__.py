"""Named models: their versions, their stored row, and applying them by name."""
