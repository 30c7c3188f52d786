"""Reads how many collectives this rank has started, and which of them are not complete.

Under NCCL a rank does not wait inside a collective, but later, wherever it first needs a result. So
its stack says little, and the numbers say who is behind.

PyTorch has no public way to ask. Each of these private ones may be missing, and is then left out:

    what                               since   costs   is read
    ---------------------------------  ------  ------  --------------------------------------
    the flight recorder's status       2.5     7 µs    at every sample
    each group's sequence number       2.0     2 µs    once the status has stopped changing
    the flight recorder's entries      2.4     30 ms   once, when the job has long stood still

Gloo has had a flight recorder only since 2.8, and NCCL's was off by default in early releases.
`scripts/gpu-check` tries all this on a real GPU.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from plotcast.support.stacks import place_in

_DUMPS = ("_dump_nccl_trace", "_dump_fr_trace")
_MOST_GROUPS, _MOST_CALLS = 32, 6


class Status(NamedTuple):
    started: int
    """The sum over all groups, which changes whenever the rank starts a collective."""
    is_pending: bool | None
    """Whether some collective is not complete, or None if that cannot be told."""


def status() -> Status | None:
    """Returns None if the flight recorder is missing or off, or has seen no collective yet."""
    numbers = [pair for _, dump in _dumps() for pair in _numbers(dump)]
    if not numbers:
        return None
    return Status(sum(started for started, _ in numbers), any(a > b for a, b in numbers))


def groups() -> list[dict[str, Any]]:
    """Returns the fields of a ProcessGroup for each group of several ranks, without its calls."""
    found = []
    with contextlib.suppress(Exception):
        world = sys.modules["torch.distributed.distributed_c10d"]._world
        for group, name in list(world.pg_names.items())[:_MOST_GROUPS]:
            with contextlib.suppress(Exception):  # Some backends keep no count.
                if len(ranks := world.pg_group_ranks[group]) > 1:
                    first = int(min(ranks))  # A job may have given them as numpy's integers.
                    number = group._get_sequence_number_for_group()
                    found.append(
                        {"name": name, "first": first, "size": len(ranks), "number": number}
                    )
    return found


def calls() -> dict[str, list[dict[str, Any]]]:
    """Returns the fields of some Collectives, by the name of their group.

    They are the first ones that are not complete and the last one of all, since the ranks parted at
    the former, and the latter says how far this one has come.
    """
    entries: dict[str, list[Any]] = {}
    for name, dump in _dumps():
        # NCCL's dump queries CUDA events, which would break the capture of a graph. During one,
        # nothing is pending.
        if "nccl" in name and not any(started > done for started, done in _numbers(dump)):
            continue
        recorded: dict[str, list[Any]] = {}
        with contextlib.suppress(Exception), _without_inductor():
            for entry in _loaded(dump(True, True, False))["entries"]:
                recorded.setdefault(entry["process_group"][0], []).append(entry)
        # A group with two backends counts apart in each. The one that is in use matters.
        entries = recorded | entries
    found = {}
    for group, own in entries.items():
        with contextlib.suppress(Exception):
            pending = [entry for entry in own if _is_pending(entry)][: _MOST_CALLS - 1]
            last = [entry for entry in own if not entry.get("is_p2p")][-1:]
            chosen = pending + [entry for entry in last if all(entry is not p for p in pending)]
            found[group] = list(map(_collective, chosen))
    return found


@contextlib.contextmanager
def _without_inductor() -> Iterator[None]:
    """Keeps a dump of stacks from importing torch's compiler, which takes seconds.

    The dump asks for `torch._inductor`, to explain compiled frames, and torch imports that on
    demand. If the job has not imported it, there are no such frames.
    """
    attributes = vars(sys.modules["torch"])
    attributes.setdefault("_inductor", None)
    try:
        yield
    finally:
        if attributes["_inductor"] is None:
            del attributes["_inductor"]


def _dumps() -> Iterator[tuple[str, Callable[..., bytes]]]:
    module = sys.modules.get("torch._C._distributed_c10d")
    for name in _DUMPS:
        if dump := getattr(module, name, None):
            yield name, dump


def _numbers(dump: Callable[..., bytes]) -> list[tuple[int, int]]:
    """Returns the numbers of the last collective that each group has started and has completed."""
    with contextlib.suppress(Exception):
        return [
            (int(group["last_enqueued_collective"]), int(group["last_completed_collective"]))
            for group in _loaded(dump(False, False, True))["pg_status"].values()
        ]
    return []


def _loaded(dumped: bytes) -> Any:
    return sys.modules["pickle"].loads(dumped)  # torch has imported it, and made the bytes.


def _is_pending(entry: Any) -> bool:
    return not entry["retired"] and entry["state"] != "completed"


def _collective(entry: Any) -> dict[str, Any]:
    backend, _, operation = entry["profiling_name"].rpartition(":")
    frames = [(frame["name"], frame["filename"], frame["line"]) for frame in entry["frames"][::-1]]
    return {
        "number": entry["collective_seq_id"],
        "backend": backend,
        "operation": "barrier" if operation.endswith("barrier") else operation,
        "sizes": str(entry["input_sizes"])[:200],
        "place": place_in(frames) | {"stack": ()},
        "is_pending": _is_pending(entry),
        "is_p2p": bool(entry.get("is_p2p")),
    }
