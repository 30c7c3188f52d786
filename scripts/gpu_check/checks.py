"""The assumptions. Each check runs some probes, and yields what became of those that they show."""

import functools
import importlib.util
import math
import signal
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gpu_check.bench import Bench

_ENTRY_KEYS = (
    *("process_group", "collective_seq_id", "profiling_name", "input_sizes", "retired", "is_p2p"),
    "frames",
)
_WATCHDOG_SAYS = "Watchdog caught collective operation timeout"
_MOST_DUMP_SECONDS = 0.001
_MOST_SLOWDOWN = 1.05


class Outcome(NamedTuple):
    assumption: str
    held: bool | None
    """None if this machine cannot show it."""
    seen: str

    def __str__(self) -> str:
        word = {True: "held", False: "FAILED", None: "skipped"}[self.held]
        return f"{word:7} {self.assumption}: {self.seen}"


def _pending(bench: Bench) -> Iterator[Outcome]:
    probed = bench.probe("pending", ranks=bench.pending_ranks)
    facts = probed.facts if "places" in probed.facts else probed.succeeded().facts
    waited, error = facts["read_seconds"], facts.get("thread_error", "no error")
    yield Outcome(
        "a group's sequence number counts the collectives that are enqueued",
        facts["counted"] == 5,
        f"it rose by {facts['counted']} for 5",
    )
    yield Outcome(
        "work.wait() does not block the host",
        facts["enqueue_seconds"] < 0.5,
        f"five took {facts['enqueue_seconds'] * 1000:.1f} ms behind a kernel of 4 s",
    )
    yield Outcome(".item() blocks until the collectives end", waited > 1.5, f"for {waited:.1f} s")
    yield Outcome(
        ".item() releases the GIL, and adds no Python frame",
        facts["places"].count("pending") >= 20,
        f"another thread saw the caller's frame on top {facts['places'].count('pending')} times",
    )
    yield Outcome(
        "the thread spins in .item()",
        facts["read_cpu"] > waited / 10,  # One that sleeps takes nothing, even on a busy machine.
        f"it took {facts['read_cpu'] / waited:.0%} of a core",
    )
    yield Outcome(
        "another thread can dump pg_status meanwhile, in under 1 ms",
        facts["dumps"] >= 20 and facts["dump_seconds"] < _MOST_DUMP_SECONDS,
        f"{facts['dumps']} dumps, with a median of {facts['dump_seconds'] * 1e6:.0f} µs; {error}",
    )
    enqueued, completed = _counters(facts.get("status"))
    yield Outcome(
        "pg_status has last_enqueued_collective above last_completed_collective meanwhile",
        enqueued == facts["number"] and enqueued > completed,
        f"{enqueued} and {completed}, at sequence number {facts['number']}",
    )
    enqueued, completed = _counters(facts.get("idle_status"))
    yield Outcome(
        "last_completed_collective then catches up",
        # Gloo's collectives can end out of order, which leaves its number behind.
        enqueued == completed == facts["number"] if bench.gpus else None,
        f"{enqueued} and {completed}",
    )
    last = (facts.get("entries") or [{}])[-1]
    missing = [key for key in _ENTRY_KEYS if key not in last]
    yield Outcome(
        f"an entry has {', '.join(_ENTRY_KEYS)}",
        not missing,
        f"it lacks {missing}; {error}"
        if missing
        else f"group {last['process_group']}; the dump took {facts['entries_seconds']:.2f} s",
    )
    callers = [frame["name"] for frame in last.get("frames", [])]
    told = [last.get(key) for key in ("collective_seq_id", "profiling_name", "input_sizes")]
    yield Outcome(
        "an entry tells the collective's number, name, sizes and caller",
        (told[0], str(told[1]).split(":")[-1], told[2]) == (facts["number"], "all_reduce", [[3, 5]])
        and last.get("is_p2p") is False
        and "pending" in callers,
        f"{told}, called from {callers[:5]}",
    )
    retired = [last.get("retired"), (facts.get("idle_entries") or [{}])[-1].get("retired")]
    yield Outcome(
        "an entry is retired only once its collective has ended",
        retired == [False, True],
        f"{retired[0]} while pending, and {retired[1]} afterwards",
    )


def _counters(status: dict[str, dict[str, Any]] | None) -> tuple[int, int]:
    """Returns the numbers of the only group, or -1 for those that are not there."""
    group = next(iter((status or {}).values()), {})
    enqueued, completed = (group.get(f"last_{w}_collective", -1) for w in ("enqueued", "completed"))
    return int(enqueued), int(completed)


def _graph(bench: Bench) -> Iterator[Outcome]:
    facts = bench.probe("graph", "dumps").succeeded().facts
    yield Outcome(
        "dumps of pg_status do not break the capture of a CUDA graph",
        facts["total"] == 300 and facts["dumps"] > 20,
        f"it counted to {facts['total']:.0f} of 300, during {facts['dumps']} dumps",
    )


def _watched_graph(bench: Bench) -> Iterator[Outcome]:
    board = bench.probe("graph", "plotcast", run_options=[]).succeeded().run().load()
    logged = board.series("total").values.tolist()
    yield Outcome("plotcast does not break that capture", logged == [0, 300], f"it logged {logged}")


def _watchdog(bench: Bench) -> Iterator[Outcome]:
    probed = bench.probe("watchdog", ranks=bench.pending_ranks)
    if "python_said" not in probed.facts:
        probed.succeeded()
    # In a rehearsal a shell stands between, and the other rank may be aborted after it.
    aborted = (-signal.SIGABRT, 128 + signal.SIGABRT)
    yield Outcome(
        "the watchdog ends the process with SIGABRT",
        probed.status in aborted,
        f"the status was {probed.status}",
    )
    python_said = probed.facts["python_said"]
    yield Outcome(
        "the watchdog speaks only on descriptor 2, and raises nothing",
        _WATCHDOG_SAYS in probed.stderr and _WATCHDOG_SAYS not in probed.stdout and not python_said,
        f"{_line_with(_WATCHDOG_SAYS, probed.stderr)}; Python said {python_said[-200:]!r}",
    )


def _watched_watchdog(bench: Bench) -> Iterator[Outcome]:
    output = bench.probe("watchdog", ranks=bench.pending_ranks, run_options=[]).run().output()
    yield Outcome(
        "`plotcast run` keeps what the watchdog says",
        _WATCHDOG_SAYS in output,
        _line_with(_WATCHDOG_SAYS, output),
    )


def _assertion(bench: Bench) -> Iterator[Outcome]:
    findings = bench.probe("assertion", run_options=[]).run().findings
    text = findings[0].text if findings else "no finding"
    yield Outcome(
        "the finding quotes a device-side assertion",
        "device-side assert" in text and "Assertion `" in text,
        " | ".join(text.splitlines())[:500],
    )


def _line_with(phrase: str, text: str) -> str:
    return next((line[:200] for line in text.splitlines() if phrase in line), f"no {phrase!r}")


def _same_job(bench: Bench) -> Iterator[Outcome]:
    """The two kinds of run take turns, and the quicker of each counts, which lessens the noise."""
    probes = [bench.probe("training", run_options=options) for options in (None, [], None, [])]
    facts = [probed.succeeded().facts for probed in probes]
    probes[1].run()  # A job that was not watched would prove nothing.
    digests = [noted["digest"] for noted in facts]
    yield Outcome(
        "a watched job has the same losses and random numbers",
        len(set(digests)) == 1,
        f"digests {digests[0::2]} alone, and {digests[1::2]} watched",
    )
    alone, watched = (min(noted["step_seconds"] for noted in facts[start::2]) for start in (0, 1))
    yield Outcome(
        "a watched job has the same step time, to within 5%",
        watched < alone * _MOST_SLOWDOWN,
        f"{alone * 1000:.3f} ms alone, and {watched * 1000:.3f} ms watched",
    )


def _context(bench: Bench) -> Iterator[Outcome]:
    facts = bench.probe("context", run_options=[]).succeeded().facts
    yield Outcome(
        "the monitor and a Publisher make no CUDA context",
        facts["is_detectable"] and not facts["has_context"],
        f"a context after 5 s: {facts['has_context']}; after a kernel: {facts['is_detectable']}",
    )


def _nvml(bench: Bench) -> Iterator[Outcome]:
    if not bench.gpus:
        yield Outcome("NVML's readings follow the GPU", None, "nothing stands in for NVML")
        return
    if importlib.util.find_spec("pynvml") is None:
        yield Outcome("NVML's readings follow the GPU", False, "install nvidia-ml-py")
        return
    system = bench.probe("load").succeeded().run().load().system()
    plausible: dict[str, tuple[str, Callable[[Any], bool]]] = {
        "utilization": ("passes 80% under load", lambda values: 80 <= values.max() <= 100),
        "memory": ("shows 2 GiB being taken", lambda values: values.max() - values.min() > 2**31),
        "power": ("is in watts", lambda values: 10 < values.max() < 2000),
        "temperature": ("is in °C", lambda values: 10 < values.max() < 110),
    }
    for reading, (claim, holds) in plausible.items():
        found = {n: s.values for n, s in system.items() if n.startswith("gpu") and reading in n}
        ranges = [f"{name} from {v.min():.4g} to {v.max():.4g}" for name, v in found.items()]
        held = any(holds(values) for values in found.values())
        yield Outcome(f"NVML's {reading} {claim}", held, ", ".join(ranges) or "it is missing")


def _tensors(bench: Bench) -> Iterator[Outcome]:
    board, wrong = bench.probe("tensors").succeeded().run().load(), []
    is_right: dict[str, Callable[[Any], bool]] = {
        "scalar": lambda plot: plot.value == 7,
        "histogram": lambda plot: plot.edges[-1] == 47,
        "matrix": lambda plot: plot.data.ravel().tolist() == list(range(48)),
        "image": lambda plot: plot.data.max() > 0,
        "tensors": lambda plot: plot.data[0, 1] == 47,
    }
    for kind in ("torch.float32", "torch.float16", "torch.bfloat16"):
        names = {f"{plot} {kind}": holds for plot, holds in is_right.items()}
        wrong += [name for name, holds in names.items() if not holds(board.latest(name))]
    yield Outcome(
        "tensors on the GPU are logged as they were at the call",
        not wrong,
        f"wrong are {wrong}" if wrong else "five kinds of plot, in three types",
    )


def _scalars(bench: Bench) -> Iterator[Outcome]:
    probed = bench.probe("scalars").succeeded()
    facts, board = probed.facts, probed.run().load()
    yield Outcome(
        "a scalar call does not wait for the device",
        facts["call_seconds"] < 0.5 and facts["is_early"],
        f"four took {facts['call_seconds'] * 1000:.1f} ms behind a kernel of 2 s",
    )
    yield Outcome(
        "a dict of tensors is one transfer",
        facts["copies"] == 1,
        f"{facts['copies']} for 200 tensors of four types",
    )
    yield Outcome(
        "a copy into pinned memory is seen to arrive, with no further CUDA call",
        facts["left_when_quiet"] == 0,
        f"{facts['left_when_quiet']} rows were left in a job that went quiet",
    )
    series = board.series("value")
    found = list(zip(series.steps.tolist(), series.values.tolist(), strict=True))
    wrong = [n for n in range(200) if board.series(f"n{n}").values.tolist() != [n] * 6]
    yield Outcome(
        "values and steps are those at the time of the call",
        found == [(1, 1), (2, 2), (3, 3), (4, 4), (5, 6)] and not wrong,
        f"{found}, and {len(wrong)} wrong series of 200",
    )
    yield Outcome(
        "a tensor that is logged during a capture is rejected, and the graph runs",
        facts["rejected"] == 3 and found[-1][1] == 6 and "plain" in board.names(),
        f"{facts['rejected']} of 3 were rejected",
    )
    yield Outcome(
        "a forked child survives the pinned memory", facts["child"] == 0, f"status {facts['child']}"
    )
    values = board.series("alternating").values
    torn = (values[0::2] != 1 / 3).sum() + (values[1::2] != -1e-300 / 7).sum()
    yield Outcome(
        "the host never sees half of a value",
        len(values) == (20_000 if bench.gpus else 500) and not torn,
        f"{torn} of {len(values):,} were wrong",
    )


def _compiled(bench: Bench) -> Iterator[Outcome]:
    board = bench.probe("compiled").succeeded().run().load()
    inside, outside = (board.series(name).values.tolist() for name in ("inside", "outside"))
    yield Outcome(
        "values are right inside and after a function that is compiled to CUDA graphs",
        (inside, outside) == (list(range(0, 40, 2)), list(range(1, 40, 2))),
        f"{len(inside)} and {len(outside)} points, ending with {inside[-1:]} and {outside[-1:]}",
    )


def _stepping(bench: Bench) -> Iterator[Outcome]:
    facts = bench.probe("stepping").succeeded().facts
    for ours, item, what in (("tensor", "item", "a tensor"), ("dict", "items", "100 tensors")):
        times = (facts[way] * 1000 for way in (ours, item, "nothing"))
        yield Outcome(
            f"a step that logs {what} is shorter than one that calls .item()",
            # The simulated stream runs Python for each tensor, which takes longer than the step.
            facts[ours] < facts[item] if bench.gpus or ours == "tensor" else None,
            "{:.2f} ms, against {:.2f} ms, and {:.2f} ms with no logging".format(*times),
        )


def _scaled(bench: Bench) -> Iterator[Outcome]:
    board = bench.probe("scaled").succeeded().run().load()
    plain, fused = (board.series(f"{name}/gradient_norm") for name in ("plain", "fused"))
    is_close = functools.partial(math.isclose, rel_tol=0.05)
    yield Outcome(
        "a fused optimizer under a GradScaler is watched as a plain one is",
        plain.steps.tolist() == fused.steps.tolist() == list(range(10))
        and all(map(is_close, plain.values, fused.values)),
        f"{len(plain)} and {len(fused)} norms, from {plain.values[:1]} and {fused.values[:1]}",
    )


def _fault(kind: str, bench: Bench) -> Iterator[Outcome]:
    expected = [] if kind == "healthy" else [(kind, ("1",))]
    claim = f"the finding is {kind!r}, on rank 1" if expected else "a healthy job has no finding"
    if bench.gpus == 1 and not bench.shares_gpu:
        yield Outcome(f"with two ranks, {claim}", None, "it takes two GPUs, or --share-gpu")
        return
    options = ["--check", "healthy", "--fail-fast", "--hang-after", "8"]
    probed = bench.probe("fault", kind, ranks=2, run_options=options)
    found = [(finding.kind, finding.workers) for finding in probed.run().findings]
    yield Outcome(
        f"with two ranks, {claim}",
        found == expected and bool(probed.status) == bool(expected),
        f"{found}, and status {probed.status}",
    )


# Those that need only PyTorch come first.
CHECKS: dict[str, Callable[[Bench], Iterator[Outcome]]] = {
    "pending": _pending,
    "graph": _graph,
    "watchdog": _watchdog,
    "watched-graph": _watched_graph,
    "watched-watchdog": _watched_watchdog,
    "assertion": _assertion,
    "context": _context,
    "nvml": _nvml,
    "tensors": _tensors,
    "scalars": _scalars,
    "compiled": _compiled,
    "stepping": _stepping,
    "scaled": _scaled,
    "same-job": _same_job,
    **{
        f"ranks-{kind}": functools.partial(_fault, kind)
        for kind in ("healthy", "exception", "killed", "hang")
    },
}


def outcomes_of(name: str, bench: Bench) -> Iterator[Outcome]:
    """Runs a check. If it breaks off, that is a failure, and no reason to leave out the others."""
    try:
        yield from CHECKS[name](bench)
    except Exception as error:  # noqa: BLE001
        yield Outcome(f"the check {name!r} runs", False, f"{type(error).__name__}: {error}")
