"""`drop_windows`: cutting unbroken runs of samples into sliding windows.

A list aggregate over a window frame builds a list for every sample, whatever the step. Here the
samples are gathered into blocks once, and each window is a slice of a block.
"""

from . import samples
from .recording import Recording

RECORDING = 10**10  # ids from one recording's first window to the next's


def cut(recording: Recording, length: int, step: int, block: int = 32) -> str:
    """A query for the windows, as `id, per, start, series, stop`.

    `block` is the least number of samples in a block. A slice costs more the longer its block is.
    """
    stride = min(step, length)  # between windows, once the samples that none holds are gone
    count = -(-max(block, length) // stride)  # windows that start in a block; they end by the next
    overlap = length - stride
    passed = (length - 1) // step  # earlier windows that stop inside a window
    # The place of a sample in its block sorts faster than its number does, as it is narrower.
    place = f"(n % {count * step})::UINTEGER" if count * step <= 2**32 else "n"
    channels = samples.channels(recording)
    # A sort gives each thread 122,880 rows at a time. Empty rows between the blocks make that
    # about as many windows, or one thread would cut and store them all.
    copies = max(count * min(length * len(channels), 256) // 512, 1)

    def each(template: str, columns: list[str] = channels) -> str:
        return ", ".join(template.format(column) for column in columns)

    extended = each(f"list_concat({{0}}, lead({{0}}[:{overlap}]) OVER _drop_by_block) AS {{0}}")
    series = each(f"{{}}[i * {stride} + 1 : i * {stride} + {length}]")
    # Where each recording is one run, leaving `run` out spares a sort and a grouping column.
    keys, earlier_ids = "recording", "0"
    if recording.may_split:
        # An id counts the steps before its window, and one more for each gap. That puts windows on
        # either side of a gap over `length // step` ids apart, so that `exclude` keeps both.
        gaps = "dense_rank() OVER (PARTITION BY recording ORDER BY run ASC) - 1"
        keys, earlier_ids = "recording, run", f"run // {step} + {gaps}"
    return f"""
        WITH _drop_blocks AS (
            SELECT {keys}, n // {count * step} AS block,
                   {each(f"list({{0}} ORDER BY {place} ASC) AS {{0}}")},
                   list_sort(list(time) FILTER (n % {step} = 0), 'ASC') AS starts,
                   list_sort(list(time) FILTER (n % {step} = {(length - 1) % step}), 'ASC') AS stops
            FROM ({samples.in_runs(recording, length)})
            WHERE n % {step} < {length} GROUP BY {keys}, block
        ), _drop_overlapping AS (
            SELECT (dense_rank() OVER (ORDER BY recording ASC NULLS LAST) - 1) * {RECORDING}
                   + {earlier_ids} + block * {count} AS first,
                   {recording.per_sql()} AS per, starts,
                   list_concat(stops, lead(stops[:{passed}]) OVER _drop_by_block)[{passed + 1}:]
                       AS stops,
                   {extended}
            FROM _drop_blocks
            WINDOW _drop_by_block AS (PARTITION BY {keys} ORDER BY block ASC)
        ), _drop_spaced AS (
            SELECT first, per, if(copy = 0, len(stops), 0) AS size,
                   {each("if(copy = 0, {0}, NULL) AS {0}", ["starts", "stops", *channels])}
            FROM (SELECT *, unnest(range({copies})) AS copy FROM _drop_overlapping)
            ORDER BY first ASC
        )
        SELECT first + i AS id, per, start,
               {f"list_value({series})" if recording.has_channels else series} AS series, stop
        FROM (SELECT first, per, {each("{}")}, unnest(range(size)) AS i,
                     unnest(starts[:size]) AS start, unnest(stops) AS stop
              FROM _drop_spaced)"""
