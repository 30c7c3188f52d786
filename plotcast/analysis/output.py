"""Puts together what a run's workers have printed."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

from plotcast.plots import Text
from plotcast.store.liveness import Presence
from plotcast.store.output import Line, Printed, unpacked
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


class _Source(NamedTuple):
    presence: Presence
    worker: str
    since: float = -math.inf
    until: float = math.inf


def printing_workers(registry: Runs, run_id: str) -> list[str]:
    """Returns the names under which a run may have output: its workers', and its helpers'."""
    return sorted({source.worker for source in _sources(registry, run_id)}, key=natural_order)


def output_of(
    catalog: TraceCatalog, run_id: str, worker: str | None = None, registry: Runs | None = None
) -> list[OutputLine]:
    """Returns one worker's lines, or those of all in order of time. Raises KeyError.

    If the catalog holds only some runs of a `registry`, that says whose lines are whose.
    """
    registry = registry or catalog.runs
    sources = [s for s in _sources(registry, run_id) if worker in (None, s.worker)]
    if not sources and worker is not None:
        known = notices.listed(printing_workers(registry, run_id), 8)
        raise KeyError(f"run {registry.label(run_id)} has no worker {worker!r}; it has {known}")
    logs: dict[str, list[tuple[_Source, Printed]]] = {}
    for source in sources:
        for printed in _stretches(catalog, source.presence):
            logs.setdefault(printed.log, []).append((source, printed))
    return list(heapq.merge(*map(_lines_of_log, logs.values()), key=lambda line: line.time))


def output_revision(catalog: TraceCatalog, run_id: str) -> object:
    """Returns a value that changes whenever the run's output may have, and is cheap to get."""
    sources = _sources(catalog.runs, run_id)
    return [
        (
            source[1:],
            catalog.output_count(source.presence.identity.id),
            about.printed,
            about.printed_last,
        )
        for source in sources
        for about in [source.presence.about]
    ]


def _sources(registry: Runs, run_id: str) -> list[_Source]:
    publishers = (p for p in registry.members(run_id) if not p.identity.stands_in)
    found = [
        _Source(p, registry.worker_of(p.identity.id)[1])
        for p in publishers
        if not p.identity.parent
    ]
    for stand_in, visit in registry.visitors(run_id):
        is_home = registry.worker_of(stand_in.identity.id)[0] == run_id and visit.kind != "helper"
        name = registry.worker_of(stand_in.identity.id)[1] if is_home else visit.worker
        found.append(_Source(stand_in, name, visit.since, visit.until))
    return found


def _stretches(catalog: TraceCatalog, presence: Presence) -> Iterator[Printed]:
    values = [
        plot.utf8.tobytes()
        for plot in catalog.output(presence.identity.id)
        if isinstance(plot, Text)
    ]
    for packed in filter(None, (*values, presence.about.printed, presence.about.printed_last)):
        if printed := unpacked(packed):
            yield printed


def _lines_of_log(stretches: list[tuple[_Source, Printed]]) -> list[OutputLine]:
    """A Publisher, a stand-in and a journal may each have had a line. It counts once."""
    lines: dict[int, OutputLine] = {}

    def add(source: _Source, printed: Printed, line: Line, **marks: bool) -> None:
        if source.since < line.time <= source.until:
            # Only what other programs wrote can hold control characters.
            text = "\t".join(map(notices.printable, line.text.split("\t")))
            key = (printed.log, line.position)
            lines.setdefault(
                line.position, OutputLine(key, line.time, source.worker, text, **marks)
            )

    stretches.sort(key=lambda pair: pair[1].start)
    for source, printed in stretches:
        for line in printed.lines:
            add(source, printed, line)
    reached = -1
    for source, printed in stretches:
        start = max(reached, printed.origin)
        if printed.start > start and (following := printed.lines or printed.open_lines):
            note = Line(start + 1, following[0].time, _left_out(printed.start - start, printed))
            add(source, printed, note, is_note=True)
        reached = max(reached, printed.end)
    # An open line is outdated if its own reader, or one that began before it, has read on.
    ends = {printed.origin: printed.end for _, printed in sorted(stretches, key=lambda p: p[1].end)}
    for source, printed in (pair for pair in stretches if pair[1].end == ends[pair[1].origin]):
        if not any(origin < printed.end < end for origin, end in ends.items()):
            for line in printed.open_lines:
                add(source, printed, line, is_open=not source.presence.ended)
    return [lines[position] for position in sorted(lines)]


def _left_out(log_bytes: int, following: Printed) -> str:
    """The log also has a header for each write. The lines that follow show their share of it."""
    text = sum(len(line.text.encode()) + 1 for line in following.lines)
    size = log_bytes * min(1.0, text / max(1, following.end - following.start) or 1.0)
    amount = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{max(1.0, size / 1e3):,.0f} kB"
    return f"[about {amount} of output are left out here]"
