"""The look that `plot`'s figures share. Nothing here touches pyplot or matplotlib's settings."""

from typing import TYPE_CHECKING, Any

from .. import extras

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text

# The first six are Okabe and Ito's, which stay apart under colour blindness.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"),
    *("#6A3D9A", "#8C6D31", "#B5C227", "#333333"),
)
INK, GREY = "#111111", "#BBBBBB"


def panels(count: int, size: tuple[float, float], across: int = 1) -> tuple["Figure", list["Axes"]]:
    """A figure with `count` panels, each of `size` inches."""
    across, down = min(count, across), -(-count // across)
    figure = extras.require("matplotlib.figure", "plot").Figure(
        (size[0] * across, size[1] * down), layout="constrained"
    )
    figure.get_layout_engine().set(w_pad=0.1, h_pad=0.08)
    all_axes = [figure.add_subplot(down, across, number + 1) for number in range(count)]
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_prop_cycle(color=COLOURS)
        axes.tick_params(labelsize="small")
        axes.locator_params(integer=True, steps=[1, 2, 5, 10], min_n_ticks=3)
    return figure, all_axes


def as_text(text: "Text") -> None:
    """Show a text literally. Users' names may hold $ and backslashes, which look like TeX."""
    text.set(parse_math=False, usetex=False)


def label(axes: "Axes", title: str, x: str, y: str, pad: float | None = None) -> None:
    """Give a panel its title and name its axes."""
    as_text(axes.set_title(title, loc="left", fontsize="medium", fontweight="bold", pad=pad))
    axes.set(xlabel=x, ylabel=y)


def legend(axes: "Axes", entries: dict[str, Any], **style: Any) -> None:
    """Add a legend. Its texts are set afterwards, as matplotlib drops any that start with _."""
    box = axes.legend(list(entries.values()), [" "] * len(entries), frameon=False, **style)
    for text, words in zip(box.get_texts(), entries):
        text.set(text=words, fontsize="small")
    for text in (box.get_title(), *box.get_texts()):
        as_text(text)
