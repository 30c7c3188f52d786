"""Converts one run of MLflow's database: all its rows at first, and then those that are added."""

import struct

from plotcast.importers.conversion import Job
from plotcast.importers.descriptions import RunDescription, mlflow_ending, mlflow_value
from plotcast.importers.logs import ChangedError, DatabaseRun, LogError
from plotcast.importers.mlflow_runs.database import MetricRow, metric_rows, runs_in, value_of
from plotcast.importers.output import ImportWriter
from plotcast.inputs.configs import to_config, within_limit
from plotcast.plots.series import POINT_STRUCT
from plotcast.support import notices


class DatabaseConverter:
    def __init__(self) -> None:
        self._last_row = self._malformed = 0

    def read(self, job: Job) -> None:
        log = job.log
        if (run := log.in_database) is None:  # The log stands for a database that gave no runs.
            if runs_in(log.place):
                raise ChangedError
            raise LogError("has no runs of MLflow's")
        if run.last_row < self._last_row:
            raise ChangedError
        writer = job.output.writer(log.place, "", log.run, run.started)
        for rows in metric_rows(run, self._last_row):
            self._write(writer, rows)
            job.progress(rows[-1][0] / max(1, run.last_row))
        self._last_row, writer.ended = run.last_row, max(writer.ended, run.logged)
        if self._malformed:
            job.loss(f"has {notices.counted(self._malformed, 'metric')} without numbers; left out")
        job.output.description = _description(job, run)
        job.output.release(writer, RunDescription(), may_grow=job.is_growing)

    def _write(self, writer: ImportWriter, rows: list[MetricRow]) -> None:
        series: dict[str, list[bytes]] = {}
        for _, name, step, stored, is_nan, milliseconds in rows:
            try:
                point = POINT_STRUCT.pack(step, value_of(stored, is_nan), milliseconds / 1000)
                series.setdefault(name or "", []).append(point)
            except (TypeError, struct.error):  # SQLite lets any column hold any type.
                self._malformed += 1
        for name, points in series.items():
            writer.add_points(name, b"".join(points))


def _description(job: Job, run: DatabaseRun) -> RunDescription:
    description = RunDescription(ending=mlflow_ending(run.status))
    try:
        config = to_config({key: mlflow_value(text) for key, text in run.params})
        description.config = within_limit(config, "config")
    except ValueError as error:
        job.loss(f"lacks its parameters ({error})")
    return description
