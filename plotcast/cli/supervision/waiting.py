"""Waits for runs to end or go wrong.

A script often starts a job and waits for it in the next line. The job then has no run yet, and the
last run of its name is yesterday's. So no ended run is chosen while a job may still be starting: a
launch of `plotcast run`, or a young Python process, in this directory and newer than that run. If
such a process has that run's script and ends without a run, the job has failed to start.

Processes are looked at before the runs are read, since one may make its run and end in between.
Each look reads the runs anew, so a rest follows that is in proportion to the CPU time it took. A
publisher or launch that comes or goes on this host cuts the rest short.
"""

import contextlib
import itertools
import math
import os
import time
from collections.abc import Sequence

import psutil

from plotcast.analysis.expressions.parser import vocabulary_of
from plotcast.analysis.expressions.syntax import Expression
from plotcast.analysis.runs.run import FINDINGS, Run
from plotcast.analysis.runs.selection import forget_older_gaps, last_launched, latest, measure_runs
from plotcast.errors import PlotcastError
from plotcast.sources.archive import Archive
from plotcast.sources.live import local_launches, local_publishers
from plotcast.sources.opening import is_path, may_hide_run, open_archive, runs_called
from plotcast.store.identity import is_id_of
from plotcast.store.liveness import Presence
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.support.processes import is_own_command
from plotcast.transport.local.discovery import LaunchEntry, Registry

TIMED_OUT = 124  # as from `timeout`
_SHARE, _SHORTEST_REST_SECONDS, _TICK_SECONDS = 0.02, 1.0, 0.2
_STARTING_SECONDS = 60.0  # A job may take this long to make its Publisher.
_UNSEEN_START_SECONDS = 10.0  # A shell script may take this long to start its Python.
_EXIT_SECONDS, _UNSEEN_EXIT_SECONDS = 120.0, 10.0  # Python may take this long to shut down.
_SWEEP_SECONDS = 2.0  # A sweep in one process may take this long from one run to the next.
_Jobs = dict[psutil.Process, list[str]]


class _Choice:
    """The runs that one RUN stands for: a run's id, or else all runs of some launches."""

    def __init__(self, archive: Archive, runs: Sequence[str], *, is_launch: bool) -> None:
        self._run = None if is_launch else runs[0]
        # A resumed run also has files of an earlier launch, whose other runs do not count.
        own = [file.identity for run in runs for file in archive.files[run]]
        identities = last_launched(archive) if is_launch else own
        self.launches = {identity.launch for identity in identities}
        self._processes = {identity.process for identity in identities if identity.process}

    def runs_in(self, archive: Archive) -> list[str]:
        # A job's run changes its id when its first Publisher takes the place of its stand-ins.
        if self._run in archive.files:
            return [str(self._run)]
        return [
            run
            for run, files in archive.files.items()
            if any(
                file.identity.launch in self.launches or file.identity.process in self._processes
                for file in files
            )
        ]


class _Rerun:
    """A process that runs an ended run's script again, and so is expected to make the next run."""

    def __init__(self, process: psutil.Process, script: str) -> None:
        self.script, self.started = script, _start_of(process)
        self.has_run, self.has_ended = False, False
        self._process, self._pids, self._was_alive = process, {process.pid}, True

    def look(self, archive: Archive) -> None:
        # Its end counts only once the runs have been read again, since it may just have made one.
        self.has_ended, self._was_alive = not self._was_alive, _lives(self._process.pid)
        with contextlib.suppress(psutil.Error):
            self._pids |= {child.pid for child in self._process.children(recursive=True)}
        self.has_run |= any(
            identity.pid in self._pids and identity.started > self.started
            for identity in (file.identity for file in archive.overviews)
            if not identity.stands_in
        )


class Wait:
    def __init__(
        self, names: Sequence[str], sources: Sequence[str], until: Expression | None
    ) -> None:
        """A name may be a recording, which is then a source of all its runs."""
        self._words, self._sources, self._until = names, sources, until
        self._paths = [name for name in names if os.path.exists(name)]
        self._choices: dict[str | None, _Choice] = {}
        self._have_older_runs: set[str | None] = set()
        self._reruns: dict[str | None, dict[psutil.Process, _Rerun]] = {}
        self._directories: set[str] = set()
        self.runs: list[Run] = []
        self.archive = Archive([], may_be_empty=True)
        self._began = time.monotonic()
        self._gone: set[int] = set()
        self._looked_at, self._launches = 0.0, list[LaunchEntry]()

    @property
    def _names(self) -> list[str | None]:
        return [word for word in self._words if word not in self._paths] or [None]

    def until_settled(self, seconds: float) -> int:
        """Returns the exit status. Raises ValueError if there is no such run, nor one coming."""
        deadline = self._began + seconds
        allowance = Allowance(_SHARE, shortest=_SHORTEST_REST_SECONDS)
        while True:
            seen, cpu, began = _local_entries(), time.process_time(), time.monotonic()
            if (status := self._look(is_patient=seconds < math.inf)) is not None:
                return status
            allowance.spend(time.process_time() - cpu, began)
            if time.monotonic() >= deadline:
                return TIMED_OUT
            earliest = 2 * time.monotonic() - began
            while (left := min(allowance.due, deadline) - time.monotonic()) > 0:
                time.sleep(min(left, _TICK_SECONDS))
                if time.monotonic() > earliest and _local_entries() != seen:
                    break

    def remark(self) -> str:
        """Returns the end of a sentence on why the wait may have been in vain."""
        if missing := [name for name in self._names if name not in self._choices]:
            if missing[0] in self._have_older_runs:
                return ", and a job that is starting here has made no newer run yet"
            return f", and {_no_run(missing[0])}"
        known = vocabulary_of(self.archive.runs, self.archive.kinds)
        values = self._until.values if self._until and known else ()
        problems = (known.problem(value) for value in values if known)
        return next((f", and {problem}" for problem in problems if problem), "")

    def _look(self, *, is_patient: bool) -> int | None:
        """Looks twice if a process is found gone, since it may have ended after the reading."""
        gone, status = len(self._gone), self._look_once(is_patient)
        return status if status is None or len(self._gone) == gone else self._look_once(is_patient)

    def _look_once(self, is_patient: bool) -> int | None:
        self._looked_at, self._launches = time.time(), local_launches()
        living = {entry.id for entry in local_publishers()}
        jobs = {} if all(name in self._choices for name in self._names) else _young_jobs()
        # A job that is starting may yet make a run with the name of a folder.
        if not self._choices and any(map(may_hide_run, self._paths)):
            nearby = self._open(self._sources).runs
            self._paths = [path for path in self._paths if is_path(path, nearby)]
            self.runs = []  # If a folder's logs drop out here, that is not the end of a run.
        archive = self._open([*self._sources, *self._paths])
        self._launches += local_launches()
        for name in (name for name in self._names if name not in self._choices):
            if choice := self._choose(name, archive, jobs, is_patient):
                self._choices[name] = choice
        ids = {run for choice in self._choices.values() for run in choice.runs_in(archive)}
        if self._paths:
            ids |= set(archive.files) if None in self._names else set()
        if self.runs and not ids:
            # A worker that has no file yet is unseen for as long as it does not answer.
            if any(p.identity.id in living for run in self.runs for p in run.processes):
                return None
            raise ValueError(
                "the run has ended without a recording, or that was deleted, so how it ended "
                "cannot be told; leave record= on"
            )
        self.archive = archive = archive.only(ids)
        forget_older_gaps(archive, min(archive.runs.started.values(), default=math.inf))
        self._directories |= {f.about.directory for f in archive.overviews if f.about.directory}
        self.runs = measure_runs(archive, [FINDINGS, *(self._until.values if self._until else ())])
        statuses = list(map(self._status_of, self.runs))
        if len(self._choices) < len(self._names) or None in statuses:
            return None
        is_met = self._until is not None and any(map(self._until.matches, self.runs))
        have_ended = all(run.outcome != "running" for run in self.runs)
        return None if have_ended and not is_met and self._goes_on() else int(any(statuses))

    def _open(self, named: Sequence[str]) -> Archive:
        """Opens the sources, and the directories in which the chosen runs record.

        A run that records elsewhere is otherwise found only for as long as it is live.
        """
        # A job that is starting has yet to make its directory.
        sources = [s for s in named if "://" in s or os.path.exists(s)]
        archive = self.archive.holding([])
        if sources or not named:
            archive = open_archive(sources, may_be_empty=True)
        known = {file.about.directory for file in archive.overviews}
        if not (others := sorted(filter(os.path.isdir, self._directories - known))):
            return archive
        return archive.holding([*archive.overviews, *Archive(others, may_be_empty=True).overviews])

    def _status_of(self, run: Run) -> int | None:
        """Returns None while the run is to be waited for."""
        if self._until and self._until.matches(run):
            return 0
        if run.outcome == "unknown" and any(map(self._is_exiting, run.processes)):
            return None
        if run.outcome != "running":
            return int(run.outcome != "finished" or _has_final_finding(run))
        return 1 if _has_final_finding(run) else None

    def _is_exiting(self, process: Presence) -> bool:
        """Tells whether a process has closed its run, and is yet to add its exit status."""
        age = self._looked_at - process.last_heard
        if not process.awaits_status or age > _EXIT_SECONDS:
            return False
        is_here = process.identity.host == os.uname().nodename
        return self._lives(process.identity.pid) if is_here else age < _UNSEEN_EXIT_SECONDS

    def _lives(self, pid: int) -> bool:
        if not _lives(pid):
            self._gone.add(pid)
        return pid not in self._gone

    def _goes_on(self) -> bool:
        """Tells whether the launch that is waited for may yet start another run."""
        if (choice := self._choices.get(None)) is None:
            return False
        if any(launch.id in choice.launches for launch in self._launches):
            return True
        last = max((p for run in self.runs for p in run.processes), key=lambda p: p.last_heard)
        is_recent = self._looked_at - _SWEEP_SECONDS < last.last_heard <= time.time()
        return is_recent and self._lives(last.identity.pid)

    def _choose(
        self, name: str | None, archive: Archive, jobs: _Jobs, is_patient: bool
    ) -> _Choice | None:
        registry = archive.runs
        if name is None:
            runs = list(latest(archive).files)
        else:
            runs = sorted(runs_called(name, registry), key=registry.started.__getitem__)[-1:]
        processes = [process for run in runs for process in registry.members(run)]
        started = max((process.identity.started for process in processes), default=0.0)
        self._have_older_runs |= {name} if runs else set()
        is_certain = name is None and not all(map(may_hide_run, self._paths))
        if name is not None and runs:
            is_certain = is_id_of(name, runs[0]) or not all(p.ended for p in processes)
        heard = {file.identity.launch for file in archive.overviews}
        # A launch that has a run may go on to make one of that name, which is awaited for long only
        # if there is none to take instead.
        grace = 0.0 if name is None else _STARTING_SECONDS if runs else math.inf
        if not is_certain:
            jobs = {job: words for job, words in jobs.items() if _start_of(job) > started}
            reruns = self._reruns_of(name, runs, jobs, archive, started)
            is_rerunning = not all(rerun.has_ended for rerun in reruns)
            if jobs or is_rerunning or _is_launching(self._launches, started, heard, grace):
                return None
            if reruns:
                raise PlotcastError(
                    notices.printable(
                        f"{reruns[0].script} was started after the last run, and has ended without "
                        "a run of its own; see what it printed"
                    )
                )
        if runs:
            return _Choice(archive, runs, is_launch=name is None)
        if not is_patient and time.monotonic() - self._began > _UNSEEN_START_SECONDS:
            raise ValueError(
                notices.printable(
                    f"{_no_run(name)}, and no job is starting here; see `plotcast runs`, or give "
                    "--timeout to wait for one"
                )
            )
        return None

    def _reruns_of(
        self,
        name: str | None,
        runs: list[str],
        jobs: _Jobs,
        archive: Archive,
        after: float,
    ) -> list[_Rerun]:
        """Returns the processes seen so far that were to follow those runs, and have no run.

        Only a parent learns an exit status, so a job is told from other processes by its script.
        """
        processes = [process for run in runs for process in archive.runs.members(run)]
        if self._paths or not (processes and all(process.ended for process in processes)):
            return []
        scripts = {_script(str(p.about.provenance.get("command")).split()) for p in processes}
        scripts |= {f"{archive.runs.name(run)}.py" for run in runs}
        known = self._reruns.setdefault(name, {})
        for process, words in jobs.items():
            if process not in known and (script := _script(words)) and script in scripts:
                known[process] = _Rerun(process, script)
        for rerun in known.values():
            rerun.look(archive)
        return [rerun for rerun in known.values() if rerun.started > after and not rerun.has_run]


def _script(words: list[str]) -> str | None:
    """Returns the file name of the script in a command, or else of the last module after -m."""
    words = [word.strip("'") for word in words]  # A recorded command is quoted as for a shell.
    files = [os.path.basename(word) for word in words if word.endswith(".py")]
    modules = [word for flag, word in itertools.pairwise(words) if flag == "-m"]
    return next(iter(files or [f"{m.rpartition('.')[2]}.py" for m in modules[-1:]]), None)


def _has_final_finding(run: Run) -> bool:
    return any(not finding.may_pass for finding in run.findings)


def _no_run(name: str | None) -> str:
    return "there is no run" if name is None else f"no run has the name or id {name!r}"


def _local_entries() -> set[str]:
    with contextlib.suppress(PlotcastError, OSError):
        return set(os.listdir(Registry().directory))
    return set()


def _lives(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        is_ours = process == psutil.Process() or process in psutil.Process().parents()
        return not is_ours and process.status() != psutil.STATUS_ZOMBIE
    return False


def _is_launching(launches: list[LaunchEntry], after: float, heard: set[str], grace: float) -> bool:
    """Tells whether a launch here began after that time. `heard` ones count for `grace` seconds."""
    return any(
        launch.id not in heard or time.time() - launch.started < grace
        for launch in launches
        if launch.started > after and launch.directory == os.getcwdb()
    )


def _young_jobs() -> _Jobs:
    """Returns the commands of the young processes in this directory."""
    here, myself, jobs = os.getcwd(), psutil.Process(), _Jobs()
    ancestors = {myself, *myself.parents()}
    after = time.time() - _STARTING_SECONDS
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if _start_of(process) > after and process not in ancestors and process.cwd() == here:
                parent = process.parent()
                is_helper = parent and parent not in ancestors and _is_python(parent.cmdline())
                if _may_be_job(words := process.cmdline()) and not is_helper:
                    jobs[process] = words
    return jobs


def _start_of(process: psutil.Process) -> float:
    """Returns when the process started, in Unix seconds.

    On Linux, psutil counts from the time of the boot, which it knows only to a second.
    """
    if not hasattr(time, "CLOCK_BOOTTIME"):
        return process.create_time()
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted + process.create_time() - psutil.boot_time()


def _is_python(words: list[str]) -> bool:
    return os.path.basename("".join(words[:1])).startswith("python")


def _may_be_job(words: list[str]) -> bool:
    names = list(map(os.path.basename, words[:4]))
    if "plotcast" in names[:3]:
        return "run" in names
    return _is_python(words) and not is_own_command(words)
