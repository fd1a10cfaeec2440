"""The figures. Each reads what it shows from a DuckDB connection, through the drop_* functions."""

from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import arguments
from ..arithmetic import norms
from ..errors import BadSeries
from .queries import column_names, columns_of, value_of
from .style import COLOURS, GREY, INK, as_text, label, legend, panels

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["map", "neighbours", "report"]

DOTS = 100_000  # a larger map is sampled
LINES = 100  # neighbours in one picture


def report(con: "Connection", model: str, series: Any = None) -> "Figure":
    """TLB against k, the rounds, the leading components, and `series` over its reconstruction.

    Without `series`, it takes the row of median residual among the source's first 1,000.
    """
    figure, (curve, rounds, leading, example) = panels(4, across=2, size=(5, 3.2))
    ref, target, _ = value_of(con, "_drop_meant(?)", model).values()
    basis = columns_of(con, "FROM drop_basis(?) ORDER BY component ASC", ref)
    k, d, tlb = len(basis["tlb"]), len(basis["weights"][0]), basis["tlb"]
    as_text(figure.suptitle(f"{ref}: length {d:,} becomes k = {k:,}, with TLB {tlb[-1]:.3f}"))

    curve.plot(basis["component"], tlb, "o-" if k <= 40 else "-", markersize=4)
    curve.set_xlim(0, k + 1)
    if target is not None:
        line = curve.axhline(target, color=COLOURS[3], linestyle="--", linewidth=1)
        legend(curve, {f"target {target:g}": line}, loc="lower right")
    label(curve, "Share of distance kept", "components, k", "TLB")

    _rounds(rounds, columns_of(con, "FROM drop_trace(?) ORDER BY round ASC", ref))

    shares = [f"{n}: {share:.0%}" for n, share in zip((1, 2, 3), basis["variance_ratio"])]
    lines = leading.plot(np.transpose(basis["weights"][:3]))
    legend(leading, dict(zip(shares, lines)), title="variance")
    label(leading, "Leading components", "position", "weight")

    series = _typical(con, ref) if series is None else series
    (whole,) = example.plot(_prepared(con, ref, series), color=GREY, linewidth=3)
    rebuilt = value_of(
        con, f"drop_reconstruct(drop_project($1::{_type(series)}, $2), $2)", series, ref
    )
    (kept,) = example.plot(np.ravel(rebuilt), linewidth=1.3)
    legend(example, {"series": whole, f"from k = {k:,}": kept})
    label(example, "A series and its reconstruction", "position", "value")
    return figure


def neighbours(con: "Connection", model: str, query: Any, k: int = 5, **options: Any) -> "Figure":
    """A query over its k nearest rows. `options` are `drop_knn`'s."""
    figure, (axes,) = panels(1, size=(9, 4))
    k, prepared = arguments.whole("k", k, 1, LINES), _prepared(con, model, query)
    known = ("among", "source", "exclude", "exact", "metric", "without", "one_per")
    named = "".join(f", {arguments.choice('an option', name, known)} := ?" for name in options)
    rows = "n JOIN _drop_source(?, ?) s ON n.id IS NOT DISTINCT FROM s.id WHERE series IS NOT NULL"
    series = "series"
    if values := value_of(con, "_drop_meant(?)", model)["values"]:  # cutting all windows is slow
        rows = """n JOIN _drop_samples(?, ?) s ON n.per::VARCHAR IS NOT DISTINCT FROM s.per::VARCHAR
            AND time BETWEEN start AND stop GROUP BY rank, n.id, distance"""
        series = ", ".join(f"list(channels[{n + 1}] ORDER BY time ASC)" for n in range(len(values)))
        series = f"[{series}]" if _type(query) == "DOUBLE[][]" else series
    found = columns_of(
        con,
        f"""SELECT rank, n.id::VARCHAR AS id, distance, _drop_prepared({series}, ?) AS series
        FROM drop_knn(?, ?, ?{named}) {rows}""",
        *(model, model, query, k, *options.values(), model, options.get("source", "*")),
    )
    basis = None
    if not options.get("exact", True):
        basis = np.array(columns_of(con, "SELECT weights FROM drop_basis(?)", model)["weights"])
    metric = options.get("metric", "euclidean").lower()
    nearest = _as_found(list(zip(*found.values())), partial(_distances, metric, basis, prepared))
    entries = {"query": axes.plot(prepared, color=INK, linewidth=2, zorder=3)[0]}
    for rank, (id, distance, row) in enumerate(nearest, 1):
        if rank <= len(COLOURS):
            entries[f"{rank}. id {id} at {distance:.3g}"] = axes.plot(row, linewidth=1.1)[0]
        else:
            entries["farther"] = axes.plot(row, color=GREY, linewidth=0.6, zorder=1)[0]
    legend(axes, entries, loc="upper left", bbox_to_anchor=(1, 1))
    label(axes, f"A query and its {len(nearest)} nearest in {model}", "position", "value")
    return figure


def map(con: "Connection", embedding: str, *others: str, colour: str | None = None) -> "Figure":
    """A panel for each named relation with x and y, coloured by `colour`, or else by cluster."""
    names = (embedding, *others)
    figure, all_axes = panels(len(names), across=3, size=(5, 4.2) if others else (7, 5.5))
    for axes, name in zip(all_axes, names):
        by = arguments.text("colour", colour).lower() if colour is not None else "cluster"
        columns = column_names(con, name, "x", "y", *([by] if colour else []))
        method = "method" if "method" in columns else "NULL"
        dots = columns_of(
            con,
            f"""FROM (SELECT x::DOUBLE AS x, y::DOUBLE AS y, count(*) OVER () AS total,
                    struct_extract(_m, ?) AS shade, {method} AS how
                FROM query_table(?) AS _m WHERE isfinite(x::DOUBLE) AND isfinite(y::DOUBLE))
            ORDER BY hash(x, y) ASC LIMIT {DOTS}""",
            *(by if by in columns else "x", name),
        )
        _scatter(axes, dots["x"], dots["y"], dots["shade"] if by in columns else [], by)
        total, how = (dots["total"][0], dots["how"][0]) if dots["x"] else (0, None)
        shown = f"{DOTS:,} of " if total > DOTS else ""
        label(axes, f"{name}: {shown}{total:,} rows" + (f" by {how}" if how else ""), "x", "y")
    return figure


def _distances(
    metric: str, basis: np.ndarray | None, query: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """What a search gives for each row, to within rounding. An inexact one has a `basis`."""
    if metric == "ip":
        return -(x @ query)
    if metric == "cosine":
        x, query = x / norms(x)[:, None], query / norms(query[None])
    found = norms(x - query if basis is None else (x - query) @ basis.T)
    return found**2 / 2 if metric == "cosine" else found


def _as_found(
    candidates: list[tuple[int, str, float, list[float]]],
    measure: Callable[[np.ndarray], np.ndarray],
) -> list[tuple[str, float, np.ndarray]]:
    """The id, distance and series of each neighbour, in order of rank.

    Ids may repeat, so a rank has several candidates. The row that the search found is the one at
    the distance that it gave.
    """
    nearest, drawn = [], set()
    for rank in sorted({candidate[0] for candidate in candidates}):
        _, ids, distances, rows = zip(*(each for each in candidates if each[0] == rank))
        own = measure(x := np.array(rows, float))
        tied = x[own == own[np.nanargmin(np.abs(own - distances[0]))]]
        series = next((row for row in tied if (ids[0], row.tobytes()) not in drawn), tied[0])
        drawn.add((ids[0], series.tobytes()))
        nearest.append((ids[0], distances[0], series))
    return nearest


def _scatter(axes: "Axes", x: list[float], y: list[float], shades: list[Any], by: str) -> None:
    """Draw the dots in one layer, in their shuffled order, so that no group hides another."""
    size = float(np.clip(20_000 / max(len(x), 1), 0.6, 24))
    dots = axes.scatter(x, y, size, linewidths=0, alpha=0.75, rasterized=len(x) > 5_000)
    axes.set_aspect("equal", "datalim")
    groups = Counter(shade for shade in shades if shade is not None)
    if _is_measure(groups, by):
        dots.set(
            array=np.ma.masked_invalid(np.array(shades, float)),
            cmap=dots.cmap.with_extremes(bad=GREY),
        )
        as_text(axes.figure.colorbar(dots, label=by).ax.yaxis.label)
    elif groups:
        palette = dict(zip(sorted(group for group, _ in groups.most_common(len(COLOURS))), COLOURS))
        dots.set_facecolor([palette.get(shade, GREY) for shade in shades])
        keys = {str(group): colour for group, colour in palette.items()}
        if any(shade not in palette for shade in shades):
            keys["(others)"] = GREY
        marks = {text: axes.plot([], "o", color=colour)[0] for text, colour in keys.items()}
        legend(axes, marks, title=by, loc="upper left", bbox_to_anchor=(1, 1), handlelength=0.6)


def _is_measure(values: Counter[Any], by: str) -> bool:
    """Whether a column is to be coloured on a scale. A few whole numbers name classes."""
    numbers = all(isinstance(v, int | float | Decimal) and not isinstance(v, bool) for v in values)
    return (
        numbers and by != "cluster" and (len(values) > len(COLOURS) or any(v % 1 for v in values))
    )


def _rounds(axes: "Axes", trace: dict[str, list[Any]]) -> None:
    sizes = [k or 0 for k in trace["k"]]
    colours = [COLOURS[0] if decision == "stop" else GREY for decision in trace["decision"]]
    bars = axes.barh(trace["round"], sizes, 0.6, color=colours)
    notes = [f"{k or 'not met'}: {decision}" for k, decision in zip(trace["k"], trace["decision"])]
    axes.bar_label(bars, notes, padding=4, fontsize="small")
    axes.set_yticks(trace["round"], [f"{rows:,}" for rows in trace["rows_sampled"]])
    axes.set(xlim=(0, 1.3 * max(sizes)), ylim=(max(len(sizes), 3) + 0.6, 0.4))
    label(axes, "Rounds of sampling", "k that meets the target", "rows sampled")


def _typical(con: "Connection", model: str) -> list[float]:
    found = columns_of(
        con,
        """SELECT series FROM (FROM _drop_source($1, '*') LIMIT 1000)
        WHERE drop_residual(series, $1) IS NOT NULL ORDER BY drop_residual(series, $1) ASC""",
        model,
    )["series"]
    if not found:
        raise BadSeries(f"the first 1,000 rows of '{model}' have no series to show; pass series=")
    return found[len(found) // 2]


def _prepared(con: "Connection", model: str, series: Any) -> np.ndarray:
    found = value_of(con, f"_drop_prepared(?::{_type(series)}, ?)", series, model)
    if not np.isfinite(prepared := np.array(found, float)).all():
        raise BadSeries("the series is NULL or has gaps; fill them, or pass another")
    return prepared


def _type(series: Any) -> str:
    """The SQL type of a series from Python, which may be a list of channels."""
    nested = np.iterable(series) and any(np.iterable(part) for part in series)
    return "DOUBLE[][]" if nested else "DOUBLE[]"
