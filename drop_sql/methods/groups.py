"""Fitting one of many groups of rows, which may be as small as one row."""

from dataclasses import replace

import numpy as np

from ..errors import DropError, TooFewSeries, shown
from ..fitting.options import Options
from ..model import Model
from ..source import ArraySource, Source
from .fitting import fit_source


def fit_group(value: str, table: Source, options: Options, present: Model | None) -> Model | None:
    """As `fit_source`. A single series gets a lossless model, and a group without any gets none."""
    try:
        return fit_source(table, options, present)
    except TooFewSeries as few:
        if not few.found:
            return None
    except DropError as error:
        raise DropError(f"in the group '{shown(value)}', {error.message}") from None
    rows = table.sample(table.rows)
    twice = rows.take(np.tile(np.arange(len(rows)), 2))
    model = fit_source(ArraySource(twice.series, options.seed), options, present)
    return replace(model, rows_total=table.rows, rows_skipped=table.rows - 1)
