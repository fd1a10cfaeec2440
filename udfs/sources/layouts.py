"""What to tell a user whose table has no series: the view that would make them."""

import re
from contextlib import suppress

from drop_sql.catalog.columns import is_number
from drop_sql.errors import BadSource

from ..files import headings, order
from ..runtime import quoting

_VALUES = ("value", "val", "v", "y", "reading", "measurement")
_FEW = 4  # measures that a long table may have; with more it is taken for a wide one


def is_moment(type: str) -> bool:
    """Whether a DuckDB type is a date, a time of day, a timestamp or an interval."""
    return bool(re.fullmatch(r"DATE|INTERVAL|TIME[A-Z_ ]*", type))


def no_series(label: str, sql: str, columns: dict[str, str]) -> BadSource:
    """The error for a table with no series. It ends with the view to fit, if one can be told."""
    problem = f"'{label}' has no column that is a LIST or ARRAY of numbers"
    advice = _as_lines(label, columns) or _as_long(label, sql, columns)
    advice = advice or _as_wide(sql, columns) or _as_text(sql, columns)
    if advice is None:
        return BadSource(
            f"{problem}; make one with list_value(a, b, …) or list(value ORDER BY t ASC)"
        )
    reason, select = advice
    stem = re.sub(r"(?i)\.(parquet|csv|tsv|json|gz)\b", "", label)
    view = re.sub(r"\W", "_", re.split(r"[./\\]", stem)[-1].strip('"')) + "_series"
    # A stored view must not outlive what it reads.
    create = "CREATE TEMP" if sql.startswith('"temp".') else "CREATE"
    create += " TABLE" if select.startswith("FROM drop_") else " VIEW"  # to make them once
    return BadSource(
        f"{problem}; {reason}, use '{view}' after: {create} {quoting.name(view)} AS {select}"
    )


def _as_lines(label: str, columns: dict[str, str]) -> tuple[str, str] | None:
    """Without a header, nothing here tells a label from a sample; `drop_read` knows, or asks."""
    headless = all(re.fullmatch(r"column\d+", name) for name in columns)
    if not (headless and re.search(r"(?i)\.(csv|tsv)(\.gz|\.zst)?$", label)):
        return None
    return "if it has a series a line", f"FROM drop_read({quoting.literal(label)})"


def _as_text(sql: str, columns: dict[str, str]) -> tuple[str, str] | None:
    """Lists that went through a CSV file come back as text."""
    if columns.get("series") not in ("VARCHAR", "VARCHAR[]", "JSON"):
        return None
    select = f"SELECT * REPLACE (series::DOUBLE[] AS series) FROM {sql}"
    return "if its series are text like '[1, 2]'", select


def _time(columns: dict[str, str]) -> str | None:
    moments = (name for name, type in columns.items() if is_moment(type))
    named = (name for name, type in columns.items() if is_number(type) and headings.is_time(name))
    return next(moments, None) or next(named, None)


def _samples(columns: dict[str, str]) -> list[str]:
    names, numeric = list(columns), [is_number(type) for type in columns.values()]
    return [names[position] for position in headings.samples(names, numeric)]


def _as_long(label: str, sql: str, columns: dict[str, str]) -> tuple[str, str] | None:
    time = _time(columns)
    measures = [name for name in _samples(columns) if name != time]
    named = [name for name in measures if name.lower() in _VALUES]
    if time is None or not measures or headings.numbered(list(columns)):
        return None
    if len(measures) > _FEW and not named:
        return None
    fractions = [name for name in measures if "INT" not in columns[name]]
    value = (named or fractions or measures[::-1])[0]
    keys = [name for name in columns if name not in (time, value, *fractions)]
    if len(keys) > 1:  # an id beside another key numbers the rows, unless that key is its label
        others = [name for name in keys if name.lower() != "id" and not headings.is_label(name)]
        keys = [name for name in keys if name.lower() != "id"] if others else keys
    # Only the rows can tell whether there are gaps, so drop_windows asks about them if it must.
    windows = f"drop_windows({', '.join(map(quoting.literal, (label, value, time)))}, 64"
    if not keys:
        return "if it is one recording to cut into windows of 64", f"FROM {windows})"
    listed = ", ".join(map(quoting.name, keys))
    # The view states its collation and its order, which otherwise the session's settings decide.
    exact = {key: quoting.name(key) + " COLLATE C" * (columns[key] == "VARCHAR") for key in keys}
    grouped = ", ".join(exact.values())
    kept = [
        sql_key if sql_key == quoting.name(key) else f"{sql_key} AS {quoting.name(key)}"
        for key, sql_key in exact.items()
        if key.lower() != "series"
    ]
    if "id" not in map(str.lower, keys):
        joined = f"row({grouped})::VARCHAR COLLATE C"
        kept.insert(0, f"{grouped if len(keys) == 1 else joined} AS id")
    series = f"list({quoting.name(value)} ORDER BY {quoting.name(time)} ASC NULLS LAST)"
    per = ", ".join(map(quoting.literal, keys))
    return (
        f"cut long recordings with {windows}, per := [{per}]), or if each {listed} is one series",
        f"SELECT {', '.join(kept)}, {series} AS series FROM {sql} GROUP BY {grouped}",
    )


def _as_wide(sql: str, columns: dict[str, str]) -> tuple[str, str] | None:
    samples = _samples(columns)
    if len(samples) < 2:
        return None
    others = sorted(columns.keys() - samples, key=list(columns).index)
    kept = [quoting.name(name) for name in others if name.lower() != "series"]
    if "id" not in map(str.lower, others):
        kept.insert(0, "row_number() OVER () - 1 AS id")
    exclude = f" EXCLUDE ({', '.join(map(quoting.name, others))})" if others else ""
    series = f"list_value(UNPACK(COLUMNS(*{exclude})::DOUBLE))"
    with suppress(BadSource):  # an order that may be meant stays, as the advice shows its ends
        ordered = [samples[p] for p in order.in_order(list(range(len(samples))), samples, None)]
        if ordered != samples:
            samples, series = ordered, f"[{', '.join(map(quoting.name, ordered))}]::DOUBLE[]"
    return (
        f"if its {len(samples):,} columns from '{samples[0]}' to '{samples[-1]}' are the samples",
        f"SELECT {', '.join(kept)}, {series} AS series FROM {sql}",
    )
