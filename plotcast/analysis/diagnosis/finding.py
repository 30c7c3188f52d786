"""A Finding, and the phrases that findings of several kinds share."""

import itertools
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from plotcast.store.activity import Place
from plotcast.store.code import Code
from plotcast.store.identity import short_id
from plotcast.support.notices import printable

_STOPPING_KINDS = ("hang", "exception", "killed")
_DOCUMENTED = (
    "kind",
    "run",
    "run_id",
    "worker",
    "workers",
    "step",
    "file",
    "line",
    "source",
    "text",
    "stack",
)
_COLLECTIVE = re.compile(r"backward|barrier|(all_?(reduce|gather)|reduce_scatter|broadcast)\w*")
_MOST_RANGES, _MOST_GROUPS, _LONGEST_SOURCE = 6, 5, 160


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """Something that went wrong in a run, with the workers that caused it and where they were."""

    kind: str
    headline: str
    """What happened, as in "hung for 3 min at step 1,204"."""
    details: Sequence[str]
    """A line that names the cause, and then any lines about the other workers."""
    causes: Mapping[str, Place]
    """The workers that are the cause, each with its place. It is empty if that cannot be told."""
    waiting: Mapping[str, Place] = {}
    """The workers that stand still because of it, each with the place where it waits."""
    place: Place
    """The line that is most worth a look, which is usually that of the first cause."""
    step: int | None = None
    topic: Hashable = None
    """Tells this finding from others of its kind in its run, even while its text changes."""
    may_pass: bool = False
    """Whether the job may yet recover, so that `--fail-fast` does not stop it."""
    is_early: bool = False
    """Whether it is shown ahead of the usual limit, and so is not yet worth a notification."""
    run: str = ""
    """The label of its run."""
    run_id: str = ""
    source: str | None = None
    """The line of source at its place, as the job had imported it."""

    def __hash__(self) -> int:
        return hash(self.identity)

    def in_run(self, run_id: str, label: str) -> "Finding":
        """Returns the finding as readers get it: with its run and step, and safe to print."""
        at_step = "" if self.step is None else f" at step {self.step:,}"
        return msgspec.structs.replace(
            self,
            run=label,
            run_id=run_id,
            headline=printable(self.headline + at_step),
            details=tuple(map(printable, self.details)),
        )

    def with_source(self, code: Code) -> "Finding":
        """Returns the finding with its line of source, which also follows the first detail."""
        if not (line := code.line(self.file, self.line)):
            return self
        source = printable(line[:_LONGEST_SOURCE] + " …" * (len(line) > _LONGEST_SOURCE))
        quoted = f"  {self.line} | {source}"
        details = (*self.details[:1], quoted, *self.details[1:])
        return msgspec.structs.replace(self, source=source, details=details)

    @property
    def identity(self) -> Hashable:
        """A key that stays the same as a hang goes on, and as more workers join in."""
        return self.run_id, self.kind, self.topic

    @property
    def stops_run(self) -> bool:
        return self.kind in _STOPPING_KINDS

    @property
    def workers(self) -> tuple[str, ...]:
        """The names of the workers that are the cause."""
        return tuple(self.causes)

    @property
    def worker(self) -> str | None:
        """The first of `workers`, or None if the cause cannot be told."""
        return next(iter(self.causes), None)

    @property
    def file(self) -> str | None:
        """The file of the innermost frame in the user's own code."""
        return self.place.file

    @property
    def line(self) -> int | None:
        return self.place.line

    @property
    def stack(self) -> tuple[str, ...]:
        return self.place.stack

    @property
    def text(self) -> str:
        """The headline and the details, each on a line of its own."""
        return "\n".join([self.headline, *self.details])

    @property
    def brief(self) -> str:
        """The headline and the cause, on one line."""
        return f"{self.headline}: {self.details[0]}"

    @property
    def title(self) -> str:
        """The headline, after the run's label and the start of its id."""
        return f"{printable(self.run)} {printable(short_id(self.run_id))}: {self.headline}"

    @property
    def report(self) -> str:
        """The title with the details indented below it, as `plotcast why` prints them."""
        return "\n  ".join([self.title, *self.details])

    def to_json(self) -> dict[str, Any]:
        """Returns the documented attributes, as every JSON output has them."""
        return {name: getattr(self, name) for name in _DOCUMENTED}


def named(workers: Iterable[str]) -> str:
    """Returns text such as "worker 2", or "workers 0, 1 and 3 to 255"."""
    names, ranges = list(workers), list[tuple[str, int]]()

    def range_key(numbered: tuple[int, str]) -> object:
        # Consecutive ranks all differ from their positions in the list by the same amount.
        position, name = numbered
        is_rank = name.isascii() and name.isdecimal() and len(name) < 10
        return int(name) - position if is_rank else numbered

    for _, consecutive in itertools.groupby(enumerate(names), range_key):
        row = [name[:60] for _, name in consecutive]
        if len(row) > 2:
            ranges.append((f"{row[0]} to {row[-1]}", len(row)))
        else:
            ranges += [(name, 1) for name in row]
    parts = [text for text, _ in ranges[:_MOST_RANGES]]
    if more := sum(count for _, count in ranges[_MOST_RANGES:]):
        parts.append(f"{more:,} more")
    if len(names) == 1:
        return f"worker {parts[0]}"
    return "workers " + " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def sentences(phrases: Mapping[str, str]) -> list[str]:
    """Turns a phrase for each worker into lines, where workers with the same phrase share one.

    A phrase starts with its verb, in the singular and the plural if they differ, as in
    "is|are stuck". A worker whose phrase is empty is left out.
    """
    workers_by_phrase: dict[str, list[str]] = {}
    for worker, phrase in phrases.items():
        if phrase:
            workers_by_phrase.setdefault(phrase, []).append(worker)
    groups, lines = list(workers_by_phrase.items()), []
    for phrase, workers in groups[:_MOST_GROUPS]:
        verbs, _, rest = phrase.partition(" ")
        verb = verbs.split("|")[-1 if len(workers) > 1 else 0]
        lines.append(f"{named(workers)} {verb} {rest}".rstrip())
    if more := sum(len(workers) for _, workers in groups[_MOST_GROUPS:]):
        lines.append(f"and {more:,} more, in {len(groups) - _MOST_GROUPS:,} other ways")
    return lines


def within(place: Place, *, with_call: bool = False) -> str:
    """Returns text such as " in load_batch, data.py:88", or none if the place is not known."""
    call = f" ({place.call})" if with_call and place.call else ""
    return f" in {place}{call}" if place.file else ""


def collective_in(place: Place) -> str | None:
    """Returns the call of torch.distributed that the place is in, if it is in one."""
    frames = (frame.partition(", ") for frame in place.stack)
    names = (name for name, _, file in frames if "distributed_c10d.py:" in file)
    return next(filter(_COLLECTIVE.fullmatch, names), None)


def waiting_in(place: Place) -> str:
    """Is like `within`, but names the collective, which says more than the function calling it."""
    functions = (frame.partition(",")[0] for frame in place.stack)
    call = next(filter(_COLLECTIVE.fullmatch, functions), place.call.rpartition(".")[2])
    is_telling = call and not call.startswith("_")
    return within(msgspec.structs.replace(place, function=call) if is_telling else place)
