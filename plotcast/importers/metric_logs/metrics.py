"""Converts tables of metrics: a column for each, or one for names and one for values."""

import os
from collections.abc import Callable

from plotcast.importers.descriptions import Description
from plotcast.importers.import_writer import ImportWriter
from plotcast.importers.jobs import Job
from plotcast.importers.logs import ChangedError, LogError, LogFile
from plotcast.importers.metric_logs.layout import Who
from plotcast.importers.metric_logs.table import NoRowsError, Points, Table


class Converter:
    def __init__(self) -> None:
        self._tables: dict[str, Table] = {}
        self._writers: dict[Who, ImportWriter] = {}

    def read(self, job: Job) -> None:
        log = job.log
        if not {file.path for file in log.files} >= self._tables.keys():
            raise ChangedError
        news = [points for file in log.files if (points := self._read_file(job, file))]
        started = min(filter(None, (points.started for points in news)), default=0.0)
        ended = max((points.ended for points in news), default=0.0)
        workers = [who for points in news for who in points.workers]
        if not (workers or self._writers) and log.tool:  # a trial that failed early is a run too
            workers = [(log.run, "0")]
        for who in dict.fromkeys([*self._writers, *workers]):
            writer = self._writer(job, who, started)
            for series in (points.workers.pop(who, {}) for points in news):
                for name in list(series):
                    writer.add_points(name, series.pop(name))
            writer.ended = max(writer.ended, ended)
            job.output.release(writer, Description(), may_grow=job.is_growing)

    def _writer(self, job: Job, who: Who, started: float) -> ImportWriter:
        if who not in self._writers:
            # The log's own name depends on the directory that it was found under.
            (run, worker), place = who, job.log.place
            own = run.removeprefix(job.log.run)
            self._writers[who] = job.output.writer(place, ascii((own, worker)), run, started)
            self._writers[who].join(place, worker, run=own)
        return self._writers[who]

    def _read_file(self, job: Job, file: LogFile) -> Points | None:
        """In a tool's folder, one file that cannot be read costs no other."""
        table = self._tables.setdefault(file.path, Table())
        is_one_of_many = len(job.log.files) > 1
        if is_one_of_many:
            name = os.path.relpath(file.path, job.log.directory)
            job = job._replace(note=_naming(name, job.note), loss=_naming(name, job.loss))
        try:
            return table.news(job, file)
        except LogError as error:
            if isinstance(error, NoRowsError) and (job.is_growing or not job.log.is_file):
                return None
            if not is_one_of_many:
                raise
            job.loss(str(error))
            return None


def _naming(name: str, tell: Callable[[str], None]) -> Callable[[str], None]:
    return lambda text: tell(f"has the file {name}, which {text}")
