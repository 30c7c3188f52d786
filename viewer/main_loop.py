"""A viewer process's main loop, and when it ends."""

import enum
import functools
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import msgspec

from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.viewer.subscriber import FrontSubscriber

LINGER_SECONDS = 5.0
_DRAIN_SECONDS = 2.0
_LONGEST_WAIT_SECONDS = 0.25
_GATHER_SECONDS = 0.01
_TAKING_IN_SHARE, _TAKING_IN_SAVED_SECONDS = 1 / 5, 0.5
_QUIET_START_SECONDS = 2.0
_JOB_START_SECONDS = 6.0  # more, for a launcher to start its ranks and for their agents to speak
_SAVED_DRAWING_SECONDS = 0.5
_UNWATCHED = (
    ". None of its processes was watched either; for that, its Python must get the PYTHONPATH that "
    "`plotcast run` sets, so add to that variable rather than replacing it"
)


class Front(Protocol):
    """One way of showing the board. The main loop calls it whenever there may be work."""

    @property
    def is_open(self) -> bool: ...
    @property
    def stays_open(self) -> bool: ...
    def update(self, changed: bool) -> float:
        """Does what is due, and returns the most seconds that may pass until the next call."""

    def close(self) -> None: ...


class LoopResult(enum.Enum):
    DONE = enum.auto()
    LEFT_EARLY = enum.auto()
    """The viewer of `plotcast run` was closed before the job had ended."""
    TIMED_OUT = enum.auto()


@runtime_checkable
class Host(Protocol):
    """A front that needs the main thread, and so runs the main loop on another."""

    def host(self, main_loop: Callable[[], LoopResult]) -> LoopResult: ...


class Terms(msgspec.Struct, frozen=True, kw_only=True):
    """The conditions under which the main loop ends."""

    interrupted: threading.Event
    timeout: float | None = None
    """How many seconds to wait for the first data."""
    job_ended: threading.Event | None = None
    """It is given by `plotcast run`. Without it, the job ends a while after its last worker."""
    after_job: Callable[[], None] | None = None
    """It is called once, when all that the job logged has arrived."""
    is_seen: bool = True
    companion: bool = False
    """Whether the viewer was started for one job, and so should not wait for a later one."""
    awaits_live: bool = False
    """Whether only live workers count as data, and not the recordings that it also shows."""


def drawing_allowance(shortest_period: float, share: float = 1 / 3) -> Allowance:
    """Keeps a front to a share of one core. After a rest it may draw a few times at once."""
    return Allowance(share, savings=share * _SAVED_DRAWING_SECONDS, shortest=shortest_period)


def run_main_loop(
    subscriber: FrontSubscriber,
    fronts: Sequence[Front],
    terms: Terms,
    conclude: Callable[[], None] | None = None,
) -> LoopResult:
    """Shows the board until the end, and closes the fronts whatever happens.

    `conclude` is called once, when all data is in. If it is given, a job is followed to its end
    even if its window is closed before.
    """
    remaining = list(fronts)

    @functools.cache
    def finish() -> LoopResult:
        # Decided here, since the job may log more and end while the files are being written.
        is_early = terms.job_ended is not None and not terms.job_ended.is_set()
        if terms.job_ended and not is_early:
            _drain(subscriber)
        subscriber.poll()
        if terms.after_job and not is_early:
            terms.after_job()
        if conclude:
            conclude()
        return LoopResult.LEFT_EARLY if is_early else LoopResult.DONE

    try:
        is_late = _show(subscriber, remaining, terms, finish)
        while conclude and terms.job_ended and (closed := [f for f in remaining if not f.is_open]):
            for front in closed:
                remaining.remove(front)
                front.close()
            is_late = _show(subscriber, remaining, terms, finish)
        outcome = finish()
    finally:
        subscriber.close()  # first, so that no job waits for a viewer that is only drawing
        for front in remaining:
            front.close()
    # Data that came just after the timeout is only the start of a job, unless that has ended.
    is_late = is_late and not (terms.job_ended and outcome is LoopResult.DONE)
    has_data = _has_data(subscriber, terms) and not is_late
    if has_data or terms.interrupted.is_set() or not terms.is_seen:
        return outcome
    # It was opened for recordings, or its job is watched and need not log.
    if _has_something_to_show(subscriber) and terms.timeout is None:
        return outcome
    is_unwatched = terms.job_ended is not None and not subscriber.catalog.runs.started
    notices.warn(f"no data came from {subscriber.subject}{_UNWATCHED * is_unwatched}")
    return outcome if terms.timeout is None else LoopResult.TIMED_OUT


def _show(
    subscriber: FrontSubscriber, fronts: Sequence[Front], terms: Terms, finish: Callable[[], object]
) -> bool:
    """Returns whether the time for the first data ran out."""
    started = time.monotonic()
    ending = _JobEnd(subscriber, terms)
    say_waiting_at = started + (_QUIET_START_SECONDS if terms.companion or terms.awaits_live else 0)
    say_waiting_at += _JOB_START_SECONDS if terms.job_ended else 0
    said_staying = has_data = False
    wait, revision = 0.0, 0
    taking_in = Allowance(_TAKING_IN_SHARE, savings=_TAKING_IN_SAVED_SECONDS)
    while not terms.interrupted.is_set() and all(front.is_open for front in fronts):
        changed = _poll_within(taking_in, subscriber, min(wait, _LONGEST_WAIT_SECONDS))
        rested_at = time.monotonic() + _GATHER_SECONDS
        # Checks change the board too.
        is_new, revision = subscriber.catalog.revision != revision, subscriber.catalog.revision
        wait = min(front.update(is_new) for front in fronts)
        if changed:  # lets news gather, so that a flood is not taken in message by message
            time.sleep(max(0, rested_at - time.monotonic()))
        has_data = has_data or (is_new and _has_data(subscriber, terms))
        is_waiting = terms.is_seen and not _has_something_to_show(subscriber)
        if is_waiting and time.monotonic() >= say_waiting_at:
            say_waiting_at = math.inf
            notices.tell(subscriber.waiting_text[0].lower() + subscriber.waiting_text[1:])
        if not has_data and time.monotonic() - started >= (terms.timeout or math.inf):
            subscriber.poll()  # The fronts may have taken a while to draw.
            if not (has_data := _has_data(subscriber, terms)):
                return True
        if ending.has_come(has_data):
            if terms.job_ended:
                finish()  # all that a brief job logged may still be on its way
            if not (_has_something_to_show(subscriber) and any(f.stays_open for f in fronts)):
                return False
            if terms.job_ended and not said_staying:
                said_staying = True
                how = "press Ctrl-C, or close the window or quit the page"
                is_terminal = any(isinstance(front, Host) for front in fronts)
                notices.tell("the job has ended" + ("" if is_terminal else f"; {how}"))
    return False


def _poll_within(allowance: Allowance, subscriber: FrontSubscriber, timeout: float) -> bool:
    """Polls, or else rests if taking in news has had its share of the time.

    A poll costs as much for one step of many names as for ten, so resting saves work.
    """
    if allowance.wait:
        subscriber.rest(min(timeout, allowance.wait))
        return False
    used = time.thread_time()
    changed = subscriber.poll(timeout)
    used = time.thread_time() - used
    allowance.spend(used, time.monotonic() - used)
    return changed


def _has_data(subscriber: FrontSubscriber, terms: Terms) -> bool:
    presences = subscriber.catalog.runs.presences.values()
    is_live = (not presence.is_from_file or not presence.ended for presence in presences)
    return bool(subscriber.catalog.revisions) and (not terms.awaits_live or any(is_live))


def _has_something_to_show(subscriber: FrontSubscriber) -> bool:
    """A watched process has a state and output, even if it logs nothing."""
    presences = subscriber.catalog.runs.presences.values()
    return bool(subscriber.catalog.revisions) or any(p.identity.stands_in for p in presences)


def _drain(subscriber: FrontSubscriber) -> None:
    """Takes in the last messages of a job whose processes are gone."""
    subscriber.search_recordings()
    deadline = time.monotonic() + _DRAIN_SECONDS
    while subscriber.expects_more and time.monotonic() < deadline:
        subscriber.poll(_GATHER_SECONDS)


class _JobEnd:
    def __init__(self, subscriber: FrontSubscriber, terms: Terms) -> None:
        self._subscriber = subscriber
        self._terms = terms
        self._active_at = time.monotonic()

    def has_come(self, has_data: bool) -> bool:
        now, job_ended = time.monotonic(), self._terms.job_ended
        if job_ended is not None:
            return job_ended.is_set()
        if self._subscriber.expects_more or not (has_data or self._terms.companion):
            self._active_at = now
        return now - self._active_at > LINGER_SECONDS
