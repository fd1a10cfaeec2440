"""What a refit takes over from a model's last version."""

from typing import Any

from ..model import Model
from .columns import Columns
from .record import Origin, Record


def inherited(last: Record | None) -> dict[str, Any]:
    """The options that a refit takes from the last version, unless it is given others."""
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
    """The last model, if a fit of `origin` may keep it, as `fit_source` does if it still fits."""
    return last.model if last and not refit and last.origin.same_as(origin) else None


def is_kept(fitted: Model, last: Record) -> bool:
    """Whether `fit_source` returned the last version's basis, and fitted no new one."""
    return fitted.weights is last.model.weights
