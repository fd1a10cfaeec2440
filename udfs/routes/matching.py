"""The route by which a few patterns are found in a recording."""

from drop_sql.recordings.matching import can_match, match
from drop_sql.recordings.windows import listed
from drop_sql.search.batches import unchecked
from drop_sql.search.points import Points
from drop_sql.threads import parallel

from ..runtime.job import AnyRead, Job
from .searches import Searches
from .windows import WindowSource

MATCHED = 256  # queries; for more, coding the windows pays


class Matching:
    """See `choice.IndexRoute`. Running sums rule out most windows, so it needs no index."""

    expects_to_serve = may_need_scan = True

    def __init__(self, source: WindowSource) -> None:
        self._source = source
        self.stages: list[list[AnyRead]] = []

    def serve(self, job: Job, searches: Searches) -> bool:
        """See `choice.IndexRoute`."""
        scans, source = [search.scan for search in searches.all], self._source
        if searches.keys is not None or not all(
            can_match(s.metric) and len(s.x) <= MATCHED for s in scans
        ):
            return False
        windows, metric = source.windows(job), scans[0].metric
        for number, part in windows.in_parts() if metric.preparation.missing == "error" else ():
            gappy = source.pieces(listed(windows.spans(number, part, whole=False)))
            parallel(lambda some: searches.feed(source.batch(job, some)), gappy)
        for scan in scans:
            match(
                scan,
                windows,
                lambda some: Points.bare(*source.labels(job, some)),
                lambda some: unchecked(metric, source.batch(job, some))[0],
            )
        return True
