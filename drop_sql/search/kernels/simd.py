"""The innermost loop, in LLVM's vectors: the lower bounds of a team of queries on a panel of rows.

Numba's own loops do not reach the processor's 8-bit dot products, which do four times the work of
a float32 instruction. Only `_add_products` differs from one processor to the next.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from .records import ERROR, OFFSET, SIZE, STEP, TEAM, THRESHOLD

__all__ = ["PANEL", "QUERY_LEVELS"]


def _features() -> set[str]:
    """Those that Numba compiles for. A processor that is only named counts as AVX2 at most."""
    if config.CPU_FEATURES is not None:
        return set(config.CPU_FEATURES.split(","))
    host = set(get_host_cpu_features().split(","))
    return host & {"+avx2"} if config.CPU_NAME else host


_HAS = _features()
_WIDE = {"+avx512bw", "+avx512vl"} <= _HAS
_VNNI = "+avx512vnni" in _HAS if _WIDE else "+avxvnni" in _HAS
_LANES = 16 if _WIDE else 8 if "+avx2" in _HAS else 4
_VECTORS = 4 if _WIDE else 2  # the sums of a team take half of the registers

PANEL = _LANES * _VECTORS
# Without VNNI, x86 adds two products in 16 bits, which 8-bit queries would overflow.
QUERY_LEVELS = 63 if _LANES > 4 and not _VNNI else 127

_WORDS, _FLOATS = ir.VectorType(ir.IntType(32), _LANES), ir.VectorType(ir.FloatType(), _LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * _LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * _LANES)
_INDEX = ir.IntType(64)


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    type = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, type, name), arguments)


def _add_products(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    """To each lane, add the products of its four unsigned bytes and four signed ones."""
    if _VNNI:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * _LANES}"
        return _call(builder, name, _WORDS, sums, rows, query)
    if _LANES > 4:
        bytewise, pairwise = (
            ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512")
            if _WIDE
            else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
        )
        rows, query = builder.bitcast(rows, _BYTES), builder.bitcast(query, _BYTES)
        pairs = _call(builder, f"llvm.x86.{bytewise}", _SHORTS, rows, query)
        ones = _SHORTS([1] * _SHORTS.count)
        return builder.add(sums, _call(builder, f"llvm.x86.{pairwise}", _WORDS, pairs, ones))
    # Portable: widen the even and the odd bytes, and add neighbouring products.
    rows, query = builder.bitcast(rows, _SHORTS), builder.bitcast(query, _SHORTS)
    byte, wide = _SHORTS([8] * _SHORTS.count), ir.VectorType(ir.IntType(32), 2 * _LANES)
    for shift in (byte, _SHORTS([0] * _SHORTS.count)):
        products = builder.mul(
            builder.sext(builder.lshr(builder.shl(rows, shift), byte), wide),
            builder.sext(builder.ashr(builder.shl(query, shift), byte), wide),
        )
        even, odd = (
            builder.shuffle_vector(products, products, _WORDS(list(range(first, 2 * _LANES, 2))))
            for first in (0, 1)
        )
        sums = builder.add(sums, builder.add(even, odd))
    return sums


@intrinsic
def passing(_: Any, tiles: Any, panel: Any, facts: Any, asked: Any, team: Any, sums: Any) -> Any:
    """For each of the `team`'s queries, a bit for each row of the panel that may be within reach.

    That is a row whose facts, by the query's weights, add up to at most its threshold. The first
    fact counts times the product of their levels. `sums` gets those sums, without the ERROR term.
    """
    masks = types.UniTuple(types.uint64, TEAM)

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        tiles, asked, sums = (
            context.make_array(signature.args[n])(context, builder, given[n]) for n in (0, 3, 5)
        )
        words, facts = builder.extract_value(tiles.shape, 1), given[2]
        length = builder.extract_value(asked.shape, 1)
        rows = builder.gep(tiles.data, [builder.mul(given[1], builder.mul(words, _INDEX(PANEL)))])
        queries = [
            builder.gep(asked.data, [builder.mul(query, length)])
            for query in cgutils.unpack_tuple(builder, given[4])
        ]

        def vector_at(data: Any, line: Any, vector: int, type: Any) -> Any:
            at = builder.add(builder.mul(line, _INDEX(PANEL)), _INDEX(vector * _LANES))
            return builder.bitcast(builder.gep(data, [at]), type.as_pointer())

        def of_rows(word: Any, type: Any) -> list[Any]:
            return [builder.load(vector_at(rows, word, v, type), align=4) for v in range(_VECTORS)]

        def of_query(query: Any, word: Any, type: Any) -> Any:
            value = builder.load(
                builder.bitcast(builder.gep(query, [word]), type.element.as_pointer())
            )
            first = builder.insert_element(type(ir.Undefined), value, _INDEX(0))
            return builder.shuffle_vector(first, first, _WORDS([0] * _LANES))

        def multiply_add(total: Any, row: Any, weight: Any) -> Any:
            return _call(builder, f"llvm.fmuladd.v{_LANES}f32", _FLOATS, row, weight, total)

        def accumulated(
            totals: list[list[Any]], start: Any, stop: Any, add: Any
        ) -> list[list[Any]]:
            """The totals, with the products of the words from `start` to `stop` added."""
            cells = [[cgutils.alloca_once_value(builder, t) for t in line] for line in totals]
            with cgutils.for_range(builder, stop, start) as loop:
                vectors = of_rows(loop.index, totals[0][0].type)
                for query, line in zip(queries, cells):
                    weight = of_query(query, loop.index, totals[0][0].type)
                    for cell, vector in zip(line, vectors):
                        builder.store(add(builder.load(cell), vector, weight), cell)
            return [[builder.load(cell) for cell in line] for line in cells]

        offsets = (
            of_query(query, builder.add(length, _INDEX(OFFSET)), _WORDS) for query in queries
        )
        products = accumulated(
            [[offset] * _VECTORS for offset in offsets],
            facts,
            words,
            lambda *operands: _add_products(builder, *operands),
        )
        steps = of_rows(_INDEX(STEP), _FLOATS)
        scaled = [
            [
                builder.fmul(
                    builder.fmul(builder.sitofp(product, _FLOATS), step),
                    of_query(query, _INDEX(STEP), _FLOATS),
                )
                for product, step in zip(line, steps)
            ]
            for query, line in zip(queries, products)
        ]
        totals, found = accumulated(scaled, _INDEX(SIZE), facts, multiply_add), []
        errors = of_rows(_INDEX(ERROR), _FLOATS)
        for member, (query, line) in enumerate(zip(queries, totals)):
            weight, mask = of_query(query, _INDEX(ERROR), _FLOATS), _INDEX(0)
            threshold = of_query(query, builder.add(length, _INDEX(THRESHOLD)), _FLOATS)
            for v, (total, error) in enumerate(zip(line, errors)):
                builder.store(total, vector_at(sums.data, _INDEX(member), v, _FLOATS), align=4)
                near = builder.fcmp_unordered("<=", multiply_add(total, error, weight), threshold)
                bits = builder.zext(builder.bitcast(near, ir.IntType(_LANES)), _INDEX)
                mask = builder.or_(mask, builder.shl(bits, _INDEX(v * _LANES)))
            found.append(mask)
        return context.make_tuple(builder, masks, found)

    return masks(tiles, types.int64, types.int64, asked, team, sums), generate


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The index of the lowest bit that is set."""
    return types.int64(mask), lambda _, builder, __, given: builder.cttz(given[0], cgutils.true_bit)
