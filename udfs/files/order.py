"""The order of samples whose columns are numbered, as in t1, t10, t2."""

import re
from collections import defaultdict

from drop_sql.errors import BadSource

from . import headings

_YEAR_LAST = r"\D*\d\d?([./]\d\d?[./]\d\d|[_-]\d\d?[_-]\d{4})"


def in_order(samples: list[int], names: list[str], sort: bool | None) -> list[int]:
    """The positions `samples`, in the order that their names call for.

    Columns with one stem trade places only with each other, so x1, y1, x2, y2 stay interleaved.
    Unless `sort` says otherwise, numbers that rise or fall are left alone, and those in
    alphabetical order are sorted. Any other order may be meant, as hours 22, 23, 0 are.
    """
    stems = defaultdict(list)
    for position in samples if sort is not False else []:
        stems[headings.stem(names[position])].append(position)
    moved: dict[int, int] = {}
    for positions in stems.values():
        texts = [names[position].lower() for position in positions]
        readings = _readings(texts)
        # In c1_t1, c2_t1, c1_t2, c2_t2 the second number leads, but nothing leads a year.
        pairs = [r for r in readings if len(r[0]) == 2 and r[0][0] < 1900]
        tried = readings + [[key[::-1] for key in r] for r in pairs]
        if not sort and any(r in (sorted(r), sorted(r, reverse=True)) for r in tried):
            continue
        orders = {tuple(p for _, p in sorted(zip(keys, positions))) for keys in readings}
        if len(orders) > 1 or not (sort or texts == sorted(texts)):
            remedy = "reorder them" if len(orders) > 1 else "pass sort := true to sort them"
            raise BadSource(
                f"its columns {', '.join(texts[:6]):.80} and so on are not in the order of their "
                f"numbers; {remedy}, or pass sort := false to keep the file's order"
            )
        moved.update(zip(positions, orders.pop()))
    return [moved.get(position, position) for position in samples]


def _readings(texts: list[str]) -> list[list[list[float]]]:
    """Each way to read the names as sort keys. There are two where 1/2/2024 could be meant."""
    if all(re.search(r"[a-z]-\d", text) for text in texts):  # In t-1, t-2 the dash is no minus.
        texts = [re.sub(r"(?<!\de)-", "_", text) for text in texts]
    numbers = [re.findall(r"-?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?", text) for text in texts]
    if all(len(found) == 1 for found in numbers):
        values = [float(found.replace(",", ".")) for (found,) in numbers]
        if len(set(values)) == len(set(texts)):  # Otherwise 1.1 and 1.10 are no decimals.
            return [[[value] for value in values]]
    keys = [[float(digits) for digits in re.findall(r"\d+", text)] for text in texts]
    if all(re.match(_YEAR_LAST, text) for text in texts):
        day_first = [[year, b, a, *time] for a, b, year, *time in keys]
        month_first = [[year, a, b, *time] for a, b, year, *time in keys]
        return [r for r in (day_first, month_first) if all(key[1] <= 12 for key in r)] or [keys]
    if all(len(key) == 2 and key[0] < 54 and 1900 < key[1] < 2100 for key in keys):  # Q4 2023
        return [[key[::-1] for key in keys]]
    return [keys]
