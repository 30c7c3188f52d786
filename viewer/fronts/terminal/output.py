"""The end of what the job and the viewer have printed, as plain text."""

import contextlib
import os
import re

from plotcast.viewer.fronts.terminal.cells import Row, wrapped

MOST_BYTES = 1 << 18
_ESCAPE_CODES = re.compile(
    r"\x1b(\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-Z\\^-~])|\x07"
)
_UP = "\x1b[A"


class Output:
    def __init__(self, path: str) -> None:
        self.path = path

    @property
    def size(self) -> int:
        with contextlib.suppress(OSError):
            return os.path.getsize(self.path)
        return 0

    def rows(self, width: int, count: int) -> list[Row]:
        """Returns the last `count` rows. It reads only as far back as it must."""
        size, rows = self.size, list[Row]()
        for length in (MOST_BYTES // 32, MOST_BYTES):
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
