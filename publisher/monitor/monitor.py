"""The Monitor of this process: its facts, its thread, and who carries the facts away.

    how it starts                       it runs                     its facts are carried by
    ----------------------------------  --------------------------  ------------------------------
    `plotcast run`, before the script   to the process's end        each open Publisher, and the
                                                                    agent
    a Publisher or adapter, in a rank   to the process's end        the same; the agent starts once
                                                                    no Publisher is open
    a Publisher, in any other process   while a Publisher is open   each open Publisher

A fact is plain data under the name of an attribute. Most change all the time, and are worth keeping
in case of a kill, but not worth sending. So each has a count of how often it has been news.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import contextlib
import os
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from plotcast.publisher import launchers
from plotcast.publisher.monitor import exits, kernel
from plotcast.publisher.monitor.capture import Log
from plotcast.publisher.monitor.punctual import acquire_within
from plotcast.support import environment, monitor_folders
from plotcast.support.ids import new_id, process_id
from plotcast.support.importing import import_late
from plotcast.support.stacks import encodable, main_thread
from plotcast.support.versions import loaded_versions

if TYPE_CHECKING:
    from plotcast.publisher.monitor.children import Child
    from plotcast.publisher.monitor.link import Link
    from plotcast.publisher.monitor.modules import Modules
    from plotcast.publisher.monitor.native import Channel
    from plotcast.publisher.monitor.sampler import Sampler

_FIRST_REST_SECONDS, _REST_SECONDS = 0.01, 0.5
_BEAT_SECONDS = 1.0
_AGENT_AFTER_SECONDS = 1.0  # A rank that closes its Publisher mostly exits, or makes the next.
_STOP_SECONDS, _EXIT_SECONDS = 0.5, 2.0
_FIRST_LOOK_SECONDS, _LAST_LOOK_SECONDS = 0.02, 0.3  # A network disk may not answer at all.
_MOST_AGENTS, _MOST_LOGGING_THREADS = 3, 16


class Fact(NamedTuple):
    value: Any
    news: int


class Carrier(Protocol):
    """An open Publisher, as far as the monitor knows it."""

    wants_stacks: bool
    wants_output: bool
    wants_code: bool

    @property
    def progress(self) -> Callable[[], object]:
        """It returns something that changes whenever the job logs."""

    def pickled_options(self) -> bytes:
        """Returns the options with which a stand-in goes on where this Publisher leaves off."""


class ProcessState(Protocol):
    """What the Monitor needs of process.py, which imports this module."""

    child: "Child | None"
    channel: "Channel | None"
    modules: "Modules | None"
    rank_variables: tuple[str, ...]

    def log(self) -> Log: ...
    def watch_exits(self) -> None: ...
    def summon_children(self, folder: str | None) -> None: ...


class Monitor:
    def __init__(self, process: ProcessState) -> None:
        self._process = process
        self.facts: dict[str, Fact] = {}
        self.folder: str | None = None
        """It is None while the monitor does not run."""
        self.carried = 0
        """The offset in the log up to which closed Publishers have taken it."""
        self.turn = (0, False)
        """How often Publishers have come or gone, and whether one is open."""
        self.hang_after: float | None = None
        self.ranks, self.is_rank = 0, False
        self.logging_threads: dict[int, kernel.Thread] = {}
        self._carriers: tuple[Carrier, ...] = ()
        self._role: dict[str, Any] = {"started": time.time(), "parent": _parent_process()}
        self._wants = {"stacks": True, "output": True, "code": True}  # while no Publisher is open
        self._lock, self._folder_lock = _thread.RLock(), -1
        self._thread: _Thread | None = None
        self._link: Link | None = None
        self._sent: dict[str, Fact] = {}
        self._agents, self._alone_since = 0, time.monotonic()
        self._variables: dict[Any, Any] | None = None
        self._was_in_group = self._has_published = self._is_kept = self._has_ended = False
        self._is_launched = launchers.was_started_as_rank()
        self._script: FrameType | None = None
        self._exit_call: dict[str, Any] | None = None

    def add(self, carrier: Carrier) -> None:
        """Raises OSError if the monitor cannot start."""
        if self._process.child:
            self._process.child.look_if_rank()
        with self._lock:
            self._start()
            self._carriers += (carrier,)
            if not self._has_published:
                self._has_published, self._role = True, self._role | {"has_published": True}
                self.report("role", self._role)
            self._look_at_process()
            self._wants = {what: getattr(carrier, f"wants_{what}") for what in self._wants}
            self._tell_carriers()
        self._read_modules(_FIRST_LOOK_SECONDS)

    def remove(self, carrier: Carrier, carried: int) -> None:
        with self._lock:
            self._carriers = tuple(other for other in self._carriers if other is not carrier)
            self.carried, self._alone_since = max(self.carried, carried), time.monotonic()
            if self._outlives_publishers and not self._link and self.folder:
                self.report("options", carrier.pickled_options())
            if self.folder and (self._carriers or self._is_kept or self._outlives_publishers):
                self._tell_carriers()
            else:
                self._stop()

    def watch_rank(self, options: bytes, wants: dict[str, bool], *, may_publish: bool) -> None:
        """Starts to watch a rank for an adapter. `options` are its Publisher's, pickled."""
        if self._process.child:
            self._process.child.look_if_rank()
        with self._lock:
            is_real = self._is_launched or launchers.is_in_process_group()
            if self._has_published or "options" in self.facts or not is_real:
                return
            self._start()
            self._wants, self._is_kept = wants, True
            self.report("options", options)
            self._tell_carriers()
            if not (may_publish or self._link):
                self._start_agent()

    def note_logging_thread(self) -> None:
        if (ident := _thread.get_ident()) not in self.logging_threads:
            if len(self.logging_threads) >= _MOST_LOGGING_THREADS:
                self.logging_threads = dict(list(self.logging_threads.items())[::2])
            name = "MainThread" if ident == main_thread() else ""
            self.logging_threads[ident] = kernel.Thread(ident, _thread.get_native_id(), name)

    def conclude(self) -> None:
        """Brings the facts and the log up to date, for a Publisher that closes."""
        self._process.log().keep_held()
        self._read_modules(_LAST_LOOK_SECONDS)
        if self._thread:
            self._thread.conclude()

    @property
    def _outlives_publishers(self) -> bool:
        """Only a real rank stays watched, and not a script that merely sets a rank's variables."""
        return self._is_launched and self.ranks > 1 and not self._has_ended

    def progress(self) -> object:
        return [carrier.progress() for carrier in self._carriers]

    def report(self, key: str, value: Any, *, is_sent: bool = True) -> None:
        known = self.facts.get(key)
        self.facts[key] = Fact(value, known.news + is_sent if known else 1)

    def wants(self, what: str) -> bool:
        asked = [getattr(carrier, f"wants_{what}") for carrier in self._carriers]
        return any(asked) if asked else self._wants[what]

    def tend(self, *, is_beat: bool) -> None:
        """Does all but sampling. The monitor's thread calls this after each sample."""
        if not self._lock.acquire(blocking=False):  # Whoever has it may be waiting for our end.
            return
        try:
            if self._thread is None:
                return
            if is_beat:
                self._look_at_process()
            else:
                self._tap_new_streams()
            self._read_modules(0)
            log, channel = self._process.log(), self._process.channel
            log.keep_stale()
            if is_beat or channel:
                log.free_old(time.monotonic())
            if channel:
                channel.tend(log.size, log.descriptor if self.wants("output") else None)
            is_alone = not self._carriers and (self._is_kept or self._outlives_publishers)
            if self._link:
                self._send(is_beat=is_beat)
            elif is_alone and time.monotonic() - self._alone_since > _AGENT_AFTER_SECONDS:
                self._start_agent()
        finally:
            self._lock.release()

    def become_rank(self) -> None:
        """Starts to watch a child that has turned out to be a rank, unless that is too late."""
        with contextlib.suppress(OSError), self._lock:
            if not (self._is_kept or self._has_ended):
                self.start_under_run()

    def start_under_run(self) -> None:
        with self._lock:
            self._wants = {what: environment.flag(what, default=True) for what in self._wants}
            native, ancestor = import_late(f"{__package__}.native"), ancestors_stderr()
            self._start()
            self._is_kept = True
            if self._process.channel:  # A forked rank has its parent's.
                self._process.channel.give_back()
                self._process.channel = None
            with contextlib.suppress(OSError):  # There may be no stderr at all.
                if self._wants["output"]:
                    self._process.channel = channel = native.Channel(native.real_stderr(ancestor))
                    log = self._process.log()
                    log.on_debugger, log.is_relayed = channel.give_back, channel.relays
            self._write_rank()
            os.environ["PLOTCAST_WATCHED"] = str(self.folder)
            self._tell_carriers()
            self._start_agent()

    def note_exit_call(self, code: object, caller: FrameType | None) -> None:
        status, known = exits.status_of(code), self._exit_call
        # multiprocessing catches the exit of a child's function, and then exits again by itself.
        is_echo = known and known["status"] == status and caller and _is_multiprocessing(caller)
        if self.folder and not is_echo:
            ending = exits.raw_ending(exits.error_of_call(code), caller)
            self._exit_call = {"ending": ending, "status": status}

    def end(self, *, is_quick: bool) -> None:
        """Tells the agent how the process exits. `is_quick` is for `os._exit`."""
        with self._lock:
            if self._has_ended or not self.folder:
                return
            self._has_ended = True
            self._stop_thread()
            if self._link:
                self._read_modules(_LAST_LOOK_SECONDS)
            self._process.log().keep_held()
            if self._process.channel:
                self._process.channel.close(
                    self._process.log().descriptor if self.wants("output") else None
                )
            told = self._exit_fact(is_quick)
            has_failed = told.get("ending") is not None
            if not self._link and self.ranks > 1 and has_failed and not self._has_published:
                self._start_agent()
            if self._link:
                self._look_at_process()
                self.report("exit", told | {"time": time.time()})
                self._hand_over()
            elif not self._carriers:
                self._stop()
            self._process.log().untap()

    def disown(self) -> None:
        """Closes a forked child's copies of the descriptors that show its parent to be alive."""
        if self._link:
            self._link.close()
        if self.folder:
            os.close(self._folder_lock)

    def _start(self) -> None:
        if self.folder:
            return
        log = self._process.log()
        # Each start has a log of its own, so that offsets in it mean one thing.
        folder, lock = monitor_folders.new_folder(f"{process_id()}-{new_id()[:4]}")
        self.folder, self._folder_lock, self.carried = folder, kernel.out_of_the_way(lock), 0
        log.lead_to(folder)  # A child's streams stay hooked, as it may be printing right now.
        if self._process.child:
            self._process.child.end()
        log.catch_crashes()
        with contextlib.suppress(ValueError):  # A Publisher raises that, and `run` has checked it.
            self.hang_after = environment.seconds("hang_after")
        self._variables = None
        self._look_at_process()
        self._process.watch_exits()
        self._thread = _Thread(self, log)

    def _stop(self) -> None:
        self._stop_thread()
        self._process.log().close()
        if self.folder:
            monitor_folders.remove_folder(self.folder)
            os.close(self._folder_lock)
        self.folder, self.facts, self.logging_threads = None, {}, {}
        self._process.summon_children(None)
        self.is_rank, self.ranks, self._script = False, 0, None
        self._role |= {"rank": "", "jobs": ()}

    def _stop_thread(self) -> None:
        """Stops sampling, since a thread inside torch as Python shuts down aborts the process."""
        thread, self._thread = self._thread, None
        if thread:
            thread.stop()

    def _tell_carriers(self) -> None:
        is_read = self._carriers or self._is_kept or self._outlives_publishers
        if is_read and self.wants("output") and not self._has_ended:
            self._process.log().tap()
        else:
            self._process.log().untap()
        self.turn = (self.turn[0] + 1, bool(self._carriers))
        state = {"are_open": bool(self._carriers), "carried": self.carried}
        self.report("publishers", state | {"has_published": self._has_published} | self._wants)
        if self._link:
            self._send(is_beat=True)

    def _read_modules(self, seconds: float) -> None:
        """Has new modules read by a thread of their own, and waits for at most that long."""
        is_first_rank = bool(self._carriers) or self._role.get("rank", "") in ("", "0")
        if not (is_first_rank and self.wants("code")):
            return
        modules = self._process.modules or import_late(f"{__package__}.modules").Modules()
        self._process.modules = modules

        def look() -> None:
            with contextlib.suppress(Exception):  # Training must go on, whatever happened.
                modules.look()
            modules.lock.release()

        if (seconds or not modules.are_unchanged()) and modules.lock.acquire(timeout=seconds):
            if not start_thread(look):
                look()
            if seconds and modules.lock.acquire(timeout=seconds):
                modules.lock.release()
        for number, batch in enumerate(modules.batches):
            if f"modules/{number}" not in self.facts:
                self.report(f"modules/{number}", batch)

    def _look_at_process(self) -> None:
        """Notes what a script changes as it starts: its streams, its variables and its rank."""
        self._process.summon_children(self.folder)
        if self._is_kept:
            self._script = self._script or exits.script_frame()
        self._tap_new_streams()
        # This comes before the variables, so the agent knows each secret that the log holds so far.
        log_size = self._process.log().size if self._link else 0
        variables, is_in_group = getattr(os.environ, "_data", {}), launchers.is_in_process_group()
        if variables != self._variables or is_in_group != self._was_in_group:
            self._variables, self._was_in_group = variables.copy(), is_in_group
            self._is_launched |= is_in_group
            self.report("variables", self._variables)
            self._find_role()
            if self._process.rank_variables:
                self._write_rank()
        if self._link:
            command = [list(map(str, words)) for words in (sys.orig_argv, sys.argv)]
            for key, value in (("versions", loaded_versions()), ("command", command)):
                if key not in self.facts or self.facts[key].value != value:
                    self.report(key, value)
            self.report("log_size", log_size, is_sent=False)

    def _tap_new_streams(self) -> None:
        if (self._carriers or self._is_kept) and self.wants("output") and not self._has_ended:
            self._process.log().tap()

    def _find_role(self) -> None:
        """Reports the rank and its jobs, which it keeps after it has left its process group."""
        placed, role = launchers.placement(may_wait=False), self._role
        self.ranks = max(self.ranks, launchers.world_size())
        is_placed = placed.rank is not None and self.ranks > 1
        job = placed.ranks or (launchers.meeting_place() if is_placed else None)
        jobs = role.get("jobs", ())
        self._role = role | {
            "rank": encodable(placed.rank or role.get("rank", "")),
            "jobs": (*jobs, encodable(job))[-8:] if job and encodable(job) not in jobs else jobs,
        }
        self.is_rank |= bool(self._role["jobs"]) or self.ranks > 1
        if self._role != role or "role" not in self.facts:
            self.report("role", self._role)

    def _write_rank(self) -> None:
        """Says which rank this is, so that a child can tell whether it is another, or a tool."""
        rank = " ".join(os.environ.get(name, "") for name in self._process.rank_variables)
        stderr = self._process.channel.real if self._process.channel else -1
        path = os.path.join(str(self.folder), monitor_folders.RANK)
        with contextlib.suppress(OSError):
            with open(path + ".new", "wb") as file:
                file.write(os.fsencode(f"{os.getpid()}\n{stderr}\n{rank}"))
            os.rename(path + ".new", path)

    def _start_agent(self) -> None:
        self._agents, self._is_kept, self._sent = self._agents + 1, True, {}
        try:
            if self._agents > _MOST_AGENTS:
                raise OSError
            channel = self._process.channel if self._agents == 1 else None
            link = import_late(f"{__package__}.link")
            self._link = link.Link(self.folder, self._folder_lock, channel)
        except OSError:
            self._alone_since = float("inf")
            if self._process.channel:
                self._process.channel.take_over()
            return
        self._look_at_process()
        self.report("process", {"id": process_id(), "pid": os.getpid()})
        self._send(is_beat=True)

    def _send(self, *, is_beat: bool) -> None:
        """Sends the news at once, and all that has changed with each beat."""
        assert self._link is not None
        sent, facts = self._sent, self.facts.copy()
        changed = {key: fact for key, fact in facts.items() if sent.get(key) is not fact}
        has_news = any(key not in sent or sent[key].news != f.news for key, f in changed.items())
        if not (is_beat or has_news):
            return
        if self._link.is_behind and not self._has_ended:
            changed = {}
        with contextlib.suppress(OSError):
            if self._link.send({key: tuple(fact) for key, fact in changed.items()}):
                sent.update(changed)
                return
        self._link.close()
        self._link = None
        if self._process.channel:
            self._process.channel.take_over()
        self._start_agent()

    def _exit_fact(self, is_quick: bool) -> dict[str, Any]:
        script, self._script, call = self._script, None, self._exit_call or {}
        if is_quick:
            return call | {"is_final": True}
        if error := exits.uncaught_error():
            return {"ending": exits.raw_ending(error), "is_final": True}
        if script and exits.has_returned(script):
            return {"status": 0, "is_final": True}
        return call

    def _hand_over(self) -> None:
        self._send(is_beat=True)
        if link := self._link:
            link.finish_sending(_STOP_SECONDS)
            if not _is_supervised():
                link.wait_until_stored(_EXIT_SECONDS)


class _Thread:
    """The monitor's thread."""

    def __init__(self, monitor: Monitor, log: Log) -> None:
        self._monitor, self._log = monitor, log
        self._sampler: Sampler | None = None
        self._running, self._sampling = _thread.allocate_lock(), _thread.allocate_lock()
        self._running.acquire()
        start_thread(self._run)

    def stop(self) -> None:
        self.conclude()
        self._running.release()
        if self._sampling.acquire(timeout=_STOP_SECONDS):
            self._sampling.release()

    def conclude(self) -> None:
        if self._sampler and self._sampling.acquire(timeout=_STOP_SECONDS):
            try:
                self._sampler.conclude()
            finally:
                self._sampling.release()

    def _run(self) -> None:
        monitor, rest, beat_at = self._monitor, _FIRST_REST_SECONDS, 0.0
        has_failed = False
        while not self._rest(max(0.0, rest)):
            with self._sampling:
                if not self._running.locked():
                    return
                rest = _REST_SECONDS
                try:
                    if monitor.wants("stacks") and not has_failed:
                        rest = self._sample()
                    elif self._sampler:
                        self._sampler = None
                        monitor.report("activity", None)
                except Exception as error:  # noqa: BLE001 (training must go on, whatever happened)
                    has_failed = True
                    monitor.report("problem", exits.described(error))
            began = time.monotonic()
            if is_beat := began >= beat_at:
                beat_at = began + _BEAT_SECONDS
            with contextlib.suppress(Exception):  # The job may have closed our descriptors.
                if monitor._thread is self:
                    monitor.tend(is_beat=is_beat)
            rest -= time.monotonic() - began

    def _rest(self, seconds: float) -> bool:
        """Returns True if the thread is to end."""
        if self._sampler:
            return acquire_within(self._running, seconds)
        return self._running.acquire(timeout=seconds)

    def _sample(self) -> float:
        if self._sampler is None:  # It is imported here, so that it adds nothing to a job's start.
            children, folder = import_late(f"{__package__}.children"), self._monitor.folder
            self._sampler = import_late(f"{__package__}.sampler").Sampler(
                self._monitor, lambda pids: children.stuck_children(folder, pids)
            )
        assert self._sampler is not None
        self._sampler.sample()
        if not (self._sampler.is_in_debugger or _is_traced()):
            self._log.resume_after_debugger()
        return self._sampler.rest()


def start_thread(work: Callable[[], None]) -> bool:
    """Starts a thread that takes no signal, since the job may be waiting for one in its own."""
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    try:
        return bool(_thread.start_new_thread(work, ()))
    except RuntimeError:  # No thread is to be had, as at exit.
        return False
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def _parent_process() -> str:
    """Returns the id of the nearest ancestor that is watched under `plotcast run`."""
    return monitor_folders.name_of(os.environ.get("PLOTCAST_WATCHED", "")).partition("-")[0]


def ancestors_stderr() -> tuple[int, int] | None:
    with contextlib.suppress(KeyError, OSError, ValueError):
        with open(f"{os.environ['PLOTCAST_WATCHED']}/{monitor_folders.RANK}", "rb") as file:
            return int(file.readline()), int(file.readline())
    return None


def _is_supervised() -> bool:
    """Whether `plotcast run` is above this process, and so waits for the agent itself."""
    pid, _, folder = os.environ.get("PLOTCAST_SUPERVISOR", "").partition(":")
    return os.path.isdir(folder) and pid in map(str, launchers.ancestors())


def _is_multiprocessing(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("multiprocessing.")


def _is_traced() -> bool:
    """Whether a debugger steps through the main thread."""
    frame = exits.script_frame() if "bdb" in sys.modules else None
    return frame is not None and frame.f_trace is not None
