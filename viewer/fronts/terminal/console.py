"""The console: all that would be on the terminal if the dashboard were not, as plain text.

Unlike the workers' kept output, it has what launchers, shell scripts and the viewer itself print,
but does not tell whose a line is.
"""

import contextlib
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from plotcast.analysis.output import OutputLine
from plotcast.support.notices import printable
from plotcast.viewer.fronts.terminal.cells import Row, wrapped

_MOST_BYTES = 1 << 18
_ESCAPE_CODES = re.compile(
    r"\x1b(\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-Z\\^-~])|\x07"
)
_UP = "\x1b[A"


class _End(NamedTuple):
    """The end of the console's file, as it was at that size."""

    path: str
    size: int

    def lines(self) -> list[OutputLine]:
        # The start moves seldom, since the lines are numbered from it.
        start, text = max(0, self.size // _MOST_BYTES - 1) * _MOST_BYTES, ""
        with contextlib.suppress(OSError), open(self.path, "rb") as file:
            file.seek(start)
            text = file.read(self.size - start).decode(errors="replace")
        lines = [
            OutputLine(("", start + number), 0, "", printable(line.expandtabs(4)))
            for number, line in enumerate(lines_of(text))
        ]
        if start and lines:  # The first line was cut.
            lines[0] = lines[0]._replace(
                text=f"[all that came before is in {self.path}]", is_note=True
            )
        return lines


class Console:
    """Reads the file to which `plotcast/cli/held_output.py` diverts the terminal's output.

    It is a `Source` for a Transcript.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    @property
    def size(self) -> int:
        with contextlib.suppress(OSError):
            return os.path.getsize(self.path)
        return 0

    def revision(self) -> object:
        return self.size

    def logs(self, earlier: Iterable[_End]) -> list[list[_End]]:
        return [[_End(self.path, self.size)]]

    def rows(self, width: int, count: int) -> list[Row]:
        """Returns the last `count` rows. It reads only as far back as it must."""
        size, rows = self.size, list[Row]()
        for length in (_MOST_BYTES // 32, _MOST_BYTES):
            rows = []
            with contextlib.suppress(OSError), open(self.path, "rb") as file:
                start = file.seek(max(0, size - length))
                for line in reversed(lines_of(file.read(length).decode(errors="replace"))):
                    if len(rows) > count:  # so the line that was cut is not among them
                        break
                    rows += reversed(wrapped(line, width))
                if len(rows) > count or not start:
                    break
        return rows[:count][::-1]


def lines_of(text: str) -> list[str]:
    """Returns the lines as a terminal shows them, with each progress bar in its last state."""
    lines, place = [""], 0
    for part in re.split(f"(\n|{re.escape(_UP)})", text):
        if part == "\n":
            place += 1
            lines += [""] if place == len(lines) else []
        elif part == _UP:
            place = max(0, place - 1)
        else:
            first, *rewritten = _ESCAPE_CODES.sub("", part).split("\r")
            versions = (*reversed(rewritten), lines[place] + first)
            lines[place] = next(filter(None, versions), "")
    return lines if lines[-1] else lines[:-1]
