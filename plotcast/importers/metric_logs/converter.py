"""Converts tables of metrics: all rows at first, and then those that are added."""

import json

from plotcast.importers.conversion import Job
from plotcast.importers.descriptions import RunDescription
from plotcast.importers.logs import Bookmark, ChangedError, LogError, LogFile
from plotcast.importers.metric_logs import repeats
from plotcast.importers.metric_logs.cells import CellReader, folded
from plotcast.importers.metric_logs.csv_rows import read_csv
from plotcast.importers.metric_logs.json_rows import read_json
from plotcast.importers.metric_logs.observations import Observations, Who, survey
from plotcast.importers.metric_logs.sheets import MetricSheet, Tell, to_text
from plotcast.importers.metric_logs.tool_rows import MLFLOW_HEADER, Reshape, reshaper
from plotcast.importers.output import ImportWriter
from plotcast.plots.series import POINT_STRUCT


class _NoRowsError(LogError):
    """A file has no more than a header so far."""


class _PackedPoints:
    """The points of one reading, packed for the writers, by worker and name."""

    def __init__(self, observations: Observations, order: repeats.StepOrder | None = None) -> None:
        self.workers: dict[Who, dict[str, bytearray]] = {}
        self.repeat: tuple[int, str] | None = None
        """The line and the series of the first step that repeats or goes back."""
        self.started = self.ended = 0.0
        self.order = order or repeats.StepOrder()
        for line, _, who, step, _, time, values in observations:
            self.started, self.ended = min(self.started or time, time), max(self.ended, time)
            for name, value in values:
                points = self.workers.setdefault(who, {}).setdefault(name, bytearray())
                points += POINT_STRUCT.pack(step, value, time)
                if not self.repeat and self.order.is_broken_by((who, name), (0, step), value):
                    self.repeat = line, name


class _MetricFile:
    """The state of reading one file.

    The meaning of a row depends on the whole table. So added rows are read by themselves only while
    they bring no surprise, such as a new column, another notation or a step that repeats. Otherwise
    ChangedError has the whole file read again.
    """

    def __init__(self) -> None:
        self._bookmark = Bookmark()
        self._reshape: Reshape | None = None
        self._observations: Observations | None = None
        self._order: repeats.StepOrder | None = None
        self._can_go_on = self._has_repeat = self._has_loss = False

    def news(self, job: Job, file: LogFile) -> _PackedPoints | None:
        """Returns the points added since the last call, or None if the file is unchanged."""
        if not self._bookmark.has_news(file, job.is_growing):
            return None
        start = self._bookmark.offset
        is_json = job.log.format == "json" and not file.path.lower().endswith(".csv")
        data = file.read(start)
        data = _complete_part(data, is_json) if job.is_growing else data
        if self._observations is None:
            points = self._read_all(job, file, data, is_json)
        elif not data:
            return None
        elif not self._can_go_on:
            raise ChangedError
        else:
            points = self._read_added(job, self._observations, data)
        # The next part can be read alone only if this one ends between two rows, and is no UTF-16.
        self._can_go_on &= data.endswith(b"\n") and b"\0" not in data
        self._can_go_on &= is_json or data.count(b'"') % 2 == 0
        self._bookmark.move(file, start + len(data))
        return points

    def _read_all(self, job: Job, file: LogFile, data: bytes, is_json: bool) -> _PackedPoints:
        def loss(text: str) -> None:
            self._has_loss = True
            job.loss(text)

        text, self._reshape = to_text(data), reshaper(job.log, file)
        header = MLFLOW_HEADER if job.log.tool == "mlflow" else None
        try:
            sheet = read_json(text, loss) if is_json else read_csv(text, header)
        except LogError as error:
            raise error if text.strip() else _NoRowsError(*error.args) from None
        sheet = self._reshaped(sheet)
        if job.log.tool and not sheet.usual_mark:  # The tools that we know write decimal points.
            sheet = sheet._replace(usual_mark=".")
        cells = CellReader(sheet)
        layout, own = survey(sheet, cells), job._replace(loss=loss)
        points = _PackedPoints(observations := Observations(own, sheet, cells, layout))
        if not points.workers:
            why = observations.why_empty()
            raise why if observations.row_count else _NoRowsError(*why.args)
        for explain in (repeats.by_labels, repeats.by_running_step):
            if points.repeat and (remedy := explain(observations)):
                layout, note = remedy
                job.note(note)
                points = _PackedPoints(observations := Observations(own, sheet, cells, layout))
        sheet.remarks.report(job.note, loss)
        observations.report()
        _note_lookalikes(job, points)
        if points.repeat:
            line, name = points.repeat
            job.note(
                f"has a step of {name!r} that repeats or goes back, in "
                f"{sheet.remarks.place(line)}; all values are kept in order; to tell them apart, "
                "add a `run` or a `global_step`"
            )
        self._observations, self._order, self._has_repeat = (
            observations,
            points.order,
            bool(points.repeat),
        )
        # One row is too few to judge the columns by, and a document is written anew each time.
        is_settled = observations.row_count > 1 and not layout.epoch_spans
        self._can_go_on = is_settled and sheet.remarks.unit == "line"
        return points

    def _read_added(self, job: Job, before: Observations, data: bytes) -> _PackedPoints:
        losses: list[str] = []
        try:
            sheet = self._reshaped(before.sheet.read_more(to_text(data), losses.append))
            is_familiar = before.cells.notation.fits(
                cell for _, row in sheet.rows() for cell in row.values() if isinstance(cell, str)
            )
            time = before.layout.roles.time or ""
            is_familiar &= before.cells.dates.fits(row.get(time) for _, row in sheet.rows())
            columns = {column for _, row in sheet.rows() for column in row}
            if not is_familiar or not columns.issubset(before.layout.columns):
                raise ChangedError
            quiet = job._replace(note=lambda _: None, loss=losses.append)
            points = _PackedPoints(observations := before.continued(quiet, sheet), self._order)
        except LogError:
            raise ChangedError from None  # Reading it all gives the message the right line.
        sheet.remarks.report(quiet.note, quiet.loss)
        observations.report()
        if (losses and not self._has_loss) or (points.repeat and not self._has_repeat):
            raise ChangedError
        self._observations = observations
        return points

    def _reshaped(self, sheet: MetricSheet) -> MetricSheet:
        if self._reshape is None:
            return sheet
        rows = [(line, self._reshape(row)) for line, row in sheet.rows()]
        return sheet._replace(rows=lambda: iter(rows))


class MetricConverter:
    """Converts a log's tables, which have a column per metric, or columns of names and values."""

    def __init__(self) -> None:
        self._tables: dict[str, _MetricFile] = {}
        self._writers: dict[Who, ImportWriter] = {}
        self._runs: dict[str, str] = {}  # Their names, by the part that goes into their ids.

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
            job.output.release(writer, RunDescription(), may_grow=job.is_growing)

    def _writer(self, job: Job, who: Who, started: float) -> ImportWriter:
        if who not in self._writers:
            # The log's name depends on the directory that it was found under, so ids leave it out.
            (run, worker), place = who, job.log.place
            own = run.removeprefix(job.log.run)
            if self._runs.setdefault(own, run) != run:  # such as `1` beside `exp1`, in exp.csv
                own = f"\0{run}"
            self._writers[who] = job.output.writer(place, ascii((own, worker)), run, started)
            self._writers[who].join(place, worker, run=own)
        return self._writers[who]

    def _read_file(self, job: Job, file: LogFile) -> _PackedPoints | None:
        """Returns the file's new points. If the log has other files, an error is only a loss."""
        table = self._tables.setdefault(file.path, _MetricFile())
        is_one_of_many = len(job.log.files) > 1
        if is_one_of_many:
            name = job.log.name_of(file)
            job = job._replace(note=_naming(name, job.note), loss=_naming(name, job.loss))
        try:
            return table.news(job, file)
        except LogError as error:
            if isinstance(error, _NoRowsError) and (job.is_growing or not job.log.is_file):
                return None
            if not is_one_of_many:
                raise
            job.loss(str(error))
            return None


def _note_lookalikes(job: Job, points: _PackedPoints) -> None:
    """`AP` and `ap` may be two metrics or a slip, so they stay apart and the user is told."""
    runs = (run for run, _ in points.workers)
    for names in (runs, (name for series in points.workers.values() for name in series)):
        firsts: dict[str, str] = {}
        for name in names:
            if (first := firsts.setdefault(folded(name), name)) != name:
                job.note(
                    f"has {name!a} beside {first!a}; they are kept apart, so spell them alike if "
                    "they are one"
                )
                break


def _naming(name: str, tell: Tell) -> Tell:
    """Returns a function that tells the same messages about one file of a log."""
    return lambda text: tell(f"has the file {name}, which {text}")


def _complete_part(data: bytes, is_json: bool) -> bytes:
    """Returns the data without a last line that is still being written."""
    if data.endswith(b"\n") or b"\0" in data:  # UTF-16 is saved by people, and all at once
        return data
    try:
        if is_json and isinstance(json.loads(data), dict | list):
            return data
    except (ValueError, RecursionError):
        pass
    return data[: data.rfind(b"\n") + 1]
