"""What a refit takes over from a model's last version."""

from typing import Any

from ..model import Model
from .columns import Columns
from .record import Origin, Record


def inherited(last: Record | None) -> dict[str, Any]:
    """A refit keeps the last version's preparation unless it names another."""
    if last is None:
        return {"normalize": "none", "missing": "error", "length": None}
    old = last.model.preparation
    length = old.length if old.resample else None
    return {"normalize": old.normalize, "missing": old.missing, "length": length}


def columns(table: Columns, last: Record | None, series: Any, id: Any) -> tuple[str, str | None]:
    """A refit keeps the last version's series and id columns, where the table still has them."""
    if last:
        series = series or table.find(last.origin.series_column)
        id = id or (last.origin.id_column and table.find(last.origin.id_column))
    return table.series_column(series), table.id_column(id)


def keepable(last: Record | None, origin: Origin, refit: bool) -> Model | None:
    """The model that a fit of `origin` keeps if it still holds: see `fit_source`."""
    return last.model if last and not refit and last.origin.same_as(origin) else None


def is_kept(fitted: Model, last: Record) -> bool:
    """Whether a fit gave the last version back, with today's figures."""
    return fitted.weights is last.model.weights
