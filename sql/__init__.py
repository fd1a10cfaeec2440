"""The public macros and the model tables, as SQL."""
