"""From a goal's rules, and keys of any type, to the ranges of integers that kernels test."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from ..errors import BadArgument
from ..threads import pulse, spans
from . import kernels
from .goal import Goal, Rule
from .kernels.records import Sieve
from .points import Points

LEAST, MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
_NONE = np.empty(0, np.int64)


def answerable(goal: Goal, queries: Points) -> np.ndarray:
    """The indices of the queries that have a series, and a value for each key."""
    return np.flatnonzero(np.logical_and.reduce([queries.present, *_keyed(goal, queries)]))


def sieve_of(goal: Goal, queries: Points, rows: Points, live: np.ndarray | None = None) -> Sieve:
    """Which rows count for each of the `answerable` queries. Only those in the mask `live` may."""
    sieve = open_sieve(len(queries))
    for keyed in _keyed(goal, rows):
        live = keyed if live is None else keyed[: len(live)] & live[: len(keyed)]
    if live is not None:
        sieve = sieve._replace(live=np.array(live if len(live) else [False]))
    tested = [(n, rule) for n, rule in enumerate(goal.rules) if rule is not Rule.ONE_PER]
    if tests := [_test(rule, queries.keys[n], rows.keys[n], goal.zone or 0) for n, rule in tested]:
        keys, ranges, inside = zip(*tests)
        sieve = sieve._replace(
            keys=np.stack(keys), ranges=np.stack(ranges, 1), inside=np.array(inside)
        )
    if queries.without is not None:
        listed, ids = numbered(queries.without.flatten(), rows.ids, nulls_equal=False)
        ends = np.append(0, np.cumsum(lengths := queries.without.value_lengths().to_numpy()))
        listed = listed[np.lexsort((listed, np.repeat(np.arange(len(lengths)), lengths)))]
        sieve = sieve._replace(
            ids=np.array(ids), lists=listed, spans=np.stack([ends[:-1], ends[1:]], 1)
        )
    values = None if goal.one_per is None else rows.keys[goal.one_per]
    if goal.k and (kinds := groups_of(goal, rows.ids, values)):
        sieve = sieve._replace(groups=np.stack(kinds), best_only=goal.exclude is None)
    return sieve


@cache
def _open() -> Sieve:
    flags, matrix = np.empty(0, bool), np.empty((0, 0), np.int64)
    return Sieve(flags, matrix, matrix, flags, _NONE, _NONE, matrix, matrix, False)


def open_sieve(queries: int) -> Sieve:
    """One that lets every row count for so many queries."""
    spans = np.zeros((queries, 2), np.int64)
    return _open()._replace(ranges=np.empty((queries, 0, 2), np.int64), spans=spans)


def allows(sieve: Sieve, queries: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """For each query, whether the row beside it counts."""
    kernels.sift(sieve, queries, positions, allowed := np.empty(len(queries), bool))
    return allowed


def allowed_pairs(
    sieve: Sieve, queries: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of one of these queries and one of these rows that counts."""
    query, position = np.repeat(queries, len(positions)), np.tile(positions, len(queries))
    allowed = allows(sieve, query, position)
    return (query, position) if allowed.all() else (query[allowed], position[allowed])


def first_allowed(sieve: Sieve, positions: np.ndarray) -> tuple[int, int] | None:
    """A query and one of these rows that counts for it, if there are any."""
    queries = np.arange(len(sieve.spans))
    for part in spans(len(positions), 2**18 // max(len(queries), 1)):
        pulse()
        query, position = allowed_pairs(sieve, queries, positions[part])
        if len(query):
            return int(query[position.argmin()]), int(position.min())
    return None


def groups_of(goal: Goal, ids: pa.Array, values: pa.Array | None) -> list[np.ndarray]:
    """For each kind of group (see `Goal.count`), a number for each row. `values`: `one_per`'s."""
    kinds = [] if values is None else [numbered(values, nulls_equal=False)[0]]
    return kinds + ([] if goal.exclude is None else [whole_ids(ids) // (2 * goal.exclude + 1)])


def numbered(
    *columns: pa.Array, nulls_equal: bool = True, ordered: bool = False
) -> list[np.ndarray]:
    """Integers that are equal where the values are. If `ordered`, they sort alike, NULL last."""
    if all(column.type == pa.int64() and not column.null_count for column in columns):
        return [column.to_numpy() for column in columns]
    import pyarrow.compute

    type = max(columns, key=lambda column: len(column) > column.null_count).type
    encoded = pa.concat_arrays([column.cast(type) for column in columns]).dictionary_encode()
    distinct = len(encoded.dictionary)
    numbers = encoded.indices.fill_null(distinct).to_numpy().astype(np.int64)
    if ordered and distinct:
        ranks = pyarrow.compute.rank(encoded.dictionary).to_numpy().astype(np.int64)
        numbers = np.append(ranks - 1, distinct)[numbers]
    if not nulls_equal:
        numbers[numbers == distinct] += np.arange(encoded.null_count)
    return np.split(numbers, np.cumsum([len(column) for column in columns[:-1]]))


def is_among(ids: pa.Array, members: pa.Array) -> np.ndarray:
    """For each id, whether it is one of these."""
    own, wanted = numbered(ids, members, nulls_equal=False)
    return np.isin(own, wanted)


def id_order(ids: pa.Array) -> np.ndarray:
    """Numbers that sort as the ids do, with NULL last."""
    return numbered(ids, ordered=True)[0]


def whole_ids(ids: pa.Array) -> np.ndarray:
    """The ids as integers, which `exclude` needs them to be."""
    if not pa.types.is_integer(ids.type) or ids.null_count:
        raise BadArgument(
            "exclude counts ids, so they must be whole numbers within 64 bits, not NULL"
        )
    return ids.to_numpy()


def _keyed(goal: Goal, points: Points) -> Iterator[np.ndarray]:
    """For each compared key that has NULLs, a mask of the points that have a value."""
    for rule, key in zip(goal.rules, points.keys):
        if key.null_count and rule not in (Rule.ONE_PER, Rule.APART):
            yield key.is_valid().to_numpy(zero_copy_only=False)


def _test(
    rule: Rule, own: pa.Array, keys: pa.Array, gap: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The rows' keys, each query's range, and whether a key must be inside it."""
    if rule is Rule.BEFORE:  # a span of time is before another if it stops before that starts
        own, keys = (
            column.field(end) if pa.types.is_struct(column.type) else column
            for column, end in ((own, "start"), (keys, "stop"))
        )
    if rule is Rule.APART:
        centre, numbers = whole_ids(own), whole_ids(keys)
        ends = np.maximum(centre, LEAST + gap) - gap, np.minimum(centre, MOST - gap) + gap
    else:
        centre, numbers = numbered(own, keys, ordered=rule is Rule.BEFORE)
        ends = centre, np.full(len(centre), MOST) if rule is Rule.BEFORE else centre
    return numbers, np.stack(ends, 1), rule is Rule.SAME
