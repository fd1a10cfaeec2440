"""The tables that hold models."""
