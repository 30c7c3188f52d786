"""The attributes that findings are made from. Times are Unix seconds, by the worker's host."""

import os

import msgspec


class _Value(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Place(_Value, frozen=True):
    """The innermost frame in the user's own code, and what it has called."""

    function: str = ""
    file: str | None = None
    line: int | None = None
    call: str = ""
    stack: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.function}, {short_place(self.file, self.line)}"


class Role(_Value, frozen=True):
    """What a process is to its job, by which a stand-in is joined to a run."""

    started: float = 0.0
    """When the monitor began to watch it."""
    rank: str = ""
    jobs: tuple[str, ...] = ()
    """Names that it shares with the other ranks of its job, and with no other job at that time."""
    parent: str = ""
    """The `Identity.process` of its nearest watched ancestor."""
    has_published: bool = False


class Raised(_Value, frozen=True):
    """An exception, and where it was raised."""

    text: str
    place: Place


class Collective(_Value, frozen=True):
    """One call that all ranks of a process group must make, or that two must if it `is_p2p`."""

    number: int
    operation: str
    place: Place = Place()
    backend: str = ""
    sizes: str = ""
    is_pending: bool = False
    is_p2p: bool = False


class ProcessGroup(_Value, frozen=True):
    """A group of torch.distributed, as one of its ranks sees it."""

    name: str
    first: int
    """Its lowest rank."""
    size: int
    number: int
    """How many collectives this rank has started in it. Gloo counts sends and receives too."""
    calls: tuple[Collective, ...] = ()
    """The first calls that are not complete, and the last collective, if they have been read."""


class Helper(_Value, frozen=True):
    """Another thread, or a child process, that stands still in the user's code."""

    name: str
    place: Place


class Absence(_Value, frozen=True):
    """A time in which a rank started no collective, and the function that it spent it in."""

    seconds: float
    place: Place


class Activity(_Value, frozen=True):
    """Where the training thread is, and whether it moves."""

    place: Place
    waits: bool = False
    """The thread is in a call that waits for other ranks."""
    still: float = 0.0
    """For how many seconds it has neither moved nor logged."""
    is_busy: bool = False
    """Though it is still, it computes, writes, goes round a `for` loop or saves a checkpoint."""
    longest_pause: float = 0.0
    """The seconds of the longest pause that it has come out of."""
    hang_after: float | None = None
    """After how many still seconds it counts as hung, if the job has set that."""
    ranks: int = 0
    """How many ranks its job has, if its launcher says."""
    before: "Activity | None" = None
    """A pause that it has just come out of without logging, as into a handler for SIGTERM."""
    wait: str = ""
    """What it waits for: "timed" if it will wake by itself, "outside" if that cannot be seen, and
    "" if it is blocked with nothing to wake it.
    """
    helpers: tuple[Helper, ...] = ()
    awaits_helper: bool = False
    """It waits for the first of the helpers."""
    error: Raised | None = None
    """The exception that it was handling as it came to stand still, as in a `finally` block."""
    has_pending: bool | None = None
    """Whether some collective is not complete, if that is known. Gloo may say so wrongly."""
    groups: tuple[ProcessGroup, ...] = ()
    """There are none while it keeps starting collectives."""
    absence: Absence | None = None
    """The present one, or one that has only just ended."""


class Shares(_Value, frozen=True):
    """Counts of stack samples. Those that are neither work nor waiting fell in a long pause."""

    samples: float = 0.0
    waiting: float = 0.0
    working: float = 0.0
    places: tuple[tuple[Place, float], ...] = ()
    """The places where it was most often working, each with its count."""
    overlapped: tuple[tuple[Place, float], ...] = ()
    """Likewise those where it had a collective pending, and so held nobody up."""


class Profile(_Value, frozen=True):
    """Where a worker has spent its time, over its whole life and lately."""

    whole: Shares
    recent: Shares
    tick: int = 0
    """The tenth of a second, since 1970, at which `states` and `numbers` begin."""
    states: bytes = b""
    """For each tick: 0 if unknown, 1 if it waited, 2 if it worked, 3 + n if at recent place n."""
    numbers: bytes = b""
    """For each tick, the lowest byte of the number of collectives that it had started."""


class LastWords(_Value, frozen=True):
    """What a worker printed shortly before it ended or came to stand still."""

    clues: tuple[str, ...] = ()
    """The lines that look like a complaint of NCCL, CUDA or the C library."""
    lines: tuple[str, ...] = ()
    """Those of the very last lines that look like any complaint."""
    raised: Raised | None = None
    """The traceback that they end with."""
    crash: Place | None = None
    """Where it got a fatal signal, as `faulthandler` says."""
    signal: int = 0

    def without_text(self) -> "LastWords":
        return LastWords(crash=self.crash, signal=self.signal)


class Alert(_Value, frozen=True):
    text: str
    time: float
    place: Place
    step: int | None = None


class Growth(_Value, frozen=True):
    """Memory or a disk that has been filling at a steady rate. Amounts are in bytes."""

    part: str
    """One of "process", "children", "loader", "cgroup", "host", "gpu" and "disk"."""
    since: float
    until: float
    rate: float
    """The bytes a second."""
    room: float
    """How much was left below the `limit` when it was last reported."""
    limit: float
    name: str = ""
    """The number of the GPU, or a folder on the disk."""
    pid: int = 0
    """The child that has gained the most, or the worker's process if it is known to use the GPU."""


class Memory(_Value, frozen=True):
    share: float
    """The share in use of its cgroup's limit or its host's memory, whichever was fuller."""
    events: str
    """The path of the kernel's file that counts kills for lack of memory."""
    kills: int
    """How many kills that file had counted."""
    growths: tuple[Growth, ...] = ()


class Outlived(_Value, frozen=True):
    """A worker's report that it saw another publisher's process end."""

    publisher: str
    time: float
    signal: int = 0


class Death(_Value, frozen=True):
    """A report that a worker has died, from the process that found its journal."""

    noticed: float
    is_whole: bool
    """The journal had, or had counted, all that was logged."""
    is_out_of_memory: bool = False


class Silence(_Value, frozen=True):
    """A report that a worker lives but does not answer, from its agent or a viewer beside it."""

    since: float
    seconds: float
    is_stopped: bool
    step: int | None = None
    """The highest step in its journal, which its recording may not have yet."""
    is_running: bool = False
    """Its main thread computes, and so holds the GIL for work that may end."""


def short_place(file: str | None, line: int | None) -> str | None:
    return f"{os.path.basename(file)[-60:]}:{line}" if file else None
