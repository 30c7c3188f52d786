"""A run's output, for a front that scrolls and searches it.

Hundreds of workers may have printed millions of lines, which take too long to unpack at each
look, and too much memory to hold. So a Transcript goes through each passage once, and keeps only
how many of its lines match, and where the first and the last of them stand. An excerpt then
unpacks just the passages that reach into it.
"""

import bisect
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from plotcast.analysis.output import OutputLine

Mark = tuple[float, str, int]
"""A line's place among those of all workers: a time, its log and its position there."""

_FAR_SECONDS = 1e18  # JSON has no infinity.
START: Mark = (-_FAR_SECONDS, "", 0)
_END: Mark = (2 * _FAR_SECONDS, "", 0)
_MOST_KEPT = 8  # So few matches of a passage are cheaper to keep than to find again.


class Readable(Hashable, Protocol):
    """Some lines of one log, such as a Passage of output.py."""

    def lines(self) -> list[OutputLine]: ...


class Source(Protocol):
    """The logs of one process, such as a Printer of output.py."""

    def revision(self) -> object: ...
    def logs(self, earlier: Iterable[Any]) -> Sequence[Sequence[Readable]]: ...


class MarkedLine(NamedTuple):
    mark: Mark
    line: OutputLine


class Excerpt(NamedTuple):
    lines: list[MarkedLine]
    earlier: int
    later: int
    """`earlier` and `later` count the matching lines before and after it."""


class _Part(NamedTuple):
    passage: Readable
    since: float
    """The latest time in the log before it. No mark is earlier, so a log keeps its order."""


class _Summary(NamedTuple):
    part: _Part
    latest: float
    total: int
    matches: int
    first: Mark
    last: Mark
    kept: list[MarkedLine] | None


class Transcript:
    """The lines that hold the text `search`, in any letter case. With no text, all lines."""

    def __init__(self, search: str = "") -> None:
        self.revision = 0
        """Grows whenever a survey has found a change."""
        self.total = self.matches = 0
        self._pattern = re.compile(f"({re.escape(search)})", re.IGNORECASE) if search else None
        self._surveyed: dict[object, tuple[object, dict[_Part, _Summary]]] = {}
        self._by_first: list[_Summary] = []  # Only passages with a match are in these two.
        self._by_last: list[_Summary] = []
        self._unpacked: dict[_Part, list[MarkedLine]] = {}

    def survey(self, sources: Mapping[object, Source]) -> Iterator[None]:
        """Catches up with the sources. It yields often, so that its caller can do other work."""
        surveyed = {}
        for key, source in sources.items():
            known, summaries = self._surveyed.get(key, (None, {}))
            if (revision := source.revision()) != known:
                earlier, summaries = summaries, {}
                for log in source.logs(part.passage for part in earlier):
                    since = -_FAR_SECONDS
                    for passage in log:
                        part = _Part(passage, since)
                        summary = earlier.get(part) or self._summarise(part)
                        summaries[summary.part], since = summary, summary.latest
                        yield
            surveyed[key] = (revision, summaries)
        if surveyed != self._surveyed:
            self._surveyed, self.revision = surveyed, self.revision + 1
            found = [summary for _, own in surveyed.values() for summary in own.values()]
            matching = [summary for summary in found if summary.matches]
            self._by_first = sorted(matching, key=lambda summary: summary.first)
            self._by_last = sorted(matching, key=lambda summary: summary.last)
            self.total = sum(summary.total for summary in found)
            self.matches = sum(summary.matches for summary in found)

    def excerpt(self, at: Mark | None, before: int, after: int) -> Excerpt:
        """Returns so many lines before a mark, and so many from it on. None is the end."""
        at, unpacked = at or _END, dict[_Part, list[MarkedLine]]()

        def split(summary: _Summary) -> tuple[list[MarkedLine], int]:
            part = summary.part
            lines = summary.kept or unpacked.get(part) or self._unpacked.get(part)
            lines = unpacked[part] = lines or self._select(_marked(part))
            return lines, bisect.bisect_left(lines, at, key=_mark_of)

        above: list[MarkedLine] = []
        count_above = 0
        for summary in reversed(self._by_last):
            if len(above) == before and summary.last < (above[0].mark if above else at):
                count_above += summary.matches
            elif summary.first < at:
                lines, place = split(summary)
                above = sorted(above + lines[max(0, place - before) : place], key=_mark_of)
                above, count_above = above[max(0, len(above) - before) :], count_above + place
        below: list[MarkedLine] = []
        for summary in self._by_first:
            if len(below) == after and summary.first > (below[-1].mark if below else at):
                break
            if summary.last >= at:
                lines, place = split(summary)
                below = sorted(below + lines[place : place + after], key=_mark_of)[:after]
        self._unpacked = unpacked
        later = self.matches - count_above - len(below)
        return Excerpt(above + below, count_above - len(above), later)

    def pieces(self, line: OutputLine) -> list[str]:
        """Cuts a line's text so that every second piece is a match."""
        return self._pattern.split(line.text) if self._pattern else [line.text]

    def _summarise(self, part: _Part) -> _Summary:
        lines = _marked(part)
        found = self._select(lines)
        return _Summary(
            part,
            latest=lines[-1].mark[0] if lines else part.since,
            total=len(lines),
            matches=len(found),
            first=found[0].mark if found else START,
            last=found[-1].mark if found else START,
            kept=found if len(found) <= min(_MOST_KEPT, len(lines) // 4) else None,
        )

    def _select(self, lines: list[MarkedLine]) -> list[MarkedLine]:
        if self._pattern is None:
            return lines
        search = self._pattern.search
        return [marked for marked in lines if search(marked.line.text) and not marked.line.is_note]


def _marked(part: _Part) -> list[MarkedLine]:
    marked, latest = [], part.since
    for line in part.passage.lines():
        if latest < line.time < _FAR_SECONDS:
            latest = line.time
        marked.append(MarkedLine((latest, *line.key), line))
    return marked


def _mark_of(marked: MarkedLine) -> Mark:
    return marked.mark
