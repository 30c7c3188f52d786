"""A Finding, and the words that several kinds share."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence

import msgspec

from plotcast.analysis.diagnosis.workers import Worker
from plotcast.store.activity import Place
from plotcast.support.notices import printable

STOPS = ("hang", "exception", "killed")
_COLLECTIVE = re.compile(r"backward|barrier|(all_?(reduce|gather)|reduce_scatter|broadcast)\w*")
_MOST_RANGES, _MOST_GROUPS = 6, 5


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """`file` and `line` are the innermost frame in the user's own code."""

    kind: str
    run: str
    """Its label."""
    run_id: str
    worker: str | None
    """The first of `workers`, or None if the cause cannot be told."""
    workers: tuple[str, ...]
    step: int | None
    file: str | None
    line: int | None
    text: str
    """A line that says what happened, one that names the cause, and any for the other workers."""
    stack: tuple[str, ...]

    @property
    def brief(self) -> str:
        return ": ".join(self.text.split("\n")[:2])

    @property
    def report(self) -> str:
        """With its run, and with indented lines."""
        return f"{printable(self.run)} {printable(self.run_id[:6])}: " + self.text.replace(
            "\n", "\n  "
        )


class Draft(msgspec.Struct, frozen=True):
    """A Finding without its run."""

    kind: str
    headline: str
    workers: Sequence[str]
    step: int | None
    place: Place
    details: Sequence[str]

    def of(self, run: str, label: str) -> Finding:
        headline = self.headline + ("" if self.step is None else f" at step {self.step:,}")
        return Finding(
            kind=self.kind,
            run=label,
            run_id=run,
            worker=next(iter(self.workers), None),
            workers=tuple(self.workers),
            step=self.step,
            file=self.place.file,
            line=self.place.line,
            text="\n".join(map(printable, [headline, *self.details])),
            stack=self.place.stack,
        )


def named(workers: Iterable[str]) -> str:
    """Such as "worker 2", or "workers 0, 1 and 3 to 255"."""
    names, ranges = list(workers), list[tuple[str, int]]()

    def offset(pair: tuple[int, str]) -> object:
        is_rank = pair[1].isascii() and pair[1].isdecimal() and len(pair[1]) < 10
        return int(pair[1]) - pair[0] if is_rank else pair

    for _, pairs in itertools.groupby(enumerate(names), offset):
        row = [name[:60] for _, name in pairs]
        is_range = len(row) > 2
        ranges += [(f"{row[0]} to {row[-1]}", len(row))] if is_range else [(n, 1) for n in row]
    parts = [text for text, _ in ranges[:_MOST_RANGES]]
    if more := sum(count for _, count in ranges[_MOST_RANGES:]):
        parts.append(f"{more:,} more")
    if len(names) == 1:
        return f"worker {parts[0]}"
    return "workers " + " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def grouped(workers: Iterable[Worker], say: Callable[[Worker], str]) -> list[str]:
    """A line for all workers of which the same is said. It starts with a verb as "is|are"."""
    groups: dict[str, list[str]] = {}
    for worker in workers:
        groups.setdefault(say(worker), []).append(worker.name)
    lines = []
    for said, names in list(groups.items())[:_MOST_GROUPS]:
        verb, _, rest = said.partition(" ")
        lines.append(f"{named(names)} {verb.split('|')[-(len(names) > 1)]} {rest}".rstrip())
    if more := sum(map(len, list(groups.values())[_MOST_GROUPS:])):
        lines.append(f"and {more:,} more, in {len(groups) - _MOST_GROUPS:,} other ways")
    return lines


def within(place: Place, *, with_call: bool = False) -> str:
    call = f" ({place.call})" if with_call and place.call else ""
    return f" in {place}{call}" if place.file else ""


def waiting_in(place: Place) -> str:
    """By the name of the collective, which says more than that of its caller."""
    functions = (frame.partition(",")[0] for frame in place.stack)
    call = next(filter(_COLLECTIVE.fullmatch, functions), place.call.rpartition(".")[2])
    is_telling = call and not call.startswith("_")
    return within(msgspec.structs.replace(place, function=call) if is_telling else place)


def lasting(seconds: float) -> str:
    if seconds < 120:
        return f"{max(1, int(seconds))} s"
    minutes = int(min(seconds, 1e9) / 60)
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60:,} h {minutes % 60} min"
