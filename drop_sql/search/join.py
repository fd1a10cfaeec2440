"""Exact neighbours for very many queries, such as every row of a table against the others."""

import numpy as np
import pyarrow as pa

from ..arithmetic import usable
from ..threads import parallel, spans
from .block import Block, piloted
from .metric import Metric
from .sweep import Allowed, groups
from .topk import Goal, Nearest, Neighbours, apart, most_repeats, require_room, whole_ids


def parts_within(rows: int, d: int, room: int) -> list[slice]:
    """Runs of rows whose codes fit in `room` bytes, even at full width and while copied."""
    return spans(rows, max(room // (8 * d + 64), 4_096))


def join(
    space: Metric,
    x: np.ndarray,
    ids: pa.Array,
    queries: np.ndarray | None,
    goal: Goal,
    *,
    among: np.ndarray | None = None,
    room: int = 2**32,
) -> Neighbours:
    """Search the points `x`, or those at the indices `among`, which may be a file's memory map.

    Without `queries`, each point is a query, and leaves out itself and the ids it excludes.
    """
    own = queries is None
    points = x if queries is None else queries
    asked, searched = np.flatnonzero(usable(points)), len(x) if among is None else len(among)
    require_room(len(asked) * min(goal.k or 0, searched))
    count = goal.rows_needed(ids) or 1
    sets = groups(asked, min(count, searched + 1), searched)
    states = [Nearest(goal, np.full(len(group), np.inf)) for group in sets]
    # A query's own row, or the ids that it excludes, may be the first of any set of twins.
    refused = int(own)
    if own and goal.exclude is not None:
        refused = most_repeats(ids) * (2 * goal.exclude + 1)

    def search(block: Block, rows: np.ndarray, group: np.ndarray, nearest: Nearest) -> int:
        allowed = _others(group, rows, ids, goal.exclude, refused) if own else None
        return block.search(nearest, points[group], block.coder(points[group]), count, allowed)

    def visit(part: slice) -> list[Neighbours]:
        rows = np.arange(part.start, part.stop) if among is None else among[part]

        def trial(block: Block, pilot: np.ndarray) -> int:
            return search(block, rows, pilot, Nearest(goal, np.full(len(pilot), np.inf)))

        held = x[part] if among is None else x[rows]
        block = piloted(space, held, ids.take(rows), count + refused, asked, trial)

        def one(number: int) -> Neighbours:
            search(block, rows, sets[number], states[number])
            if part.stop < searched:
                return Neighbours.joined([])
            found, states[number] = states[number].result(), Nearest(goal, np.empty(0))
            return found._replace(query=sets[number][found.query])

        return parallel(one, range(len(sets)))

    results: list[Neighbours] = []
    for part in parts_within(searched, space.d, room) if sets else []:
        results = visit(part)
    return Neighbours.joined(results)


def _others(
    group: np.ndarray, rows: np.ndarray, ids: pa.Array, exclude: int | None, most: int
) -> Allowed:
    if exclude is None:
        return Allowed(lambda query, row: group[query] != rows[row], most)
    numbers = whole_ids(ids)
    own = numbers[group]
    return Allowed(lambda query, row: apart(own[query], numbers[rows[row]], exclude), most)
