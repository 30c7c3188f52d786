"""Reads one table of metrics: all of it at first, and then the rows that are added."""

import json

from plotcast.importers.jobs import Job
from plotcast.importers.logs import Bookmark, ChangedError, LogError, LogFile
from plotcast.importers.metric_logs import repeats, sheets
from plotcast.importers.metric_logs.cells import Cells
from plotcast.importers.metric_logs.layout import Who, survey
from plotcast.importers.metric_logs.records import Records
from plotcast.importers.metric_logs.sheets import Sheet
from plotcast.importers.metric_logs.tool_rows import MLFLOW_HEADER, Reshape, reshaper
from plotcast.plots.series import POINT_STRUCT


class NoRowsError(LogError):
    """It has no more than a header so far."""


class Points:
    def __init__(self, records: Records, order: repeats.Order | None = None) -> None:
        self.workers: dict[Who, dict[str, bytearray]] = {}
        self.repeat: tuple[int, str] | None = None  # the first, by line and series
        self.started = self.ended = 0.0
        self.order = order or repeats.Order()
        for line, _, who, step, _, time, values in records:
            self.started, self.ended = min(self.started or time, time), max(self.ended, time)
            for name, value in values:
                points = self.workers.setdefault(who, {}).setdefault(name, bytearray())
                points += POINT_STRUCT.pack(step, value, time)
                if not self.repeat and self.order.is_broken_by((who, name), (0, step), value):
                    self.repeat = line, name


class Table:
    """The meaning of a row depends on the whole table. So added rows are read by themselves only
    while they bring no surprise, such as a new column, another notation or a step that repeats.
    """

    def __init__(self) -> None:
        self._bookmark = Bookmark()
        self._read: tuple[LogFile, bool] | None = None
        self._reshape: Reshape | None = None
        self._records: Records | None = None
        self._order: repeats.Order | None = None
        self._can_go_on = self._has_repeat = self._has_loss = False

    def news(self, job: Job, file: LogFile) -> Points | None:
        if self._read == (file, job.is_growing):
            return None
        self._bookmark.check(file)
        self._read, start = (file, job.is_growing), self._bookmark.offset
        is_json = job.log.format == "json" and not file.path.lower().endswith(".csv")
        data = file.read(start)
        data = _complete_part(data, is_json) if job.is_growing else data
        if self._records is None:
            points = self._read_all(job, file, data, is_json)
        elif not data:
            return None
        elif not self._can_go_on:
            raise ChangedError
        else:
            points = self._read_added(job, self._records, data)
        self._can_go_on &= data.endswith(b"\n") and b"\0" not in data
        self._can_go_on &= is_json or data.count(b'"') % 2 == 0
        self._bookmark.move(file, start + len(data))
        return points

    def _read_all(self, job: Job, file: LogFile, data: bytes, is_json: bool) -> Points:
        def loss(text: str) -> None:
            self._has_loss = True
            job.loss(text)

        text, self._reshape = sheets.to_text(data), reshaper(job.log, file)
        header = MLFLOW_HEADER if job.log.tool == "mlflow" else None
        try:
            sheet = sheets.read_json(text, loss) if is_json else sheets.read_csv(text, header)
        except LogError as error:
            raise error if text.strip() else NoRowsError(*error.args) from None
        sheet = self._reshaped(sheet)
        if job.log.tool and not sheet.usual_mark:  # The tools that we know write decimal points.
            sheet = sheet._replace(usual_mark=".")
        cells = Cells(sheet)
        layout, own = survey(sheet, cells), job._replace(loss=loss)
        points = Points(records := Records(own, sheet, cells, layout))
        if not points.workers:
            why = records.why_empty()
            raise why if records.row_count else NoRowsError(*why.args)
        for explain in (repeats.by_labels, repeats.by_running_step):
            if points.repeat and (remedy := explain(layout, records, cells)):
                layout, note = remedy
                job.note(note)
                points = Points(records := Records(own, sheet, cells, layout))
        sheet.findings.report(job.note, loss)
        records.report()
        if points.repeat:
            line, name = points.repeat
            job.note(
                f"has a step of {name!r} that repeats or goes back, in "
                f"{sheet.findings.place(line)}; all values are kept in order; to tell them apart, "
                "add a `run` or a `global_step`"
            )
        self._records, self._order, self._has_repeat = records, points.order, bool(points.repeat)
        # One row is too few to judge the columns by, and a document is written anew each time.
        is_settled = records.row_count > 1 and not layout.epoch_spans
        self._can_go_on = is_settled and sheet.findings.unit == "line"
        return points

    def _read_added(self, job: Job, before: Records, data: bytes) -> Points:
        losses: list[str] = []
        try:
            text, header = sheets.to_text(data), before.sheet.last_header()
            sheet = self._reshaped(
                sheets.read_csv(text, header)
                if header
                else sheets.read_json(text, losses.append, is_lines=True)
            )
            is_familiar = before.cells.notation.fits(
                cell for _, row in sheet.rows() for cell in row.values() if isinstance(cell, str)
            )
            columns = {column for _, row in sheet.rows() for column in row}
            if not is_familiar or not columns.issubset(before.layout.columns):
                raise ChangedError
            quiet = job._replace(note=lambda _: None, loss=losses.append)
            points = Points(records := before.continued(quiet, sheet), self._order)
        except LogError:
            raise ChangedError from None  # for a message with the right line
        sheet.findings.report(quiet.note, quiet.loss)
        records.report()
        if (losses and not self._has_loss) or (points.repeat and not self._has_repeat):
            raise ChangedError
        self._records = records
        return points

    def _reshaped(self, sheet: Sheet) -> Sheet:
        if self._reshape is None:
            return sheet
        rows = [(line, self._reshape(row)) for line, row in sheet.rows()]
        return sheet._replace(rows=lambda: iter(rows))


def _complete_part(data: bytes, is_json: bool) -> bytes:
    """Without a last line that is still being written."""
    if data.endswith(b"\n") or b"\0" in data:  # UTF-16 is saved by people, and all at once
        return data
    try:
        if is_json and isinstance(json.loads(data), dict | list):
            return data
    except (ValueError, RecursionError):
        pass
    return data[: data.rfind(b"\n") + 1]
