"""Benchmarks: `python -m benchmarks [--write] [NAME ...]`."""
