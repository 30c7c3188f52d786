"""Turns rows into named values with a step, and accounts for what that leaves out."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from plotcast.importers.jobs import Job
from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.cells import Cells, is_whole, label
from plotcast.importers.metric_logs.columns import RUN_NAMES, key_of
from plotcast.importers.metric_logs.findings import Findings, Kind, shown
from plotcast.importers.metric_logs.layout import Layout, Who
from plotcast.importers.metric_logs.sheets import Sheet
from plotcast.support import notices

_SETTINGS = ("config/", "args/", "hparams/", "params/")
_UNSPLIT = re.compile(r"\d+[\s,;|]+[-+]?\.?\d")  # a row with another delimiter

_NO_STEP = Kind("without a step", is_loss=True)
_NO_NAME = Kind("without a step or name", is_loss=True)
_NO_METRICS = Kind("of text or settings without a step")
_BY_EPOCH = Kind("with an epoch but no step", "each is put at the latest step of its epoch")
_NO_TIME = Kind("whose time is neither Unix time nor ISO 8601", "the time is taken as 0")
_TWO_STEPS = Kind("whose two step columns differ", "all values are put at the first")


class Record(NamedTuple):
    line: int
    row: dict[str, Any]
    who: Who
    step: int
    epoch: int
    """The latest one that was given, or 0."""
    time: float
    values: list[tuple[str, float]]


class Records:
    """One reading of a sheet."""

    def __init__(self, job: Job, sheet: Sheet, cells: Cells, layout: Layout) -> None:
        self._job, self.sheet, self.cells, self.layout = job, sheet, cells, layout
        self._findings = Findings(sheet.findings.unit)
        self._special = {*layout.roles._replace(value=None), *layout.row_numbers}
        self._special |= {*layout.run_labels, *layout.prefixes}
        self._numeric: set[str] = set()
        self._texts: dict[str, tuple[int, Any]] = {}  # the first in each column, with its line
        self._stepless: list[tuple[int, dict[str, Any]]] = []
        self._first_line = 0
        self.row_count = self._rows_before = 0
        self._latest: dict[Who, tuple[int, int]] = {}  # epoch and step
        self._latest_before = self._latest

    def continued(self, job: Job, added: Sheet) -> "Records":
        """A reading of the rows that were added after these."""
        more = Records(job, added, self.cells, self.layout)
        more._rows_before, more._latest_before = self.row_count, self._latest
        more._numeric, more._texts, more._first_line = self._numeric, self._texts, -1
        return more

    def __iter__(self) -> Iterator[Record]:
        layout, roles, cells = self.layout, self.layout.roles, self.cells
        latest = self._latest = dict(self._latest_before)
        self._stepless.clear()
        self.row_count = self._rows_before
        for number, (line, row) in enumerate(self._rows(), self._rows_before):
            self.row_count = number + 1
            who = (self._run(row), label(row, roles.worker) or "0")
            step = cells.step(line, row.get(roles.step, "")) if roles.step else number
            epoch, last_step = latest.get(who, (0, None))
            if (given := self._epoch(line, row)) is not None:
                if step is None and given == epoch and last_step is not None:
                    step = last_step
                    self._findings.add(_BY_EPOCH, line)
                epoch = given
            if step is None:
                self._stepless.append((line, row))
                continue
            latest[who], self._first_line = (epoch, step), self._first_line or line
            if (twin := row.get(f"{roles.step} (2)")) and cells.count(line, twin) != step:
                self._findings.add(_TWO_STEPS, line)
            if layout.epoch_spans:
                first, length = layout.epoch_spans[who]
                step = cells.step(line, step + (epoch - first) * length) or 0
            time = cells.time(row.get(roles.time, "")) if roles.time else 0.0
            if time is None:
                self._findings.add(_NO_TIME, line)
            yield Record(line, row, who, step, epoch, time or 0.0, self._values(line, row))

    def text_columns(self) -> list[str]:
        return [column for column in self._texts if column not in self._numeric]

    def why_empty(self) -> LogError:
        for line, row in self._stepless:
            if self._numbers_in(row):
                step, place = self.layout.roles.step, self._findings.place(line)
                return LogError(f"has no step under {step!r} in {place}; give each row its step")
        return LogError("has no numbers to plot; it needs a header and rows, as in `step,loss`")

    def report(self) -> None:
        note, loss = self._job.note, self._job.loss
        if self.layout.roles.step is None:
            note("has no column of whole steps, so its rows are counted; name one `step`")
        self._judge_stepless()
        self._findings.report(note, loss)
        mixed = [column for column in self._texts if column in self._numeric]
        for column in mixed[:5]:
            line, cell = self._texts[column]
            place = self._findings.place(line)
            loss(f"has {shown(cell)} under {column!r} in {place}; text is left out")
        if mixed[5:]:
            loss(f"has text among the numbers of {notices.counted(len(mixed) - 5, 'more column')}")
        if texts := [shown(column) for column in self.text_columns()]:
            note(f"has columns of text, which are left out: {notices.listed(texts, 5)}")
        if unnamed := [shown(each) for each in sorted(self._numeric & {*self.sheet.unnamed})]:
            note(f"has numbers without a heading, which are kept as {notices.listed(unnamed, 5)}")

    def _rows(self) -> Iterator[tuple[int, dict[str, Any]]]:
        spellings = self.layout.spellings
        for number, (line, row) in enumerate(self.sheet.rows()):
            if number % 4096 == 0:
                self._job.progress(line / self.sheet.lines)
            yield line, {spellings.get(c, c): cell for c, cell in row.items()} if spellings else row

    def _epoch(self, line: int, row: dict[str, Any]) -> int | None:
        if (column := self.layout.epoch) not in row:
            return None
        epoch = self.cells.count(line, row[column])
        return int(epoch) if epoch is not None and is_whole(epoch // 1) else None

    def _run(self, row: dict[str, Any]) -> str:
        run, labels = label(row, self.layout.roles.run), []
        for column in self.layout.run_labels:
            if text := label(row, column):
                if not run and key_of(column) in RUN_NAMES:
                    run = text
                else:
                    labels.append(text if column in self.sheet.unnamed else f"{column}={text}")
        return "/".join([run or self._job.log.run, *labels])

    def _values(self, line: int, row: dict[str, Any]) -> list[tuple[str, float]]:
        roles, values = self.layout.roles, []
        parts = (label(row, column) for column in (roles.phase, *self.layout.prefixes))
        prefix = "".join(f"{part}/" for part in parts if part)
        for column, cell in row.items():
            if column in self._special:
                continue
            try:
                if (number := self.cells.number(line, cell)) is None:
                    continue
                value = float(number)
            except (ValueError, OverflowError):
                self._texts.setdefault(column, (line, cell))
                continue
            self._numeric.add(column)
            name = self._value_name(row, column) if column == roles.value else column
            if name or column != roles.value:
                values.append((prefix + name, value))
            else:
                self._findings.add(_NO_NAME, line)
        return values

    def _value_name(self, row: dict[str, Any], column: str) -> str:
        if self.layout.roles.name:
            return label(row, self.layout.roles.name)
        # As TensorBoard's page saves one series.
        is_download = self.layout.roles.time == "Wall time"
        return os.path.basename(self._job.log.run) if is_download else column

    def _judge_stepless(self) -> None:
        """Settings come first, under names that are mostly their own, and again on a resume."""
        roles, settings = self.layout.roles, set[str]()
        for line, row in self._stepless:
            if not any(str(cell).strip() for cell in row.values()):
                continue
            numbers, own = self._numbers_in(row), row.keys() - self._special - self._numeric
            if line < self._first_line and len(own) > len(numbers & self._numeric):
                settings |= row.keys()
            is_setting = row.keys() <= settings and len(own) > len(numbers & self._numeric)
            is_lost = not is_setting and any(not each.startswith(_SETTINGS) for each in numbers)
            if is_lost or _UNSPLIT.match(label(row, roles.step)):
                self._findings.add(_NO_NAME if roles.name else _NO_STEP, line)
            else:
                self._findings.add(_NO_METRICS, line)

    def _numbers_in(self, row: dict[str, Any]) -> set[str]:
        columns = row.keys() - self._special - {self.layout.epoch}
        return {column for column in columns if self.cells.is_number(row[column])}
