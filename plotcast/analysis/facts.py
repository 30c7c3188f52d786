"""What the processes of a run, taken together, say about it."""

from typing import Any

import msgspec

from plotcast.store.attributes import short_place
from plotcast.store.liveness import OUTCOMES, Presence
from plotcast.store.runs import Runs

_LONGEST_CAUSE = 120


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """Why a run went wrong. `file` and `line` are the innermost frame in the user's own code."""

    kind: str
    run: str
    worker: str
    step: int | None = None
    file: str | None = None
    line: int | None = None
    text: str
    stack: tuple[str, ...] = ()


def outcome_of(runs: Runs, run: str) -> str:
    outcomes = (each.outcome for each in _deciding(runs, run))
    return min(outcomes, key=OUTCOMES.index, default="unknown")


def error_of(runs: Runs, run: str, last_steps: dict[str, int]) -> Finding | None:
    """The worker that went wrong first. `last_steps` are by worker."""
    wrong = [each for each in _deciding(runs, run) if each.outcome in ("failed", "killed")]
    # A launcher kills the others soon after an exception, and they were last heard before it.
    first = min(wrong, key=lambda p: (p.about.ending is None, p.last_heard), default=None)
    if first is None:
        return None
    worker, ending = runs.worker_of(first.identity.id)[1], first.about.ending
    place: dict[str, Any] = {
        "run": runs.label(run),
        "worker": worker,
        "step": last_steps.get(worker),
    }
    if ending is None:
        return Finding(kind="killed", text="it ended without closing its Publisher", **place)
    where: dict[str, Any] = {"file": ending.file, "line": ending.line, "stack": ending.stack}
    return Finding(kind="exception", text=ending.text, **place, **where)


def mishap_of(runs: Runs, run: str) -> str | None:
    """What went wrong with it, in a line. Other workers may still be running."""
    if error := error_of(runs, run, {}):
        if error.kind == "killed":
            return f"worker {error.worker} was killed, or ended without closing its Publisher"
        place = f" at {short_place(error.file, error.line)}" if error.file else ""
        said = error.text.partition("\n")[0][:_LONGEST_CAUSE]
        return f"worker {error.worker} failed{place} with {said}"
    return "it was interrupted" if outcome_of(runs, run) == "interrupted" else None


def tags_of(runs: Runs, run: str) -> list[str]:
    logged = {tag: True for each in runs.members(run) for tag in each.about.tags}
    return [tag for tag, is_set in (logged | runs.edit(run).tags).items() if is_set]


def results_of(runs: Runs, run: str) -> dict[str, Any]:
    """What `set_summary` gave. Numbers from several workers give their mean."""
    by_name: dict[str, dict[str, Any]] = {}
    for each in runs.by_priority(run):
        for name, value in each.about.summary.items():
            by_name.setdefault(name, {})[runs.worker_of(each.identity.id)[1]] = value
    results = {}
    for name, by_worker in by_name.items():
        values = list(by_worker.values())
        has_mean = len(set(values)) > 1 if all(map(is_number, values)) else False
        results[name] = sum(values) / len(values) if has_mean else values[-1]
    return results


def provenance_of(runs: Runs, run: str) -> dict[str, Any]:
    """That of its lowest rank's newest process, with all hosts, and git's answer from any."""
    members, provenance = runs.by_priority(run), dict[str, Any]()
    for each in members:
        known = each.about.provenance.items()
        provenance |= {key: value for key, value in known if value or key not in provenance}
    hosts = sorted({each.identity.host for each in members if each.identity.pid})
    return provenance | {"hosts": hosts}


def workers_of(runs: Runs, run: str) -> list[str]:
    workers = dict.fromkeys(runs.worker_of(each.identity.id) for each in runs.by_priority(run))
    return [worker for _, worker in reversed(workers)]


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_left_behind(runs: Runs, presence: Presence) -> bool:
    """Its job has been started again since it ended, perhaps with fewer workers."""
    identity = presence.identity
    run, worker = runs.worker_of(identity.id)
    if runs.processes_of((run, worker))[-1] != identity.id:
        return True
    first = runs.processes_of((run, "0")) if (run, "0") in runs.arrivals else []
    if len(first) < 2 or not presence.ended:
        return False
    again = runs.presences[first[-1]].identity
    return again.started > presence.last_heard and again.launch != identity.launch


def _deciding(runs: Runs, run: str) -> list[Presence]:
    current = (each for each in runs.members(run) if not is_left_behind(runs, each))
    return [each for each in current if not (each.state == "dead" and each.ends_unclosed)]
