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


class Shares(_Value, frozen=True):
    """Counts of stack samples. Those that are neither work nor waiting fell in a long pause."""

    samples: float = 0.0
    waiting: float = 0.0
    working: float = 0.0
    places: tuple[tuple[Place, float], ...] = ()
    """The places where it was most often working, each with its count."""


class Profile(_Value, frozen=True):
    """Where a worker has spent its time, over its whole life and lately."""

    whole: Shares
    recent: Shares


class Alert(_Value, frozen=True):
    text: str
    time: float
    place: Place
    step: int | None = None


class Memory(_Value, frozen=True):
    share: float
    """The share in use of its cgroup's limit or its host's memory, whichever was fuller."""
    events: str
    """The path of the kernel's file that counts kills for lack of memory."""
    kills: int
    """How many kills that file had counted."""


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
    """A report that a worker lives but does not answer, from a viewer on its host."""

    since: float
    seconds: float
    is_stopped: bool
    step: int | None = None
    """The highest step in its journal, which its recording may not have yet."""


def short_place(file: str | None, line: int | None) -> str | None:
    return f"{os.path.basename(file)[-60:]}:{line}" if file else None
