"""Recordings, which are tables that have a sample a row.

`recording` checks the arguments, `clocks` does arithmetic on times, `samples` puts the samples in
order in unbroken runs, and `spacing` refuses times that are ambiguous. All that is SQL. Then
`windows` cuts the runs for `drop_windows`, or `loading` brings them to a job, in `blocks`.
"""
