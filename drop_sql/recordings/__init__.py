"""Recordings in memory: their sliding windows, which are never stored, and matching patterns."""
