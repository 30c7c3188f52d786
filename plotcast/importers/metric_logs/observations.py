"""Turns rows into named values with a step, and accounts for what that leaves out."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from plotcast.importers.conversion import Job
from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs import columns
from plotcast.importers.metric_logs.cells import CellReader, folded, is_whole, label
from plotcast.importers.metric_logs.columns import RUN_NAMES, Roles, key_of
from plotcast.importers.metric_logs.dates import AmbiguousDateError
from plotcast.importers.metric_logs.sheets import MetricSheet, Remark, Remarks, shown
from plotcast.support import notices

Who = tuple[str, str]
"""The names of a run and of one of its workers."""

_EARLIEST_TIME = 1e9  # a smaller number under `time` is a duration, and so a metric

_SETTINGS = ("config/", "args/", "hparams/", "params/")
# A step's cell that matches this holds a whole row, which was written with another delimiter.
_UNSPLIT = re.compile(r"\d+[\s,;|]+[-+]?\.?\d")

_NO_STEP = Remark("without a step", is_loss=True)
_NO_NAME = Remark("without a step or name", is_loss=True)
_NO_METRICS = Remark("of text or settings without a step")
_BY_EPOCH = Remark("with an epoch but no step", "each is put at the latest step of its epoch")
_NO_TIME = Remark("whose time is neither Unix time nor a whole date", "the time is taken as 0")
_TWO_DATES = Remark(
    "whose date can be read in several ways", "the time is taken as 0; write it as in 2026-03-04"
)
_TWO_STEPS = Remark("whose two step columns differ", "all values are put at the first")


class TableLayout(NamedTuple):
    """How the columns of a table are to be read."""

    roles: Roles
    columns: list[str]
    epoch: str | None
    """The column of epochs, unless that is the step's column."""
    row_numbers: set[str]
    """The columns that only number the rows, and so are no metrics."""
    spellings: dict[str, str]
    """Maps another spelling of a column with a role, such as `Step`, to the usual one."""
    run_labels: tuple[str, ...] = ()
    """The columns whose cells tell runs apart."""
    prefixes: tuple[str, ...] = ()
    """The columns whose cells go in front of the names of a row's metrics."""
    epoch_spans: Mapping[Who, tuple[int, int]] | None = None
    """If steps start over in every epoch, each worker's first epoch and its steps per epoch."""


def survey(sheet: MetricSheet, cells: CellReader) -> TableLayout:
    """Gives each column the role that its heading suggests, if its cells fit that role.

    On the way, it teaches `cells` the file's decimal mark.
    """
    firsts: dict[str, Any] = {}
    shapes: set[frozenset[str]] = set()
    not_digits: set[str] = set()
    for _, row in sheet.rows():
        if (shape := frozenset(row)) not in shapes:
            shapes.add(shape)
            firsts |= {column: cell for column, cell in row.items() if column not in firsts}
        for cell in row.values():
            if isinstance(cell, str):
                cells.notation.learn(cell)
        not_digits.update(c for c in sheet.indexes if not row.get(c, "0").strip().isdigit())

    def meet(one: str | None, other: str | None) -> bool:
        return any(one in shape and other in shape for shape in shapes)

    roles = columns.find_roles(firsts)._replace(step=_step(sheet, cells, list(firsts)))
    if not meet(roles.name, roles.value):
        roles = roles._replace(name=None)
    if roles.time and not roles.name and not _is_moment(cells, firsts[roles.time]):
        roles = roles._replace(time=None)
    if (
        roles.time
        and isinstance(firsts[roles.time], str)
        and not cells.is_number(firsts[roles.time])
    ):
        cells.dates.fits(row.get(roles.time) for _, row in sheet.rows())
    if roles.phase and cells.is_number(firsts[roles.phase]):
        roles = roles._replace(phase=None)
    by_key = {columns.key_of(column): column for column in roles if column}
    spellings = {
        column: usual
        for column in firsts
        if (usual := by_key.get(columns.key_of(column))) and not meet(column, usual)
    }
    epoch = next(filter(columns.is_epoch, columns.step_columns(firsts)), None)
    epoch = epoch if roles.step not in (None, epoch) else None
    return TableLayout(roles, list(firsts), epoch, set(sheet.indexes) - not_digits, spellings)


def _is_moment(cells: CellReader, cell: Any) -> bool:
    try:
        return (cells.time(cell) or 0) >= _EARLIEST_TIME
    except AmbiguousDateError:
        return True


def _step(sheet: MetricSheet, cells: CellReader, headings: list[str]) -> str | None:
    """Returns the column that holds the step, or None if the rows have to be counted."""

    def counts(column: str) -> Iterator[int | float | None]:
        return (cells.count(line, row.get(column, "")) for line, row in sheet.rows())

    of_text = None  # A step column of text is a last resort, so that the error can name it.
    for column in columns.step_columns(headings):
        if not columns.is_step(column):
            found = {cells.is_number(row.get(column, "")) for _, row in sheet.rows()}
            steps = set(counts(column)) if found == {True} else set()
            if len(steps) > 1 and all(map(is_whole, steps)):
                return column
        elif all(count is None for count in counts(column)):
            of_text = of_text or column
        elif columns.is_epoch(column) and any(count and count % 1 for count in counts(column)):
            of_text = None
        elif not (columns.may_be_total(column) and _is_setting(sheet, column)):
            return column
    return of_text


def _is_setting(sheet: MetricSheet, column: str) -> bool:
    """Tells whether only the first row has the column, as in `{"epochs": 10, "lr": 0.1}`."""
    rows = (row for _, row in sheet.rows())
    next(rows)
    return {column in row for row in rows} == {False}


class Observation(NamedTuple):
    """The values of one row, with the worker and the step that they belong to."""

    line: int
    row: dict[str, Any]
    who: Who
    step: int
    epoch: int
    """The latest epoch that a row of this worker has given, or 0."""
    time: float
    values: list[tuple[str, float]]


class Observations:
    """One reading of a sheet under one layout. Iterate over it, and then ask for its report."""

    def __init__(
        self, job: Job, sheet: MetricSheet, cells: CellReader, layout: TableLayout
    ) -> None:
        self._job, self.sheet, self.cells, self.layout = job, sheet, cells, layout
        self._remarks = Remarks(sheet.remarks.unit)
        self._special = {*layout.roles._replace(value=None), *layout.row_numbers}
        self._special |= {*layout.run_labels, *layout.prefixes}
        self._numeric: set[str] = set()
        # This has the first cell of text in each column, with its line.
        self._texts: dict[str, tuple[int, Any]] = {}
        self._stepless: list[tuple[int, dict[str, Any]]] = []
        self._phases: dict[str, str] = {}  # by their folded spelling
        self._first_line = 0
        self.row_count = self._rows_before = 0
        # This has each worker's latest epoch and step.
        self._latest: dict[Who, tuple[int, int]] = {}
        self._latest_before = self._latest

    def continued(self, job: Job, added: MetricSheet) -> "Observations":
        """Returns a reading of appended rows, which goes on from where this one ended."""
        more = Observations(job, added, self.cells, self.layout)
        more._rows_before, more._latest_before = self.row_count, self._latest
        more._numeric, more._texts, more._first_line = self._numeric, self._texts, -1
        more._phases = self._phases
        return more

    def __iter__(self) -> Iterator[Observation]:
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
                    self._remarks.add(_BY_EPOCH, line)
                epoch = given
            if step is None:
                self._stepless.append((line, row))
                continue
            latest[who], self._first_line = (epoch, step), self._first_line or line
            if (twin := row.get(f"{roles.step} (2)")) and cells.count(line, twin) != step:
                self._remarks.add(_TWO_STEPS, line)
            if layout.epoch_spans:
                first, length = layout.epoch_spans[who]
                step = cells.step(line, step + (epoch - first) * length) or 0
            time = self._time(line, row[roles.time]) if roles.time in row else 0.0
            yield Observation(line, row, who, step, epoch, time, self._values(line, row))

    def text_columns(self) -> list[str]:
        """Returns the columns that had text and never a number."""
        return [column for column in self._texts if column not in self._numeric]

    def why_empty(self) -> LogError:
        """Returns the error to raise for a table that gave no values."""
        for line, row in self._stepless:
            if self._numbers_in(row):
                step, place = self.layout.roles.step, self._remarks.place(line)
                return LogError(f"has no step under {step!r} in {place}; give each row its step")
        return LogError("has no numbers to plot; it needs a header and rows, as in `step,loss`")

    def report(self) -> None:
        note, loss = self._job.note, self._job.loss
        if self.layout.roles.step is None:
            note("has no column of whole steps, so its rows are counted; name one `step`")
        self._judge_stepless()
        self._remarks.report(note, loss)
        mixed = [column for column in self._texts if column in self._numeric]
        for column in mixed[:5]:
            line, cell = self._texts[column]
            place = self._remarks.place(line)
            loss(f"has {shown(cell)} under {column!r} in {place}; text is left out")
        if mixed[5:]:
            loss(f"has text among the numbers of {notices.counted(len(mixed) - 5, 'more column')}")
        if texts := [shown(column) for column in self.text_columns()]:
            note(f"has columns of text, which are left out: {notices.listed(texts, 5)}")
        if unnamed := [shown(column) for column in sorted(self._numeric & {*self.sheet.unnamed})]:
            note(f"has numbers without a heading, which are kept as {notices.listed(unnamed, 5)}")

    def _rows(self) -> Iterator[tuple[int, dict[str, Any]]]:
        spellings = self.layout.spellings
        for number, (line, row) in enumerate(self.sheet.rows()):
            if number % 4096 == 0:
                self._job.progress(line / self.sheet.lines)
            yield line, {spellings.get(c, c): cell for c, cell in row.items()} if spellings else row

    def _time(self, line: int, cell: Any) -> float:
        try:
            if (time := self.cells.time(cell)) is not None:
                return time
            self._remarks.add(_NO_TIME, line)
        except AmbiguousDateError:
            self._remarks.add(_TWO_DATES, line)
        return 0.0

    def _prefix(self, row: dict[str, Any], column: str | None) -> str:
        """A phase keeps the spelling that it had first, so `TRAIN` and `train` are one."""
        text = label(row, column)
        if text and column and key_of(column) not in columns.NAMES:
            text = self._phases.setdefault(folded(text), text)
        return f"{text}/" if text else ""

    def _epoch(self, line: int, row: dict[str, Any]) -> int | None:
        if (column := self.layout.epoch) not in row:
            return None
        epoch = self.cells.count(line, row[column])
        return int(epoch) if epoch is not None and is_whole(epoch // 1) else None

    def _run(self, row: dict[str, Any]) -> str:
        """Returns the name of the run that a row belongs to."""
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
        prefix = "".join(self._prefix(row, c) for c in (roles.phase, *self.layout.prefixes))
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
                self._remarks.add(_NO_NAME, line)
        return values

    def _value_name(self, row: dict[str, Any], column: str) -> str:
        """Returns the name of the metric whose value is in the row's `value` column."""
        if self.layout.roles.name:
            return label(row, self.layout.roles.name)
        # TensorBoard's page saves one series so, and puts its name only in the file's name.
        is_download = self.layout.roles.time == "Wall time"
        return os.path.basename(self._job.log.run) if is_download else column

    def _judge_stepless(self) -> None:
        """Decides for each row without a step whether it held settings, or metrics that are lost.

        Settings come before the first step, under names that are mostly their own. A resumed job
        may write the same ones again later.
        """
        roles, settings = self.layout.roles, set[str]()
        for line, row in self._stepless:
            if not any(str(cell).strip() for cell in row.values()):
                continue
            numbers, own = self._numbers_in(row), row.keys() - self._special - self._numeric
            if line < self._first_line and len(own) > len(numbers & self._numeric):
                settings |= row.keys()
            is_setting = row.keys() <= settings and len(own) > len(numbers & self._numeric)
            is_lost = not is_setting and any(not column.startswith(_SETTINGS) for column in numbers)
            if is_lost or _UNSPLIT.match(label(row, roles.step)):
                self._remarks.add(_NO_NAME if roles.name else _NO_STEP, line)
            else:
                self._remarks.add(_NO_METRICS, line)

    def _numbers_in(self, row: dict[str, Any]) -> set[str]:
        columns = row.keys() - self._special - {self.layout.epoch}
        return {column for column in columns if self.cells.is_number(row[column])}
