"""Reads a process's log of output, while the process lives or after it died.

support/monitor_folders.py describes the log. Here its records become lines as a terminal would have
left them, with no escape code and no secret.
"""

import contextlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from plotcast.inputs.secrets import masked_text, secrets_in_variable
from plotcast.limits import KIB, MIB
from plotcast.store.activity import LastWords, Place, Raised
from plotcast.store.attributes import LARGEST_ATTRIBUTE
from plotcast.store.output import END_BYTES, LINE_BYTES, LONGEST_LINE, Line, Printed
from plotcast.support.monitor_folders import log_size
from plotcast.support.notices import printable
from plotcast.support.stacks import place_in

_HEADER = re.compile(rb"\0([oenc])(\d{19})|(?=Fatal Python error: )")
_CONTROL = re.compile(
    r"(\n|\r|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)?|\x1b[(-~]B?)"
)
_MOST_ROWS_UP, _LONGEST_ROW = 100, 64 * KIB
_LAST_BYTES, _RECOVERED_BYTES = 64 * KIB, MIB

_CLUE = re.compile(
    r"NCCL (WARN|ERROR|error)|CUDA error|cu(DNN|BLAS) error|CUBLAS_STATUS|[Ww]atchdog|what\(\): "
    r"|Assertion .* failed|[Oo]ut of memory|No space left|double free|corrupted|Bus error|\bXid\b"
)
_COMPLAINT = re.compile(
    r"(?i)error|fail|fatal|cannot|can't|could not|not found|no such|invalid|missing"
)
_CLUE_SECONDS, _LAST_SECONDS = 60.0, 3.0
_MOST_QUOTED, _LONGEST_QUOTED = 3, 300
_SIGNALS = {
    "Segmentation fault": 11,
    "Aborted": 6,
    "Bus error": 7,
    "Illegal instruction": 4,
    "Floating point exception": 8,
    "Floating-point exception": 8,
}
_FRAME = re.compile(r'  File "(.*)", line (\d+),? in (.*)')
_CHILD = re.compile(r"Process \S+:")
_TRACEBACK = "Traceback (most recent call last):"


class Written(NamedTuple):
    """The text of one write to a stream, and where in the log that text begins."""

    offset: int
    stream: bytes
    time: float
    text: str


class _Row:
    __slots__ = ("is_returned", "position", "text", "time")

    def __init__(self) -> None:
        self.text, self.position, self.time = "", 0, 0.0
        self.is_returned = False
        """The cursor is back at its start, so the next text replaces it."""


class _Screen:
    """The rows of one stream that may still change.

    A row is final once the cursor has left it, unless the stream has been seen to move the cursor
    up, as nested progress bars do. Then that many rows stay open.
    """

    def __init__(self) -> None:
        self._rows, self._cursor, self._reach, self._climbed = [_Row()], 0, 0, 0

    def write(self, record: Written, final: list[Line]) -> None:
        offset, text = record.offset, record.text
        is_blank = not (self._reach or self._rows[0].text)
        if is_blank and text[-1:] == "\n" and text[:-1].isprintable():  # This is the usual case.
            final.append(Line(offset + len(text), record.time, text[:-1]))
            return
        for part in filter(None, _CONTROL.split(text)):
            row, offset = self._rows[self._cursor], offset + len(part)
            if part == "\n":
                self._next_row(offset, record.time, final)
            elif part == "\r":
                row.is_returned = True
            elif part[0] != "\x1b":
                row.text = ("" if row.is_returned else row.text) + part
                row.text = row.text[:_LONGEST_ROW]
                row.is_returned, row.position, row.time = False, offset, record.time
                self._climbed = 0
            elif part[-1] in "AF" and part[1] == "[":
                count = int(part[2:-1]) if part[2:-1].isdecimal() and len(part) < 7 else 1
                self._climbed += count
                self._reach = min(_MOST_ROWS_UP, max(self._reach, self._climbed))
                self._cursor = max(0, self._cursor - count)
                self._rows[self._cursor].is_returned = True
            elif part == "\x1b[2K" or (part in ("\x1b[K", "\x1b[0K") and row.is_returned):
                row.text = ""

    def open_lines(self) -> list[Line]:
        rows = enumerate(self._rows)
        shown = (row for n, row in rows if row.text.strip() or (n < self._cursor and row.position))
        return [Line(row.position, row.time, row.text) for row in shown]

    def _next_row(self, offset: int, moment: float, final: list[Line]) -> None:
        row = self._rows[self._cursor]
        row.position, row.time = offset, row.time or moment
        self._cursor, self._climbed = self._cursor + 1, 0
        if self._cursor == len(self._rows):
            self._rows.append(_Row())
        self._rows[self._cursor].is_returned = True
        while self._cursor > self._reach:
            row, self._cursor = self._rows.pop(0), self._cursor - 1
            final.append(Line(row.position, row.time, row.text))


class Screens:
    """Turns what a process wrote to its streams into masked lines."""

    def __init__(self, secrets: Mapping[str, bool]) -> None:
        self._secrets = secrets
        self._screens: dict[bytes, _Screen] = {}

    def write(self, records: Iterable[Written]) -> list[Line]:
        """Returns the lines that have become final."""
        lines: list[Line] = []
        for record in records:
            if record.stream not in self._screens:
                self._screens[record.stream] = _Screen()
            self._screens[record.stream].write(record, lines)
        return self._cleaned(lines)

    def open_lines(self) -> list[Line]:
        return self._cleaned([line for s in self._screens.values() for line in s.open_lines()])

    def _cleaned(self, lines: list[Line]) -> list[Line]:
        """Masks all lines at once, which is quicker, and finds a key that spans several."""
        joined = "\n".join(line.text for line in lines)
        texts = masked_text(joined, self._secrets, keeps_lines=True).split("\n")
        return [
            line if text == line.text and _is_plain(text) else _with_text(line, text)
            for line, text in zip(lines, texts, strict=False)
        ]


class LogReader:
    """Turns a log into lines, from `offset` on. Its methods raise OSError."""

    def __init__(self, descriptor: int, offset: int, secrets: Mapping[str, bool]) -> None:
        """`secrets` are those of the log's process. It may grow meanwhile."""
        self.offset = offset
        self._descriptor, self._secrets = descriptor, secrets
        self._screens = Screens(secrets)
        self._last = (b"n", 0.0)  # the stream and the time of text that has no header

    @property
    def size(self) -> int:
        return log_size(self._descriptor)

    def skip_to(self, offset: int) -> None:
        """Goes on from the first record after `offset` that is still there."""
        with contextlib.suppress(OSError):
            offset = os.lseek(self._descriptor, offset, os.SEEK_DATA)
        found = _HEADER.search(os.pread(self._descriptor, _LAST_BYTES, offset))
        self.offset = offset + (found.start() if found else 0)
        self._screens = Screens(self._secrets)

    def is_at_hole(self) -> bool:
        return os.pread(self._descriptor, 2, self.offset).strip(b"\0") == b"" and (
            self.offset + 2 <= self.size
        )

    def read(self, most: int, until: int = sys.maxsize) -> list[Line]:
        """Returns the lines that end within about so many more bytes, or before a hole.

        `until` is a size that the log has had, beyond which nothing is read.
        """
        data = os.pread(self._descriptor, max(0, min(most, until - self.offset)), self.offset)
        whole = data[: data.find(bytes(64))] if bytes(64) in data else data
        if len(whole) == most:  # The last record may go on, and a character or a code with it.
            whole = whole[: max(whole.rfind(b"\0"), whole.rfind(b"\n") + 1) or most]
        lines = self._screens.write(self._records(whole))
        self.offset += len(whole) or len(data)
        return lines

    def open_lines(self) -> list[Line]:
        return self._screens.open_lines()

    def _records(self, data: bytes) -> Iterator[Written]:
        start, (stream, moment) = 0, self._last
        for header in (*_HEADER.finditer(data), None):
            if text := data[start : header.start() if header else None]:
                decoded = text.replace(b"\0", b"").decode(errors="replace")
                yield Written(self.offset + start, stream, moment, decoded)
            if header and header[1]:
                start, stream, moment = header.end(), header[1], int(header[2]) / 1e9
            elif header and (header.start() > start or not start):
                # faulthandler writes no header. Its dump is the last thing in the log.
                start, stream = header.end(), b"c"
                moment = max(moment, os.fstat(self._descriptor).st_mtime)
        self._last = (stream, moment)


def newest(lines: list[Line], room: int) -> list[Line]:
    """Returns the last lines that fit into so many bytes."""
    for count, line in enumerate(reversed(lines)):
        if (room := room - size_of(line)) < 0:
            return lines[len(lines) - count :]
    return lines


def size_of(line: Line) -> int:
    return len(line.text.encode()) + LINE_BYTES


def last_printed(descriptor: int, log: str, origin: int, secrets: Mapping[str, bool]) -> bytes:
    """Returns as much of the end of a dead process's log as an attribute can hold."""
    reader = LogReader(descriptor, origin, secrets)
    if reader.size - origin > _RECOVERED_BYTES or reader.is_at_hole():
        reader.skip_to(max(origin, reader.size - _RECOVERED_BYTES))
    start, lines, room = reader.offset, reader.read(2 * _RECOVERED_BYTES), 2 * _RECOVERED_BYTES
    open_lines = newest(reader.open_lines(), END_BYTES // 2)
    while True:
        kept = newest(lines, room)
        begins = start if len(kept) == len(lines) else lines[-len(kept) - 1].position
        packed = Printed(log, origin, begins, reader.offset, kept, open_lines).packed()
        if len(packed) < LARGEST_ATTRIBUTE - KIB:
            return packed
        room //= 2


def last_words(
    descriptor: int,
    origin: int,
    secrets: Mapping[str, bool],
    seconds_ago: float = 0.0,
    until: int = sys.maxsize,
) -> LastWords:
    """Returns what the end of a log says about a failure, or a pause that began so long ago."""
    reader = LogReader(descriptor, origin, secrets)
    if (size := min(reader.size, until)) - origin > _LAST_BYTES:
        reader.skip_to(size - _LAST_BYTES)
    lines = [*reader.read(2 * _LAST_BYTES, size), *reader.open_lines()]
    lines.sort(key=lambda line: line.position)
    texts, now = [line.text for line in lines], time.time() - seconds_ago
    fatal = _last_index(texts, "Fatal Python error: ")
    before = lines if fatal is None else [*lines[:fatal], *lines[fatal + 1 :]]
    recent = [line.text.strip() for line in before if line.time > now - _CLUE_SECONDS]
    last = [line.text for line in before if line.time > now - _LAST_SECONDS]
    # multiprocessing prints a process's traceback, and then waits for its threads before it exits.
    start = _last_index(texts, _TRACEBACK)
    is_of_child = start and _CHILD.fullmatch(texts[start - 1])
    raised = printed_error(texts) if is_of_child and _TRACEBACK in recent else printed_error(last)
    # CUDA says the same for each of its threads, with other numbers.
    clues = {re.sub(r"\d+", "", text): text for text in recent[::-1] if _CLUE.search(text)}
    return LastWords(
        clues=_quoted([*clues.values()][::-1]),
        lines=_quoted([text.strip() for text in last if _COMPLAINT.search(text)]),
        raised=raised,
        crash=None if fatal is None else _crash_place(texts[fatal:]),
        signal=0 if fatal is None else _SIGNALS.get(texts[fatal].partition(": ")[2], 0),
    )


class SecretsReader:
    """Follows the file with the secrets of a log."""

    def __init__(self, path: str) -> None:
        self._path, self._offset = path, 0

    def news(self) -> dict[str, bool]:
        secrets: dict[str, bool] = {}
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):  # It is being written.
                    break
                self._offset += len(line)
                with contextlib.suppress(ValueError, msgspec.DecodeError):
                    secrets |= _secrets_in(line)
        return secrets


def _secrets_in(line: bytes) -> dict[str, bool]:
    if not line.startswith(b"="):
        return msgspec.json.decode(line, type=dict[str, bool])
    name, _, value = os.fsdecode(bytes.fromhex(line[1:].decode())).partition("=")
    return secrets_in_variable(name, value)


def _is_plain(text: str) -> bool:
    return text.isprintable() and len(text) <= LONGEST_LINE


def _with_text(line: Line, text: str) -> Line:
    shown = "\t".join(map(printable, text[: LONGEST_LINE + 1].replace("\b", "").split("\t")))
    shown = shown if len(shown) <= LONGEST_LINE else f"{shown[:LONGEST_LINE]} …"
    return Line(line.position, line.time, shown)


def _quoted(texts: list[str]) -> tuple[str, ...]:
    return tuple(text[:_LONGEST_QUOTED] for text in texts[-_MOST_QUOTED:])


def _last_index(texts: list[str], start: str) -> int | None:
    return next((n for n in reversed(range(len(texts))) if texts[n].startswith(start)), None)


def _frames(texts: list[str]) -> list[tuple[str, str, int]]:
    matches = filter(None, map(_FRAME.fullmatch, texts))
    return [(match[3], match[1], int(match[2][:9])) for match in matches]


def _crash_place(dump: list[str]) -> Place | None:
    """Returns where the thread was that got the signal, if Python knew that thread."""
    if (start := _last_index(dump, "Current thread ")) is None:
        return None
    others = (n for n, text in enumerate(dump) if n > start and text.startswith("Thread "))
    own = dump[start : next(others, None)]
    return Place(**place_in(frames[::-1])) if (frames := _frames(own)) else None


def printed_error(texts: list[str]) -> Raised | None:
    """Reads the traceback that multiprocessing prints, before it exits with a bare status."""
    if (start := _last_index(texts, _TRACEBACK)) is None:
        return None
    rest = texts[start + 1 :]
    said = " ".join(text for text in rest if not text.startswith(" "))[: 5 * _LONGEST_QUOTED]
    return Raised(said, Place(**place_in(frames))) if said and (frames := _frames(rest)) else None
