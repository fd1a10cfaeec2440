"""Recordings, which are tables that have a sample a row. All the work is SQL that DuckDB runs.

`recording` checks the arguments, `clocks` does arithmetic on times, `samples` puts the samples in
order in unbroken runs, `spacing` refuses times that are ambiguous, and `windows` cuts the runs.
"""
