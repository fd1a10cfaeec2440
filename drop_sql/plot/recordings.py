"""A recording on its time axis. DuckDB thins the samples, so any number of them can be drawn."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import extras
from ..errors import BadSource
from .queries import column_names, columns_of
from .style import COLOURS, INK, as_text, label, legend, panels

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SLICES = 1_500  # of the time axis; each is drawn from its least value to its greatest
RECORDINGS, MARKS, CLOSE_UPS = 4, 200, 5  # in one picture
MARKED, NEIGHBOUR = COLOURS[3], COLOURS[2]


class Mark(NamedTuple):
    """A window to point out."""

    rank: int
    distance: float
    per: str | None
    start: float
    stop: float
    is_neighbour: bool


@dataclass(frozen=True)
class _Clock:
    """How times become numbers in SQL, and then places on an axis."""

    type: str

    def number(self, time: str) -> str:
        return (
            f"epoch({time})"
            if self.type.startswith(("DATE", "TIME", "INTERVAL"))
            else f"{time}::DOUBLE"
        )

    def places(self, numbers: Any) -> np.ndarray:
        x = np.asarray(numbers, float)
        return (
            (1e6 * x).astype("datetime64[us]") if self.type.startswith(("DATE", "TIMESTAMP")) else x
        )

    def format(self, axes: "Axes", ticks: int) -> None:
        if self.type.startswith(("DATE", "TIMESTAMP")):
            dates = extras.require("matplotlib.dates", "plot")
            axes.xaxis.set_major_locator(
                locator := dates.AutoDateLocator(minticks=2, maxticks=max(ticks, 6))
            )
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        else:
            axes.locator_params("x", integer=False, nbins=ticks - 2, min_n_ticks=2)
            axes.xaxis.set_major_formatter("{x:,.15g}")


def recording(
    con: "Connection",
    model: str,
    marks: str | None = None,
    profile: str | None = None,
    source: str = "*",
) -> "Figure":
    """A model's recordings, with the windows of the relation `marks`, and a `profile` beneath.

    `marks` names a result of `drop_knn`, `drop_within`, `drop_motifs` or `drop_discords`, and
    `profile` one of `drop_knn_join`. Of many recordings, those with the first marks are drawn.
    """
    ref, _, names = con.execute("SELECT _drop_meant(?)", [model]).fetchall()[0][0].values()
    con.execute("SELECT time FROM _drop_samples(?, ?) LIMIT 0", [ref, source]).fetchall()
    clock = _Clock(str(con.description[0][1]))
    samples = f"""SELECT per::VARCHAR AS per, {clock.number("time")} AS "at", channels
        FROM _drop_samples(?, ?)"""
    spans = columns_of(
        con,
        f'SELECT per, min("at"), max("at") FROM ({samples}) GROUP BY per ORDER BY per',
        ref,
        source,
    )
    extent = {per: ends for per, *ends in zip(*spans.values())}
    if not extent:
        raise BadSource(f"the source of '{ref}' has no samples to draw")
    found = [mark for mark in _marks(con, marks, clock) if mark.per in extent] if marks else []
    drawn = list(dict.fromkeys([mark.per for mark in found] or extent))[:RECORDINGS]
    close_ups = [mark for mark in found if not mark.is_neighbour][:CLOSE_UPS]

    heights = ([2.0, 1.0] if profile else [2.0]) * len(drawn) + [1.5] * bool(close_ups)
    figure, rows = panels(len(heights), size=(11, 1.15 * sum(heights) / len(heights) + 0.2))
    layout: Any = rows[0].get_gridspec()
    layout.set_height_ratios(heights)

    def draw(axes: "Axes", per: str | None, ends: Any, ticks: int) -> None:
        for channel in range(len(names)):
            values = f'SELECT per, "at", channels[{channel + 1}] AS value FROM ({samples})'
            _trace(
                axes,
                con,
                clock,
                values,
                (ref, source),
                per,
                ends,
                COLOURS[(4 * channel) % len(COLOURS)],
            )
        clock.format(axes, ticks)

    unused = iter(rows)
    for per, signal in zip(drawn, unused):
        draw(signal, per, extent[per], 9)
        _point_out(signal, clock, [mark for mark in found if mark.per == per], extent[per])
        label(signal, ref if per is None else f"{ref}, recording {per}", "", "", pad=14)
        as_text(signal.set_ylabel(", ".join(names)))
        if len(names) > 1:
            legend(signal, dict(zip(names, signal.lines)), loc="upper left", bbox_to_anchor=(1, 1))
        if profile:
            column_names(con, profile, "query_per", "query_start", "distance", "rank")
            nearest = f"""SELECT query_per::VARCHAR AS per, {clock.number("query_start")} AS "at",
                distance AS value FROM query_table(?) WHERE rank = 1"""
            _trace(below := next(unused), con, clock, nearest, (profile,), per, extent[per], INK)
            clock.format(below, 9)
            label(below, "", "", "to nearest")
    if close_ups:
        grid = layout[-1].subgridspec(1, max(len(close_ups), 3))
        rows[-1].remove()
        for place, mark in zip(grid, close_ups):
            axes, margin = figure.add_subplot(place), (mark.stop - mark.start) / 2
            draw(axes, mark.per, (mark.start - margin, mark.stop + margin), 4)
            axes.axvspan(
                *clock.places([mark.start, mark.stop]), color=MARKED, alpha=0.15, linewidth=0
            )
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize="x-small")
            label(axes, f"{mark.rank}, at {float(f'{mark.distance:.3g}'):,g}", "", "")
    return figure


def _marks(con: "Connection", relation: str, clock: _Clock) -> list[Mark]:
    """The first few, in order of rank."""
    names = column_names(con, relation, "per", "start", "stop", "distance")
    rank = "rank" if "rank" in names else "row_number() OVER (ORDER BY distance ASC)"
    sides = [
        f"""SELECT {rank} AS rank, distance, {side}per::VARCHAR, {clock.number(f"{side}start")},
            {clock.number(f"{side}stop")}, {bool(side)} AS is_neighbour FROM query_table($1)"""
        for side in ("", "neighbour_")
        if f"{side}start" in names
    ]
    sql = f"{' UNION ALL '.join(sides)} ORDER BY rank ASC, is_neighbour ASC LIMIT {MARKS}"
    return [Mark(*row) for row in con.execute(sql, [relation]).fetchall()]


def _trace(
    axes: "Axes",
    con: "Connection",
    clock: _Clock,
    rows: str,
    given: tuple[Any, ...],
    per: str | None,
    ends: Any,
    colour: str,
) -> None:
    """Draw `per, at, value` between two times, as a line through the extremes of each slice."""
    first, last = ends
    found = con.execute(
        f"""SELECT min("at") AS start, max("at"), min(value), max(value) FROM ({rows})
        WHERE per IS NOT DISTINCT FROM ? AND "at" BETWEEN ? AND ? AND isfinite(value)
        GROUP BY floor(("at" - ?) * ?) ORDER BY start ASC""",
        [*given, per, first, last, first, SLICES / ((last - first) or 1)],
    ).fetchall()
    start, stop, low, high = np.array(found, float).reshape(-1, 4).T
    x, y = np.column_stack([start, stop]).ravel(), np.column_stack([low, high]).ravel()
    if len(steps := np.diff(start)):  # the line breaks at an outage
        breaks = 2 * np.flatnonzero(steps > 3 * np.median(steps)) + 2
        x, y = np.insert(x, breaks, x[breaks]), np.insert(y, breaks, np.nan)
    axes.plot(clock.places(x), y, color=colour, linewidth=0.7)
    if first < last:
        axes.set_xlim(*clock.places([first, last]))


def _point_out(axes: "Axes", clock: _Clock, marks: list[Mark], extent: Any) -> None:
    """A window may be far narrower than a pixel, so each has an edge, and its rank above it."""
    first, last = extent
    labels: dict[tuple[str, int], list[Mark]] = {}
    for mark in marks:
        colour = NEIGHBOUR if mark.is_neighbour else MARKED
        axes.axvspan(
            *clock.places([mark.start, mark.stop]),
            color=colour,
            alpha=0.45,
            linewidth=1.5,
            zorder=3,
        )
        if mark.rank <= CLOSE_UPS:  # those that are close together share a label
            near = (
                key
                for key, old in labels.items()
                if abs(old[0].start - mark.start) < (last - first) / 40
            )
            labels.setdefault(next(near, (colour, len(labels))), []).append(mark)
    for (colour, _), some in labels.items():
        text = ", ".join(f"{mark.rank}{'′' * mark.is_neighbour}" for mark in some)
        place: Any = clock.places((some[0].start + some[0].stop) / 2), 1
        style: Any = {"color": colour, "fontsize": "small", "fontweight": "bold"}
        axes.annotate(
            text, place, xycoords=("data", "axes fraction"), ha="center", va="bottom", **style
        )
