"""Finds the code of a run among what its processes have said."""

import functools

from plotcast.recordings.shared_code import FOLDER, resolved
from plotcast.store.code import PACKS, Code, joined, unpacked
from plotcast.store.runs import Runs


class CodeError(Exception):
    """Says why a run has no code, in words that follow the run's name."""


def find_code(registry: Runs, run_id: str, launch: str | None = None) -> Code:
    """Returns the code that the run's lowest rank had. Raises CodeError.

    The files may have been edited before a resume, so one launch counts, by default the newest.
    """
    processes = registry.by_priority(run_id)[::-1]
    launch = launch or max(processes, key=lambda process: process.identity.started).identity.launch
    visitors = [stand_in for stand_in, visit in registry.visitors(run_id) if visit.kind != "helper"]
    for process in (*sorted(processes, key=lambda p: p.identity.stands_in), *visitors):
        about = process.about
        if process.identity.launch == launch and about.code.get(PACKS[0]):
            return _read(tuple(filter(None, about.code.values())), about.directory)
    raise CodeError("kept no code")


def code_of(registry: Runs, run_id: str) -> Code:
    """Is like `find_code`, but returns an empty Code if there is none."""
    try:
        return find_code(registry, run_id)
    except CodeError:
        return Code()


@functools.lru_cache(maxsize=16)  # A viewer asks for each finding, again and again.
def _read(values: tuple[bytes, ...], directory: str | None) -> Code:
    packs = [resolved(value, directory) for value in values]
    if None in packs:
        raise CodeError(f"has its code in the folder {FOLDER}; copy that along with the recording")
    parts = [part for pack in packs if pack and (part := unpacked(pack))]
    if len(parts) < len(packs):
        raise CodeError("has code that is damaged")
    return joined(parts)
