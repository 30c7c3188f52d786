"""Converts a table of metrics: a column for each, or one for names and one for values."""

from plotcast.importers.import_writer import ImportWriter
from plotcast.importers.logs import Job
from plotcast.importers.metric_logs import repeats, sheets
from plotcast.importers.metric_logs.cells import Cells
from plotcast.importers.metric_logs.layout import Who, survey
from plotcast.importers.metric_logs.records import Records
from plotcast.plots.series import POINT_STRUCT


def convert(job: Job) -> None:
    text = sheets.to_text(job.log.files[0].read())
    sheet = sheets.read_json(text, job.loss) if job.log.format == "json" else sheets.read_csv(text)
    cells = Cells(sheet)
    layout = survey(sheet, cells)
    points = _Points(records := Records(job, sheet, cells, layout))
    if not points.workers:
        raise records.why_empty()
    for explain in (repeats.by_labels, repeats.by_running_step):
        if points.repeat and (remedy := explain(layout, records, cells)):
            layout, note = remedy
            job.note(note)
            points = _Points(records := Records(job, sheet, cells, layout))
    points.write(job)
    sheet.findings.report(job.note, job.loss)
    records.report()
    if points.repeat:
        line, name = points.repeat
        job.note(
            f"has a step of {name!r} that repeats or goes back, in {sheet.findings.place(line)}; "
            "all values are kept in order; to tell them apart, add a `run` or a `global_step`"
        )


class _Points:
    def __init__(self, records: Records) -> None:
        self.workers: dict[Who, dict[str, bytearray]] = {}
        self.repeat: tuple[int, str] | None = None  # the first, by line and series
        self._started = self._ended = 0.0
        order = repeats.Order()
        for line, _, who, step, _, time, values in records:
            self._started, self._ended = min(self._started or time, time), max(self._ended, time)
            for name, value in values:
                points = self.workers.setdefault(who, {}).setdefault(name, bytearray())
                points += POINT_STRUCT.pack(step, value, time)
                if not self.repeat and order.is_broken_by((who, name), (0, step), value):
                    self.repeat = line, name

    def write(self, job: Job) -> None:
        for (run, worker), series in self.workers.items():
            # The log's own name depends on the directory that it was found under.
            file, own = job.log.files[0], run.removeprefix(job.log.run)
            part = ascii((own, worker))
            with ImportWriter(job, file=file, part=part, started=self._started, run=run) as writer:
                writer.join(file.path, worker, run=own)
                for name in list(series):
                    writer.add_points(name, series.pop(name))
                writer.ended = self._ended
