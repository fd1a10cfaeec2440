"""Exact neighbours for very many queries, such as every row of a table against the others."""

import numpy as np
import pyarrow as pa

from ..rows import usable
from ..threads import CORES, parallel, spans
from .block import MEASURE_COST, Block
from .bounds import Coder
from .index import GROUP
from .nearest import Goal, Nearest, Neighbours, apart, require_room, whole_ids
from .space import Space
from .sweep import PENDING, Allowed

PILOT = 32  # queries that try the basis before the rest rely on it


def parts_within(rows: int, d: int, room: int) -> list[slice]:
    """Runs of rows whose codes fit in `room` bytes, even at full width and while copied."""
    return spans(rows, max(room // (8 * d + 64), 4_096))


def join(
    space: Space,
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
    size = min(GROUP, PENDING // (4 * min(count, searched + 1)), max(-(-len(asked) // CORES), 16))
    groups = [asked[part] for part in spans(len(asked), size)]
    states = [Nearest(goal, np.full(len(group), np.inf)) for group in groups]
    # A query's own row, or the ids that it excludes, may be the first of any set of twins.
    need = count + own * (Goal(2, goal.exclude).rows_needed(ids) or 0)

    def search(block: Block, rows: np.ndarray, group: np.ndarray, nearest: Nearest) -> int:
        allowed = _others(group, rows, ids, goal.exclude) if own else None
        return block.search(nearest, points[group], block.coder(points[group]), count, allowed)

    def block_of(part: slice, rows: np.ndarray) -> Block:
        held, names = x[part] if among is None else x[rows], ids.take(rows)

        def coded(coder: Coder) -> Block:
            return Block(held, names, coder, coder(held), need, boxed=True)

        block, pilot = coded(space.coder), asked[:: len(asked) // PILOT + 1]
        if block.coder is space.full:
            return block
        measured = search(block, rows, pilot, Nearest(goal, np.full(len(pilot), np.inf)))
        pays = measured <= len(pilot) * (len(rows) / MEASURE_COST + 2 * count)
        return block if pays else coded(space.full)

    def visit(part: slice) -> list[Neighbours]:
        rows = np.arange(part.start, part.stop) if among is None else among[part]
        block = block_of(part, rows)

        def one(number: int) -> Neighbours:
            search(block, rows, groups[number], states[number])
            if part.stop < searched:
                return Neighbours.joined([])
            found, states[number] = states[number].result(), Nearest(goal, np.empty(0))
            return found._replace(query=groups[number][found.query])

        return parallel(one, range(len(groups)))

    results: list[Neighbours] = []
    for part in parts_within(searched, space.d, room) if groups else []:
        results = visit(part)
    return Neighbours.joined(results)


def _others(group: np.ndarray, rows: np.ndarray, ids: pa.Array, exclude: int | None) -> Allowed:
    if exclude is None:
        return lambda query, row: group[query] != rows[row]
    numbers = whole_ids(ids)
    return lambda query, row: apart(numbers[group[query]], numbers[rows[row]], exclude)
