"""The arguments with which `drop_fit` and `drop_compare` take a recording's windows as rows."""

from dataclasses import dataclass, replace
from typing import Any

from drop_sql.catalog.names import folded
from drop_sql.catalog.record import Origin, Record
from drop_sql.errors import BadArgument

from ..recordings.loading import longest_even_step
from ..recordings.recording import Recording, Span, stored_span
from ..routes.samples import WindowSample
from ..routes.windows import WindowSource
from ..runtime.binding import Call
from ..sources.relations import Relation
from ..sources.sizes import ReadSizes


@dataclass(frozen=True)
class Windowing:
    """As the macro sends them. Without `value`, the source is a table of series."""

    value: Any
    time: Any
    per: Any
    step: Any
    max_gap: Span
    every: Span
    length: Any  # which for a table of series means to resample

    @classmethod
    def taken_from(cls, settings: dict[str, Any]) -> Windowing:
        """Remove them from a macro's arguments, all but `length`."""
        names = ("value", "time", "per", "step", "max_gap", "every")
        return cls(**{name: settings.pop(name) for name in names}, length=settings["length"])

    def inheriting(self, last: Record, relation: Relation) -> Windowing:
        """A refit of a recording takes over each argument that it is not given."""
        old, steps = last.origin, last.model.preparation
        if not old.value_columns or (self.value is None and not relation.find(old.series_column)):
            return self
        value = old.value_columns if steps.channels else old.series_column
        kept: dict[str, Any] = {"value": value, "time": old.time_column, "per": old.per_columns}
        kept |= {"step": old.step, "length": steps.length}
        new = replace(self, **{name: kept[name] for name in kept if getattr(self, name) is None})
        same_time = folded(str(new.time)) == folded(old.time_column or "")
        if same_time and self.max_gap["text"] is None and self.every["text"] is None:
            return replace(new, max_gap=stored_span(old.max_gap), every=stored_span(old.every))
        return new

    def recording(self, call: Call, relation: Relation, *others: Any) -> Recording | None:
        """None for a table of series. `others` are the arguments that only such a table takes."""
        if self.value is None:
            given = {"time": self.time, "per": self.per, "step": self.step}
            given |= {"max_gap": self.max_gap["text"], "every": self.every["text"]}
            if name := next((name for name in given if given[name] is not None), None):
                raise BadArgument(f"{name} is for a recording; name its samples with value :=")
            return None
        if any(other is not None for other in others):
            raise BadArgument("a recording has no series, id or label; leave those out, or value")
        found = Recording.checked(
            relation, self.value, self.time, self.per, self.max_gap, self.every
        )
        return replace(found, function=call.function)

    def windows(
        self, call: Call, recording: Recording, missing: Any, group: str | None = None
    ) -> WindowSource:
        """The recording's windows. A `group` column tells recordings apart too."""
        length, step = recording.checked_window(self.length, 1 if self.step is None else self.step)
        if group:
            recording = replace(recording, per=list(dict.fromkeys([group, *recording.per])))
        fills, sizes = (
            str(missing).lower() == "interpolate",
            call.statement.session.state(ReadSizes),
        )
        return WindowSource(recording, length, step, fills, sizes, grouped=bool(group))


def remembered(origin: Origin, recording: Recording, sample: WindowSample) -> Origin:
    """An even recording gets 1.5 steps as its `max_gap`, so a later outage breaks no search."""
    if not (recording.max_gap or recording.every or recording.spans_any_gap):
        ticks = longest_even_step(sample.windows, sample.recordings)
        recording = replace(recording, max_gap=ticks and ticks * recording.clock.tick)
    return recording.remembered(origin, sample.windows.step)
