"""Compares the ranks' collectives: who is ahead, who is behind, and where their calls differ.

All ranks of a process group must make the same calls in the same order, so each call has a number.
A rank that has started more of them than another waits for that one, wherever its stack is.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from plotcast.store.activity import Collective, ProcessGroup

_WITH_EQUAL_SIZES = ("all_reduce", "broadcast")  # In other calls, the ranks' inputs may differ.

Groups = Mapping[str, Sequence[ProcessGroup]]
"""The process groups of each worker."""


class Standings(NamedTuple):
    ahead: set[str]
    behind: set[str]
    """The workers that have started fewer collectives than another, in some group."""


class Mismatch(NamedTuple):
    number: int
    group: ProcessGroup
    calls: dict[str, Collective]
    odd: list[str]
    """The workers that differ from a majority. It is empty if there is no majority."""


def standings(groups: Groups) -> Standings:
    found = Standings(set(), set())
    for members in _by_group(groups):
        numbers = _numbers(members)
        lowest, highest = min(numbers.values()), max(numbers.values())
        found.ahead.update(worker for worker, number in numbers.items() if number > lowest)
        found.behind.update(worker for worker, number in numbers.items() if number < highest)
    return found


def first_mismatch(groups: Groups) -> Mismatch | None:
    """Returns the first collective that is not complete, and is not the same call in all ranks."""
    for members in _by_group(groups):
        by_number: dict[tuple[int, str], dict[str, Collective]] = {}
        for worker, group in members.items():
            for call in (call for call in group.calls if not call.is_p2p):
                by_number.setdefault((call.number, call.backend), {}).setdefault(worker, call)
        for (number, _), calls in sorted(by_number.items()):
            sorts = Counter(map(sort_of, calls.values()))
            if len(sorts) > 1 and any(call.is_pending for call in calls.values()):
                group, (usual, count) = next(iter(members.values())), sorts.most_common(1)[0]
                odd = [worker for worker, call in calls.items() if sort_of(call) != usual]
                return Mismatch(number, group, calls, odd if count > group.size / 2 else [])
    return None


def sort_of(call: Collective) -> tuple[str, str]:
    """Returns what must be the same in all ranks."""
    return call.operation, call.sizes if call.operation in _WITH_EQUAL_SIZES else ""


def _by_group(groups: Groups) -> Iterator[dict[str, ProcessGroup]]:
    found: dict[tuple[str, int], dict[str, ProcessGroup]] = {}
    for worker, own in groups.items():
        for group in own:
            found.setdefault((group.name, group.first), {})[worker] = group
    return (members for members in found.values() if len(members) > 1)


def _numbers(members: Mapping[str, ProcessGroup]) -> dict[str, int]:
    """Returns how many collectives each worker has started.

    The numbers of the recorded calls are preferred, since gloo's own count includes sends.
    """
    last = {
        worker: max(calls, key=lambda call: call.number)
        for worker, group in members.items()
        if (calls := [call for call in group.calls if not call.is_p2p])
    }
    if len(last) == len(members) and len({call.backend for call in last.values()}) == 1:
        return {worker: call.number for worker, call in last.items()}
    return {worker: group.number for worker, group in members.items()}
