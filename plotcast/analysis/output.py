"""Puts together what a run's workers have printed."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from plotcast.analysis.carriers import Carrier, carriers_of
from plotcast.plots.series import OUTPUT_NAME
from plotcast.store.output import Line, Printed
from plotcast.store.runs import Runs, natural_order
from plotcast.store.traces import TraceCatalog
from plotcast.support import notices


class OutputLine(NamedTuple):
    key: tuple[str, int]
    """Its log and its position there. A line that is not open keeps its key and its text."""
    time: float
    worker: str
    text: str
    """It has no control character but tabs."""
    is_open: bool = False
    """It may yet change or go, as a progress bar does."""
    is_note: bool = False
    """It was not printed, but says how much has been left out."""


class _Stretch(NamedTuple):
    """A Printed that is still packed, with what its source says of its lines."""

    packed: bytes
    log: str
    origin: int
    start: int
    end: int
    worker: str
    since: float
    until: float
    is_live: bool
    is_last: bool = False
    """Nothing has been read past it, so its open lines count."""


class Passage(NamedTuple):
    """A part of one log that can be read without the rest. Equal passages have equal lines."""

    stretches: tuple[_Stretch, ...]
    reached: int = -1
    """Where the log's earlier passages end."""

    def lines(self) -> list[OutputLine]:
        """Returns each line once, though a Publisher, a stand-in and a journal may all have it."""
        lines: dict[int, OutputLine] = {}

        def add(stretch: _Stretch, line: Line, **marks: bool) -> None:
            # A reader that skipped into the middle of a line has only the end of it.
            known = lines.get(line.position)
            is_new = not known or (line.text != known.text and line.text.endswith(known.text))
            if stretch.since < line.time <= stretch.until and is_new:
                text, key = line.text, (stretch.log, line.position)
                if not text.isprintable():  # Only other programs can send control characters.
                    text = "\t".join(map(notices.printable, text.split("\t")))
                lines[line.position] = OutputLine(key, line.time, stretch.worker, text, **marks)

        opened = [(s, printed) for s in self.stretches if (printed := Printed.unpacked(s.packed))]
        for stretch, printed in opened:
            for line in printed.lines:
                add(stretch, line)
        reached = self.reached
        for stretch, printed in opened:
            start = max(reached, printed.origin)
            if printed.start > start and (following := printed.lines or printed.open_lines):
                note = Line(start + 1, following[0].time, _left_out(printed.start - start, printed))
                add(stretch, note, is_note=True)
            reached = max(reached, printed.end)
        for stretch, printed in opened:
            for line in printed.open_lines if stretch.is_last else ():
                add(stretch, line, is_open=stretch.is_live)
        return [lines[position] for position in sorted(lines)]


class Printer(NamedTuple):
    """One process's output, for a reader that goes through it a passage at a time."""

    catalog: TraceCatalog
    sources: list[Carrier]

    def revision(self) -> object:
        """Returns a value that changes whenever the passages may have, and is cheap to get."""
        return [_revision(self.catalog, source) for source in self.sources]

    def logs(self, earlier: Iterable[Passage]) -> list[list[Passage]]:
        """Returns the passages of each of its logs. Giving the `earlier` ones saves time."""
        known = {stretch.packed: stretch for passage in earlier for stretch in passage.stretches}
        return [list(_passages(log)) for log in _logs(self.catalog, self.sources, known)]


def printing_workers(registry: Runs, run_id: str) -> list[str]:
    """Returns the names under which a run may have output: its workers', and its helpers'."""
    return sorted({source.worker for source in carriers_of(registry, run_id)}, key=natural_order)


def output_of(
    catalog: TraceCatalog, run_id: str, worker: str | None = None, registry: Runs | None = None
) -> list[OutputLine]:
    """Returns one worker's lines, or those of all in order of time. Raises KeyError.

    If the catalog holds only some runs of a `registry`, that says whose lines are whose.
    """
    registry = registry or catalog.runs
    sources = [s for s in carriers_of(registry, run_id) if worker in (None, s.worker)]
    if not sources and worker is not None:
        known = notices.listed(printing_workers(registry, run_id), 8)
        raise KeyError(f"run {registry.label(run_id)} has no worker {worker!r}; it has {known}")
    logs = (Passage(tuple(log)).lines() for log in _logs(catalog, sources, {}))
    return list(heapq.merge(*logs, key=lambda line: line.time))


def has_output(catalog: TraceCatalog, run_id: str) -> bool:
    """Returns whether anything has come from the logs of a run's processes. It unpacks nothing."""
    presences = (source.presence for source in carriers_of(catalog.runs, run_id))
    return any(
        p.about.printed or p.about.printed_last or catalog.packed_count(p.identity.id, OUTPUT_NAME)
        for p in presences
    )


def printers_of(catalog: TraceCatalog, run_id: str, worker: str | None) -> dict[object, Printer]:
    """Returns the processes whose lines `output_of` would give, each under a key that stays."""
    processes: dict[object, list[Carrier]] = {}
    for source in carriers_of(catalog.runs, run_id):
        if worker in (None, source.worker):
            processes.setdefault(source.presence.identity.process, []).append(source)
    return {key: Printer(catalog, sources) for key, sources in processes.items()}


def _revision(catalog: TraceCatalog, source: Carrier) -> object:
    presence, about = source.presence, source.presence.about
    count = catalog.packed_count(presence.identity.id, OUTPUT_NAME)
    return source[1:], count, about.printed, about.printed_last, presence.ended


def _logs(
    catalog: TraceCatalog, sources: Iterable[Carrier], known: Mapping[bytes, _Stretch]
) -> list[list[_Stretch]]:
    """Returns the stretches of each log in order. Those that are `known` are not unpacked."""
    logs: dict[str, list[_Stretch]] = {}
    for presence, worker, since, until, _ in sources:
        values, about = catalog.packed(presence.identity.id, OUTPUT_NAME), presence.about
        for packed in filter(None, (*values, about.printed, about.printed_last)):
            if found := known.get(packed) or Printed.unpacked(packed):
                span = (found.log, found.origin, found.start, found.end)
                logs.setdefault(found.log, []).append(
                    _Stretch(packed, *span, worker, since, until, is_live=not presence.ended)
                )
    return [_in_order(stretches) for stretches in logs.values()]


def _in_order(stretches: list[_Stretch]) -> list[_Stretch]:
    """Sorts the stretches of a log, and marks those whose open lines still count.

    An open line is outdated if its own reader, or one that began before it, has read on.
    """
    ends = {stretch.origin: stretch.end for stretch in sorted(stretches, key=lambda s: s.end)}
    return [
        stretch._replace(is_last=True)
        if stretch.end == ends[stretch.origin]
        and not any(origin < stretch.end < end for origin, end in ends.items())
        else stretch
        for stretch in sorted(stretches, key=lambda s: s.start)
    ]


def _passages(log: list[_Stretch]) -> Iterator[Passage]:
    """Cuts a log wherever no two stretches overlap, so that no line is in two passages."""
    first, before, reached = 0, -1, -1
    # An empty stretch may repeat the open lines of the one that ends where it starts.
    joints = {stretch.start for stretch in log if stretch.end <= stretch.start}
    for number, stretch in enumerate(log):
        if number and stretch.start >= reached and stretch.start not in joints:
            yield Passage(tuple(log[first:number]), before)
            first, before = number, reached
        reached = max(reached, stretch.end)
    yield Passage(tuple(log[first:]), before)


def _left_out(log_bytes: int, following: Printed) -> str:
    """Returns a note on how much text was skipped.

    The log also has a header for each write, so the share of text is estimated from what follows.
    """
    text = sum(len(line.text.encode()) + 1 for line in following.lines)
    size = log_bytes * min(1.0, text / max(1, following.end - following.start) or 1.0)
    amount = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{max(1.0, size / 1e3):,.0f} kB"
    return f"[about {amount} of output are left out here]"
