"""What the processes of a run, taken together, say about it."""

from typing import Any

from plotcast.analysis.diagnosis.finder import findings_of, first_cause
from plotcast.analysis.diagnosis.logged import Logged
from plotcast.analysis.diagnosis.workers import current_workers, deciding, was_interrupted
from plotcast.store.liveness import OUTCOMES
from plotcast.store.runs import Runs

_LONGEST_CAUSE = 200


def outcome_of(runs: Runs, run: str) -> str:
    outcomes = {each.outcome for each in deciding(runs, run)}
    if "interrupted" in outcomes and was_interrupted(current_workers(runs, run)):
        outcomes -= {"failed", "killed"}
    return min(outcomes, key=OUTCOMES.index, default="unknown")


def has_casualty(runs: Runs, run: str) -> bool:
    """A worker failed or was killed. Others may still be running."""
    workers = current_workers(runs, run)
    return any(w.outcome in ("failed", "killed") for w in workers) and not was_interrupted(workers)


def is_unsampled(runs: Runs, run: str) -> bool:
    """It has a live rank of whose stack nothing is known."""
    living = (each for each in runs.members(run) if not (each.ended or each.identity.parent))
    return any(each.about.activity is None for each in living)


def mishap_of(runs: Runs, run: str) -> str | None:
    """What stopped it, in a line."""
    if cause := first_cause(findings_of(runs, run, Logged())):
        said = cause.brief if cause.kind == "hang" else cause.text.split("\n")[1]
        return said[:_LONGEST_CAUSE]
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
