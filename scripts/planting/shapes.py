"""The faults and the harmless oddities that are planted in the jobs.

A shape's code goes where a job has the comment `# site NAME: RANK, STEP`. It may use these names:

| name | stands for |
|---|---|
| `$rank`, `$step` | The site's expressions for them. |
| `$chosen`, `$at`, `$ranks` | The rank and step of the fault, and the number of ranks. |
| `$strikes` | The condition that this is that rank at that step. |
| `$mark` | A statement that leaves the file `struck`, whose time is that of the fault. |
| `$extra` | The seconds that a slow rank adds to a step. |

A finding must name a line that ends in `# planted`. If there is none, its line does not count.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from textwrap import dedent, indent


@dataclass(frozen=True)
class Shape:
    kind: str | None
    """The kind of the first finding, or None if the job is healthy."""
    site: str = ""
    variants: tuple[str, ...] = ()
    """The code for that site. The trials of a shape take turns with these."""
    definitions: str = ""
    settings: Mapping[str, float] = field(default_factory=dict)
    """New values for the job's constants."""
    variable: str = ""
    """An environment variable that tells the launcher the chosen rank."""
    rank: int | None = None
    """The chosen rank, where it cannot be any."""
    says: tuple[str, ...] = ()
    """Words that the finding's text must have."""
    is_mismatch: bool = False
    has_culprit: bool = True

    @property
    def is_crash(self) -> bool:
        return self.kind in ("exception", "killed")


def _once(*bodies: str) -> tuple[str, ...]:
    """Returns code that runs each body in the chosen rank, at the chosen step."""
    return tuple(f"if $strikes:\n    $mark\n{indent(dedent(body), '    ')}" for body in bodies)


def _on_rank_0(call: str) -> tuple[str, ...]:
    """The other ranks wait for rank 0 in their next step, or in a barrier."""
    alone = f"if $step == $at and $rank == 0:\n    {call}\n"
    return alone, f"{alone}if $step == $at:\n    dist.barrier()"


_RAISES = _once(
    'raise ValueError("a corrupt sample")  # planted',
    '{"cat": 0, "dog": 1}["bird"]  # planted',
    'json.loads("{truncated")  # planted',
)
_DEADLOCK = """
    cache_lock = threading.Lock()
    cache_lock.acquire()
    cache_lock.acquire()  # planted
"""
_BLOCKS = _once(
    "queue.Queue().get()  # planted",
    _DEADLOCK,
    """
    ours, theirs = socket.socketpair()
    ours.recv(1)  # planted
    """,
    "time.sleep(3600)  # planted",
    """
    while not os.path.exists("shard.done"):  # planted
        time.sleep(0.5)  # planted
    """,
)


def _signalled(name: str) -> tuple[str, ...]:
    """The line of a signal can be known only if the rank has been there for a while."""
    return _once(
        f"os.kill(os.getpid(), signal.{name})",
        f"""
        threading.Timer(2.5, os.kill, (os.getpid(), signal.{name})).start()
        time.sleep(3600)  # planted
        """,
    )


# The odd rank leaves the number of the collective at which the ranks part in the file `struck`.
_NOTE_NUMBER = 'Path("struck").write_text(str(dist.group.WORLD._get_sequence_number_for_group() + '
_MISMATCH = f"""
if $rank == $chosen:
    {_NOTE_NUMBER}1))
    dist.barrier()  # planted
else:
    dist.all_reduce(torch.ones(4))  # planted  # unless nccl
    # when nccl: stream.enqueue(dist.all_reduce(torch.ones(4), async_op=True))  # planted
    # when nccl: stream.synchronize()
"""
_SKIP = f"""
if $step == $at:
    if $rank == $chosen:
        {_NOTE_NUMBER}8))
    for shard in range(8):
        if $rank == $chosen and shard == 3:
            continue
        dist.all_reduce(torch.ones(4))  # planted  # unless nccl
        # when nccl: stream.enqueue(dist.all_reduce(torch.ones(4), async_op=True))  # planted
    # when nccl: if $rank != $chosen: stream.synchronize()
    dist.barrier()  # planted
"""
_BOTH_CALLS = ("barrier", "all_reduce")

FAULTS = {
    "exception": Shape("exception", "forward", _RAISES),
    "bad_sample": Shape("exception", "sample", _RAISES),
    "early_exception": Shape("exception", "start", _RAISES),
    "finally": Shape("exception", "forward", _RAISES),
    "sigkill": Shape("killed", "forward", _signalled("SIGKILL")),
    "segfault": Shape("killed", "forward", _once("ctypes.string_at(0)  # planted")),
    "sigstop": Shape("hang", "forward", _signalled("SIGSTOP")),
    "stuck": Shape("hang", "forward", _BLOCKS),
    "stuck_loader": Shape("hang", "sample", _BLOCKS),
    "stuck_worker": Shape("hang", "sample", _BLOCKS[:3], settings={"WORKERS": 1}),
    "own_barrier": Shape(
        "hang",
        "forward",
        _once(
            "bar = multiprocessing.Barrier(2)\nbar.wait()  # planted",
            "barrier = multiprocessing.Barrier(2)\nbarrier.wait()  # planted",
        ),
    ),
    "thermometer": Shape(
        "hang",
        "forward",
        tuple(
            "if $step == 0:\n    threading.Thread(target=read_sensor, daemon=True).start()\n" + code
            for code in _once(_DEADLOCK)
        ),
        """
        def read_sensor():
            while True:
                # when publisher: pub.scalar("temperature", random.gauss(60, 1))
                print("temperature", random.gauss(60, 1))  # unless publisher
                time.sleep(1)
        """,
    ),
    "watchdog": Shape(
        "hang",
        "stepped",
        ("if $step == 3:\n    stream.start_watchdog(5)\n" + _once("validate()")[0],),
        """
        def validate():  # planted
            for _ in range(600):  # planted
                time.sleep(0.1)  # planted
        """,
        rank=0,
        says=("validate",),
    ),
    "missing": Shape("hang", "start", ("$mark",), variable="ABSENT"),
    "mismatch": Shape(
        "hang",
        "stepped",
        ("if $step == $at:" + indent(_MISMATCH, "    "),),
        says=_BOTH_CALLS,
        is_mismatch=True,
    ),
    "late_mismatch": Shape(
        "hang", "end", (_MISMATCH,), settings={"STEPS": 30}, says=_BOTH_CALLS, is_mismatch=True
    ),
    "skip": Shape("hang", "stepped", (_SKIP,), says=_BOTH_CALLS, is_mismatch=True),
    # Only rank 0 logs, and a NaN that came from another rank would leave no trace of that.
    "nan": Shape(
        "nonfinite",
        "forward",
        (_once("")[0] + '\nif $rank == 0 and $step >= $at:\n    loss = loss * float("nan")',),
        rank=0,
    ),
    # Long steps keep the delays of a busy scheduler small beside the planted one.
    "slow": Shape(
        "straggler",
        "forward",
        (
            _once("")[0]
            + "\nif $rank == $chosen and $step >= $at:\n    time.sleep($extra)  # planted",
        ),
        settings={"LOAD_SECONDS": 0.05, "DEVICE_SECONDS": 0.05},
    ),
    "slow_in_turn": Shape(
        "straggler",
        "forward",
        (
            _once("")[0] + "\nif $step >= $at and random.Random($step).randrange($ranks) == $rank:"
            "\n    time.sleep(0.15)  # planted",
        ),
        has_culprit=False,
    ),
}

# Each pause takes 8 s, which is twice the limit that most trials set.
_LOOP = """
def NAME():
    total = 0.0
    for _ in range(80):
        time.sleep(0.1)
        total += random.random()
    return total
"""
_COMPUTE = """
def NAME(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        hashlib.pbkdf2_hmac("sha256", b"graph", b"kernel", 200_000)
"""
_SHORT = {"STEPS": 80}

HEALTHY = {
    "steady": Shape(None),
    "validation": Shape(
        None, "stepped", _on_rank_0("validate()"), _LOOP.replace("NAME", "validate"), _SHORT
    ),
    "sampling": Shape(
        None, "stepped", _on_rank_0("generate()"), _LOOP.replace("NAME", "generate"), _SHORT
    ),
    "checkpoint": Shape(
        None,
        "stepped",
        _on_rank_0("save_checkpoint()"),
        """
        def save_checkpoint():
            torch.save(torch.zeros(1000), "model.pt")
            time.sleep(8)
        """,
        _SHORT,
    ),
    "warm_up": Shape(
        None,
        "forward",
        ("if $step == 0:\n    first_pass(random.uniform(5.5, 8))",),
        _COMPUTE.replace("NAME", "first_pass"),
        _SHORT,
    ),
    "compilation": Shape(
        None,
        "forward",
        ("if $strikes:\n    compile_graph(8)",),
        _COMPUTE.replace("NAME", "compile_graph"),
        _SHORT,
    ),
    "jitter": Shape(
        None,
        "sample",
        ("time.sleep(random.expovariate(1 / 0.02))",),
        settings={"STEPS": 400, "LOAD_SECONDS": 0},
    ),
    "accumulation": Shape(None, settings={"ACCUMULATE": 4}),
    "loader_workers": Shape(None, settings={"WORKERS": 1, "LOAD_SECONDS": 0.04}),
    # Rank 0 waits for the device when it reads the loss, and the others at their next batch.
    "rank_0_reads": Shape(
        None, settings={"STEPS": 600, "LOAD_SECONDS": 0.001, "DEVICE_SECONDS": 0.05}
    ),
    "late_start": Shape(None, settings=_SHORT, variable="LATE"),
    "indexing": Shape(
        None,
        "start",
        ("if $strikes:\n    index_shards()",),
        _LOOP.replace("NAME", "index_shards"),
        _SHORT,
    ),
    "quiet": Shape(None, settings={"STEPS": 350}),
    # These outlast the default limit of a minute.
    "long_quiet": Shape(None, settings={"STEPS": 1700}),
    "after_close": Shape(
        None, "end", ("if $rank == 0:\n    upload()",), _LOOP.replace("NAME", "upload"), _SHORT
    ),
}

SHAPES = FAULTS | HEALTHY
