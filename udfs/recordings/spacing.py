"""Refusing recordings whose times repeat, or have gaps that the user has said nothing about.

A gap is a step over 1.5 times its recording's median step. Each message gives arguments that work
for the recording that it names.
"""

from .recording import Recording


def check(recording: Recording, steps: str, shortest: int) -> str:
    """A query that fails if the times are ambiguous, and otherwise gives no row.

    The relation `steps` has `recording, n, time, previous, step`, the last in ticks. Splitting
    at the gaps is advised only if it leaves a run of `shortest` samples.
    """
    clock = recording.clock
    is_gap = uneven = "false"
    if recording.max_gap is None and not recording.spans_any_gap:
        is_gap = clock.exceeds("step", "longest_even", "time")
        uneven = "max(step) - min(step) > min(step) // 2"
    # The median is read from a count of each step, which unlike `median` can spill to disk. Most
    # recordings need none: no step is over 1.5 times the least, let alone the median.
    return f"""
        WITH _drop_suspects AS (
            SELECT recording AS suspect, count(*) AS size FROM {steps}
            GROUP BY recording HAVING min(step) = 0 OR {uneven}
        ), _drop_suspect_steps AS NOT MATERIALIZED (
            FROM {steps} JOIN _drop_suspects ON recording IS NOT DISTINCT FROM suspect
        ), _drop_step_counts AS (
            SELECT recording, step,
                   sum(count(*)) OVER (PARTITION BY recording ORDER BY step ASC) AS so_far,
                   sum(count(*)) OVER (PARTITION BY recording) AS total
            FROM _drop_suspect_steps WHERE step > 0 GROUP BY recording, step
        ), _drop_medians AS (
            SELECT recording AS measured, min(step) FILTER (2 * so_far >= total) AS usual,
                   (usual + min(step) FILTER (2 * so_far > total)) * 3 // 4 AS longest_even
            FROM _drop_step_counts GROUP BY recording
        ), _drop_faults AS (
            SELECT *, n - lag(n, 1, 0) OVER (PARTITION BY recording ORDER BY n ASC) AS run
            FROM _drop_suspect_steps
            LEFT JOIN _drop_medians ON recording IS NOT DISTINCT FROM measured
            WHERE step = 0 OR {is_gap}
        ), _drop_first_faulty AS (
            SELECT recording, coalesce(any_value(usual), 1) AS usual,
                   any_value(longest_even) AS longest_even, max(step) AS longest_gap,
                   min(time) FILTER (step = 0) AS repeated, count(*) FILTER (step > 0) AS gaps,
                   min(previous) AS gap_start, min(time) AS gap_end,
                   greatest(max(run), any_value(size) - max(n)) AS longest_run,
                   count(*) OVER () AS faulty
            FROM _drop_faults GROUP BY recording
            ORDER BY repeated IS NULL ASC, recording ASC NULLS LAST LIMIT 1
        )
        SELECT {_failure(recording, shortest)} FROM _drop_first_faulty"""


def _failure(recording: Recording, shortest: int) -> str:
    """SQL that raises the error for a row of `_drop_first_faulty`."""
    argument = recording.clock.as_argument
    every = f"'every := ' || {argument('usual')}"
    # Moving both ends of a gap to the grid can lengthen it by up to a step.
    bridge = f"'max_gap := ' || {argument('longest_gap + usual')}"
    repeat = recording.error(
        "'the time ', repeated, ' more than once'",
        f"""'; tell recordings apart with per :=, or average the repeats with ', {every},
        if(gaps > 0, ' (add ' || {bridge} || ' to fill its gaps)', '')""",
    )
    gap = recording.error(
        "gaps, if(gaps = 1, ' gap', ' gaps')",
        f"""', the first from ', gap_start, ' to ', gap_end,
        if(faulty > 1, ' (' || faulty || ' recordings have gaps)', ''), '; pass ',
        if(longest_run >= {shortest},
           'max_gap := ' || {argument("longest_even")} || ' to cut between gaps, ',
           ''),
        {every}, ', ', {bridge}, ' to fill them, or max_gap := ''infinity'' to just count rows',
        if(longest_run < {shortest}, ' (no window fits between its gaps)', '')""",
    )
    return f"CASE WHEN repeated IS NULL THEN {gap} ELSE {repeat} END"
