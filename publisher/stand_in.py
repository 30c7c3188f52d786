"""A stand-in: the sender through which the agent publishes another process's facts.

To the transports and the recordings it is a publisher like any other, which logs nothing. It cannot
know which run its job has open, so readers join it to one; see store/stand_ins.py.
"""

import contextlib
import os
import pickle
import sys
import time
from typing import Any, Protocol

import msgspec

from plotcast.inputs.secrets import adopt_secrets
from plotcast.journal.output import SecretsReader
from plotcast.journal.reader import MUTE_SECONDS
from plotcast.publisher.options import Options, options_of
from plotcast.publisher.run.description import Description
from plotcast.publisher.run.ending import UNKNOWN, to_ending
from plotcast.publisher.sending.registration import Subject
from plotcast.publisher.sending.reports import Watcher
from plotcast.publisher.sending.sender import Sender
from plotcast.store.activity import Death, Silence
from plotcast.store.attributes import Ending
from plotcast.support.cgroups import count_oom_kills
from plotcast.support.monitor_folders import SECRETS

_STORE_SECONDS, _READING_SECONDS = 2.0, 10.0
_OWN_VARIABLES = (b"PYTHONPATH", b"OMP_NUM_THREADS", b"OPENBLAS_NUM_THREADS")


class KnownProcess(Watcher, Protocol):
    """What the agent knows of the process; see `WatchedProcess`."""

    heard_at: float
    listened_at: float
    gone_at: float | None
    status: int | None
    signal: int
    lives_on: bool

    def fact(self, key: str) -> Any: ...
    @property
    def is_stopped(self) -> bool: ...
    @property
    def is_running(self) -> bool: ...
    @property
    def is_dying(self) -> bool: ...


class StandIn:
    def __init__(self, process: KnownProcess) -> None:
        self._process, self._variables, self._readable = process, None, 0
        self._secrets = SecretsReader(os.path.join(str(process.folder), SECRETS))
        self._take_on_surroundings()
        known, role = process.fact("process"), process.fact("role")
        subject = Subject(known["id"], known["pid"], role["started"])
        self._options = options = self._options_for(subject)
        self._sender = sender = Sender(
            options,
            Description(None, ()),
            watcher=process,
            subject=subject,
            versions=lambda: process.fact("versions"),
        )
        self._silence: Silence | None = None
        self._told_silence: Silence | None = None
        self._last_news: dict[str, object] = {}
        sender.watch = self._tell

    def update(self) -> None:
        """Takes in what the agent has heard. The sender's thread passes it on within a second."""
        process = self._process
        self._take_on_surroundings()
        if process.gone_at is None:
            seconds = process.listened_at - process.heard_at
            is_mute = seconds >= MUTE_SECONDS and "exit" not in process.facts
            silence = Silence(
                process.heard_at, seconds, process.is_stopped, is_running=process.is_running
            ) if is_mute else None  # fmt: skip
            known = self._silence
            is_news = not (known and silence) or seconds > 1.05 * known.seconds
            # A process that is being killed counts as running, which would hide that it hung.
            if is_news and not (silence and process.is_dying):
                self._silence = silence

    def store_exit(self) -> None:
        """Stores the ending now, since other ranks may fail while this one slowly shuts down."""
        ending = self._ending()
        self._sender.foresee(msgspec.structs.replace(ending, is_over=ending.outcome == "failed"))
        self._sender.flush(_STORE_SECONDS, viewers=False)

    def close(self) -> None:
        process, sender, ending = self._process, self._sender, self._ending()
        if ending.outcome == "killed":
            memory = sender.reports.memory
            is_starved = memory is not None and count_oom_kills(memory.events) > memory.kills
            death = Death(ending.time, is_whole=True, is_out_of_memory=is_starved)
            self._last_news = {"death": death, "signal": process.signal}
        else:
            sender.foresee(ending)
        self._tell_whose_turn()
        deadline = time.monotonic() + _READING_SECONDS
        while sender.is_open and sender.reports.is_behind and time.monotonic() < deadline:
            sender.flush(_STORE_SECONDS, viewers=False)
        sender.begin_close(ending)
        sender.wait_closed()

    def _tell_whose_turn(self) -> None:
        """Leaves the output to an open Publisher, and takes it over if the process has died."""
        reports, publishers = self._sender.reports, self._process.fact("publishers")
        has_died = self._process.gone_at is not None and "exit" not in self._process.facts
        reports.is_paused = publishers["are_open"] and not has_died
        is_heard = self._process.gone_at is None and "exit" not in self._process.facts
        reports.readable = self._readable if is_heard and not self._silence else None
        reports.wants_output = self._options.output and publishers["output"]
        reports.wants_code = publishers["code"] and (has_died or not publishers["has_published"])

    def _tell(self) -> None:
        """Runs on the sender's thread."""
        self._tell_whose_turn()
        reports = self._sender.reports
        if (silence := self._silence) is not self._told_silence:
            self._told_silence = silence
            reports.report("silence", silence)
        if self._last_news:  # The last words have a crash's line, so they go out with the death.
            reports.explain_end(self._ending().time)
        while self._last_news:
            reports.report(*self._last_news.popitem())

    def _ending(self) -> Ending:
        process, exit = self._process, self._process.fact("exit")
        moment = exit.get("time") or process.gone_at or time.time()
        is_ray = (self._options.rendezvous or "").startswith("ray-")  # Ray kills its idle workers.
        if "exit" not in process.facts and process.status is None:
            is_killed = not (process.lives_on or is_ray)
            return Ending(outcome="killed", time=moment) if is_killed else UNKNOWN
        ending = to_ending(exit["ending"]) if exit.get("ending") else None
        if ending and (ending.outcome == "interrupted" or "status" not in exit):
            return ending
        ending = msgspec.structs.replace(
            ending or Ending(outcome="unknown", time=moment),
            by_status=("finished", "failed"),
            status=exit.get("status"),
        )
        is_known = exit.get("is_final") or process.gone_at is not None
        status = process.status if process.status is not None else exit.get("status")
        if status is None or not is_known:
            return msgspec.structs.replace(ending, outcome="unknown")
        return ending.with_status(status)

    def _options_for(self, subject: Subject) -> Options:
        """Derives the options from the process's Publisher or adapter, or else its variables."""
        pickled, publishers = self._process.fact("options"), self._process.fact("publishers")
        options: Options = pickle.loads(pickled) if pickled else options_of(may_wait=False)
        return msgspec.structs.replace(
            options,
            run_id=subject.process[:12],
            worker=self._process.fact("role")["rank"] or options.worker,
            resume=False,
            viewer=None,
            network=msgspec.structs.replace(options.network, listen=None),
            output=options.output and publishers["output"],
        )

    def _take_on_surroundings(self) -> None:
        """Takes the process's variables, command and secrets, so as to mask as it would."""
        if (variables := self._process.fact("variables")) is not self._variables:
            self._variables = variables
            for name in variables.keys() - _OWN_VARIABLES:
                with contextlib.suppress(OSError, ValueError):
                    os.environb[name] = variables[name]
        adopt_secrets(self._secrets.news())
        if command := self._process.fact("command"):
            sys.orig_argv, sys.argv = command
        self._readable = self._process.fact("log_size") or 0
