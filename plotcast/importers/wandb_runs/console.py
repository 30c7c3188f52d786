"""Writes what a W&B process printed as the output of a watched process, within the same limits."""

from typing import Any

import numpy as np

from plotcast.importers.output import ImportWriter
from plotcast.importers.wandb_runs.records import seconds_of
from plotcast.journal.output import Screens, Written, newest, printed_error, size_of
from plotcast.limits import KIB
from plotcast.plots import Text
from plotcast.plots.series import OUTPUT_NAME
from plotcast.store.activity import Raised
from plotcast.store.output import END_BYTES, START_BYTES, Line, Printed

_PIECE_BYTES = 64 * KIB
_LAST_SECONDS, _LAST_LINES = 3.0, 1000


class Console:
    def __init__(self, log: str) -> None:
        self.time = 0.0
        """When it last printed."""
        self._log, self._screens = log, Screens({})
        self._unread: list[Written] = []
        self._lines: list[Line] = []  # those from `_start` on
        self._last_lines: list[Line] = []
        self._start = self._offset = self._size = self._pieces = 0

    def take(self, writer: ImportWriter, kind: str, part: Any) -> None:
        """Takes the part of an `output_raw`, `output` or `output_logger` record."""
        if kind == "output_logger":  # It has neither a stream nor a time.
            stream, text = b"l", part.line.removesuffix("\n") + "\n"
        else:
            stream, text = bytes([part.output_type % 2]), part.line
            self.time = seconds_of(part.timestamp) or self.time
        self._unread.append(Written(self._offset, stream, self.time, text))
        self._offset += len(text)
        if self._offset - self._unread[0].offset > _PIECE_BYTES:
            self._read(writer)

    def flush(self, writer: ImportWriter) -> None:
        self._read(writer)
        if self._offset:
            open_lines = newest(self._screens.open_lines(), END_BYTES // 2)
            newest_part = Printed(self._log, 0, self._start, self._offset, self._lines, open_lines)
            writer.describe(printed=newest_part.packed())

    def last_error(self, ended: float) -> Raised | None:
        """Returns the exception whose traceback was printed just before that time."""
        recent = (line.text for line in self._last_lines if line.time > ended - _LAST_SECONDS)
        return printed_error([text for text in recent if not text.startswith("wandb: ")])

    def _read(self, writer: ImportWriter) -> None:
        """Turns the unread text into lines, and writes each piece that they fill.

        Only the lines decide where a piece ends, so every reading of a file gives the same pieces.
        """
        lines, self._unread = self._screens.write(self._unread), []
        self._last_lines = [*self._last_lines, *lines][-_LAST_LINES:]
        for line in lines:
            self._lines.append(line)
            self._size += size_of(line)
            if self._size >= _PIECE_BYTES and self._pieces < START_BYTES // _PIECE_BYTES:
                end = max(self._start, *(line.position for line in self._lines))
                packed = Printed(self._log, 0, self._start, end, self._lines).packed()
                piece = Text(
                    step=self._pieces, time=line.time, utf8=np.frombuffer(packed, np.uint8)
                )
                writer.add_reserved(OUTPUT_NAME, piece)
                self._start, self._lines, self._size = end, [], 0
                self._pieces += 1
        if len(kept := newest(self._lines, END_BYTES)) < len(self._lines):
            self._start, self._lines = self._lines[-len(kept) - 1].position, kept
