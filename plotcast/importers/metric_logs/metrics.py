"""Converts a table of metrics: a column for each, or one for names and one for values."""

import contextlib
import math
import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from plotcast import notices
from plotcast.formulas import is_formula
from plotcast.importers.import_writer import ImportWriter
from plotcast.importers.logs import Job, LogError
from plotcast.importers.metric_logs import sheets
from plotcast.importers.metric_logs.columns import Roles, find_roles, is_epoch
from plotcast.importers.metric_logs.numbers import AmbiguousNumberError, Notation
from plotcast.plots.series import POINT_STRUCT

_Series = dict[str, bytearray]
_EARLIEST_TIME = 1e9  # a smaller number under `time` is a duration, and so a metric


def convert(job: Job) -> None:
    text = sheets.to_text(job.log.files[0].read())
    is_json = job.log.format == "json"
    table = _Table(sheets.read_json(text, job.note) if is_json else sheets.read_csv(text), job)
    workers = table.series()
    if not workers:
        raise LogError("has no numbers to plot; it needs a header and rows, as in `step,loss`")
    for (run, worker), series in workers.items():
        with ImportWriter(
            job, run=run, worker=worker, launch="", part="", started=table.started
        ) as writer:
            for name in list(series):
                writer.add_points(name, series.pop(name))
            writer.ended = table.ended
    for problem in table.problems():
        job.note(problem)


class _Table:
    def __init__(self, sheet: sheets.Sheet, job: Job) -> None:
        self.started = self.ended = 0.0
        self._sheet, self._job = sheet, job
        self._notation = Notation(sheet.prefers_comma)
        self._numeric: set[str] = set()
        self._texts: dict[str, tuple[int, Any]] = {}  # the first in each column, with its line
        self._unplaced: list[int] = []
        self._roles = self._survey()

    def series(self) -> dict[tuple[str, str], _Series]:
        """By run and worker."""
        roles, workers = self._roles, dict[tuple[str, str], _Series]()
        special = set(roles._replace(value=None))
        for number, (line, row) in enumerate(self._sheet.rows()):
            if number % 4096 == 0:
                self._job.progress(line / self._sheet.lines)
            step = number if roles.step is None else self._step(line, row.get(roles.step, ""))
            if step is None or (roles.name and not _text(row, roles.name)):
                if any(str(cell).strip() for cell in row.values()):
                    self._unplaced.append(line)
                continue
            time = self._time(row.get(roles.time, "")) if roles.time else 0.0
            self.started, self.ended = min(self.started or time, time), max(self.ended, time)
            who = (_text(row, roles.run) or self._job.log.run, _text(row, roles.worker) or "0")
            phase = _text(row, roles.phase)
            for column, cell in row.items():
                if (
                    column not in special
                    and (value := self._number(line, column, cell)) is not None
                ):
                    name = self._name(row, column)
                    points = workers.setdefault(who, {}).setdefault(
                        f"{phase}/{name}" if phase else name, bytearray()
                    )
                    points += POINT_STRUCT.pack(step, value, time)
        return workers

    def problems(self) -> Iterator[str]:
        if self._roles.step is None:
            yield "has no column of whole steps, so its rows are counted; name one `step`"
        if lines := self._unplaced:
            lacking = "a step or name" if self._roles.name else "a step"
            count = notices.counted(len(lines), "row")
            yield f"has {count} without {lacking}, from line {lines[0]:,}; left out"
        for column in [each for each in self._texts if each in self._numeric][:5]:
            line, cell = self._texts[column]
            yield f"has {_shown(cell)} under {column!r} in line {line:,}; text is left out"
        if ignored := [each for each in self._texts if each not in self._numeric]:
            yield f"has columns of text, which are left out: {', '.join(map(_shown, ignored[:5]))}"

    def _survey(self) -> Roles:
        """A column has its role only if its first cell fits that."""
        firsts: dict[str, Any] = {}
        for _, row in self._sheet.rows():
            for column, cell in row.items():
                firsts.setdefault(column, cell)
                if isinstance(cell, str):
                    self._notation.learn(cell)
        roles = find_roles(firsts)
        if roles.time and not roles.name and self._time(firsts[roles.time]) < _EARLIEST_TIME:
            roles = roles._replace(time=None)
        if roles.phase and not str(firsts[roles.phase]).strip().isalpha():
            roles = roles._replace(phase=None)
        if (step := roles.step) and is_epoch(step):
            epochs = (
                self._number(line, step, row.get(step, "")) for line, row in self._sheet.rows()
            )
            if any(epoch is not None and epoch % 1 for epoch in epochs):
                roles = roles._replace(step=None)
        return roles

    def _name(self, row: dict[str, Any], column: str) -> str:
        roles = self._roles
        if column != roles.value:
            return column
        if roles.name:
            return _text(row, roles.name)
        # As TensorBoard's page saves one series.
        is_download = roles.time == "Wall time"
        return os.path.basename(self._job.log.run) if is_download else column

    def _step(self, line: int, cell: Any) -> int | None:
        try:
            step = self._read(line, cell)
        except ValueError:
            return None
        if step is not None and not (step % 1 == 0 and -(2**63) <= step < 2**63):
            raise LogError(f"has the step {_shown(cell)} in line {line:,}; make it a whole number")
        return None if step is None else int(step)

    def _number(self, line: int, column: str, cell: Any) -> float | None:
        try:
            number = self._read(line, cell)
            value = None if number is None else float(number)
        except (ValueError, OverflowError):
            self._texts.setdefault(column, (line, cell))
            return None
        if value is not None:
            self._numeric.add(column)
        return value

    def _read(self, line: int, cell: Any) -> int | float | None:
        if isinstance(cell, int | float):
            return cell
        try:
            return self._notation.read(str(cell))
        except AmbiguousNumberError:
            raise LogError(
                f"has {_shown(cell)} in line {line:,}, which may be a fraction or thousands; "
                "save it with decimal points, and without thousands separators"
            ) from None

    def _time(self, cell: Any) -> float:
        """Unix seconds, or 0 where it is not known."""
        with contextlib.suppress(ValueError, OverflowError, LogError):
            seconds = float(self._read(0, cell) or 0)
            return 0.0 if not math.isfinite(seconds) else seconds / (1000 if seconds > 1e12 else 1)
        with contextlib.suppress(ValueError, OverflowError, OSError):
            return datetime.fromisoformat(str(cell).strip().replace("Z", "+00:00")).timestamp()
        return 0.0


def _text(row: dict[str, Any], column: str | None) -> str:
    """Without the quote that an export puts before what looks like a formula."""
    text = str(row.get(column, "")).strip() if column else ""
    return text[1:] if text.startswith("'") and is_formula(text[1:]) else text


def _shown(cell: Any) -> str:
    return repr(str(cell)[:40])
