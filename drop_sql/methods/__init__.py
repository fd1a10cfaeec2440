"""Fitting a source by any method, and comparing the methods."""
