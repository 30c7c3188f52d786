"""Carries what the monitor knows into a sender's Store and journal.

The same class serves a Publisher, which reads its own process's Monitor, and a stand-in, which
reads the copy that the agent keeps.
"""

import contextlib
import itertools
import os
import pickle
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import msgspec
import numpy as np

from plotcast.inputs.secrets import known_count, known_secrets, masked_text
from plotcast.journal.directory import Journal
from plotcast.journal.output import SecretsReader, last_words
from plotcast.plots import Scalar, Text
from plotcast.plots.series import OUTPUT_NAME, POINT_STRUCT, SAMPLES_NAME, SYSTEM_PREFIX
from plotcast.publisher.monitor.monitor import Carrier, Fact
from plotcast.publisher.options import Options
from plotcast.publisher.sending.packing import Packer
from plotcast.publisher.sending.printed import OutputCarrier
from plotcast.publisher.sending.system import Subscription
from plotcast.store.activity import Activity, Memory, Profile, Raised, Role
from plotcast.store.attributes import Attribute, Attributes, Ending
from plotcast.store.identity import Identity
from plotcast.store.samples import Piece
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record
from plotcast.support import monitor_folders, notices

_TYPES: dict[str, Any] = {"activity": Activity | None, "profile": Profile, "role": Role}
_READING_SECONDS, _MASKING_SECONDS = 0.1, 0.4
_LAST_WORDS_AFTER_SECONDS = 2.0
_LONGEST_ERROR = 2000
_NOT_JOURNALED = ("profile", "printed", "samples")  # A killed run can be explained without these.


class Watcher(Protocol):
    """A Monitor, or the agent's copy of one."""

    facts: dict[str, Fact]
    folder: str | None
    carried: int
    is_rank: bool
    turn: tuple[int, bool]

    def add(self, carrier: Carrier) -> None: ...
    def remove(self, carrier: Carrier, carried: int) -> None: ...
    def note_logging_thread(self) -> None: ...
    def conclude(self) -> None: ...


class Reports:
    """Only the sender's thread may use it, but for its constructor and `note_logging_thread`."""

    def __init__(
        self,
        watcher: Watcher | None,
        options: Options,
        identity: Identity,
        progress: Callable[[], object],
        journal: Journal | None,
    ) -> None:
        """A child process that has inherited its Publisher has no `watcher`."""
        self.wants_stacks, self.wants_output = options.stacks, options.output
        self.wants_code = options.code and (options.worker == "0" or not options.worker.isdecimal())
        """Rank 0 keeps the code for all. Another does if it turns out to be the lowest here."""
        self.progress = progress
        self.is_paused = False
        """A stand-in leaves the output and the system metrics to an open Publisher."""
        self.readable: int | None = None
        """If set, the log is read only up to this size, since later secrets may not be known."""
        self.memory: Memory | None = None
        self._watcher, self._options, self._journal = watcher, options, journal
        self._stands_in = identity.stands_in
        self._revisions = itertools.count(1)
        self._kept: dict[str, Fact] = {}
        self._sent: dict[str, int] = {}
        self._attributes: Attributes = {}
        self._counts: Counter[str] = Counter()
        self._secrets: dict[str, bool] = {}  # the process's, as they are in its folder
        self._secrets_file: SecretsReader | None = None
        self._shared = self._explained = -1
        self._log, self._folder, self._origin = -1, "", 0
        self._output: OutputCarrier | None = None
        self._turn, self._samples = 0, (0, False)  # the revision of them that was taken last
        self._sealed: deque[tuple[str, int]] = deque(maxlen=16)
        self._packer = Packer(is_eager=not identity.stands_in)
        self._system: Subscription | None = None
        if watcher is not None:
            self._open(watcher)
            if options.system:
                self._system = Subscription(
                    identity.pid, os.path.dirname(options.record or "") or "."
                )

    def pickled_options(self) -> bytes:
        return pickle.dumps(self._options)

    def note_logging_thread(self) -> None:
        if self._watcher:
            self._watcher.note_logging_thread()

    def note_other_workers(self) -> None:
        """Has the process compared with the others of its run, though no launcher placed it."""
        if self._watcher:
            self._watcher.is_rank = True

    def note_first_worker(self) -> None:
        self.wants_code = self._options.code

    def start(self) -> None:
        if self._system:
            self._system.start()

    def report(self, key: str, value: object, *, is_sent: bool = True) -> None:
        """Sets an attribute. It is kept in case of a kill, and sent by the next `pour`."""
        news = {key: Attribute(next(self._revisions), msgspec.msgpack.encode(value))}
        if self._journal and key not in _NOT_JOURNALED:
            self._journal.describe(news)
        if is_sent:
            self._attributes |= news

    def share_secrets(self) -> None:
        """Tells the log's other readers what to mask, since they may lack the job's config."""
        if self._folder and self.wants_output and known_count() != self._shared:
            self._shared, path = known_count(), os.path.join(self._folder, monitor_folders.SECRETS)
            if new := {k: v for k, v in known_secrets().items() if k not in self._secrets}:
                with contextlib.suppress(OSError, UnicodeError), open(path, "ab") as file:
                    file.write(msgspec.json.encode(new) + b"\n")
                self._secrets |= new

    def pour(self, store: Store, publisher: str, *, is_urgent: bool = False) -> None:
        """Moves the news into the Store. Call it about once a second."""
        if self._watcher:
            self._take_facts(self._watcher.facts.copy(), is_last=False)
            self._take_output(store, publisher, _READING_SECONDS, is_urgent=is_urgent)
            self._take_samples(store, publisher, self._watcher)
            self._take_code(self._watcher, is_urgent=is_urgent, is_last=False)
            activity = self._kept["activity"].value if "activity" in self._kept else None
            if activity and (still := activity.get("still", 0)) >= _LAST_WORDS_AFTER_SECONDS:
                self._explain(still)
            self._take_metrics(store, publisher)
        self._describe(store, publisher)

    @property
    def is_behind(self) -> bool:
        """Whether there is output that has yet to be read."""
        output = self._output if self._watcher and self.wants_output else None
        return output is not None and not self.is_paused and output.offset < self._log_size()

    def conclude(self, store: Store, publisher: str, seconds: float, ending: Ending) -> None:
        """Does the last `pour`, and reads output for at most `seconds`.

        Unless the run has finished, it also reports the last activity and the last words.
        """
        is_well = ending.outcome == "finished"
        if self._watcher:
            self._watcher.conclude()
            self._take_facts(self._watcher.facts.copy(), is_last=not is_well)
            self._take_output(store, publisher, seconds, is_urgent=True, is_last=True)
            self._take_samples(store, publisher, self._watcher)
            self._take_code(self._watcher, is_urgent=True, is_last=True)
            if not is_well:
                self.explain_end(ending.time)
            self._take_metrics(store, publisher)
        self._describe(store, publisher)

    def explain_end(self, ended: float) -> None:
        """Reports the last words, also if a pause has had them reported before.

        They are those around the time when the work `ended`, if that is known, since a shutdown or
        an agent's start may take seconds more.
        """
        if self._watcher:
            self._explained = -1
            self._explain(max(0.0, time.time() - ended) if ended else 0.0)

    def close(self) -> None:
        watcher, self._watcher, self._folder = self._watcher, None, ""
        if self._system:
            self._system.close()
        if watcher:
            watcher.remove(self, self._output.offset if self._output else self._log_size())
            os.close(self._log)

    def _open(self, watcher: Watcher) -> None:
        try:
            watcher.add(self)
            self._folder = folder = str(watcher.folder)
            self._log = os.open(os.path.join(folder, monitor_folders.OUTPUT), os.O_RDONLY)
        except OSError as error:
            watcher.remove(self, 0)
            self._watcher, self._folder = None, ""
            notices.warn(
                f"cannot watch this process ({notices.describe(error)}), so its hangs and its "
                "output are not seen; make room, or set PLOTCAST_SHM_DIR"
            )
            return
        self._secrets_file = SecretsReader(os.path.join(folder, monitor_folders.SECRETS))
        name, origin = monitor_folders.name_of(folder), watcher.carried
        self._origin, self._turn = origin, watcher.turn[0]
        if self.wants_output:
            self._output = OutputCarrier(self._log, name, origin, self._secrets)
        if self._journal:
            self._journal.link_log(folder, name, origin, has_output=self.wants_output)
        self._take_facts({"role": watcher.facts["role"]}, is_last=False)

    def _take_facts(self, facts: Mapping[str, Fact], *, is_last: bool) -> None:
        for key, fact in facts.items():
            is_news = fact.news != self._sent.get(key) or (is_last and key == "activity")
            if self._kept.get(key) is fact and not is_news:
                continue
            self._kept[key], self._sent[key] = fact, fact.news
            if key == "problem":
                notices.warn(f"cannot sample the stacks: {notices.printable(fact.value[:500])}")
            elif key == "role" or (key in _TYPES and self.wants_stacks):
                try:
                    value = msgspec.convert(fact.value, _TYPES[key])
                except msgspec.ValidationError:  # A framework's oddity must not end the publishing.
                    continue
                self.report(
                    key, self._masked(value) if key == "activity" else value, is_sent=is_news
                )

    def _masked(self, activity: Activity | None) -> Activity | None:
        if activity is None or not (activity.error or activity.before):
            return activity
        error = activity.error
        text = masked_text(error.text, self._all_secrets())[:_LONGEST_ERROR] if error else ""
        return msgspec.structs.replace(
            activity,
            error=error and Raised(text, error.place),
            before=self._masked(activity.before),
        )

    def _all_secrets(self) -> dict[str, bool]:
        self._secrets |= self._secrets_file.news() if self._secrets_file else {}
        return self._secrets

    def _take_output(
        self,
        store: Store,
        publisher: str,
        seconds: float,
        *,
        is_urgent: bool,
        is_last: bool = False,
    ) -> None:
        known_secrets()  # This takes in the variables that the job has set since the last time.
        self.share_secrets()
        output, watcher = self._output, self._watcher
        if output is None or watcher is None or not self.wants_output:
            return
        with contextlib.suppress(OSError):
            # The size is taken first, so that every secret in that much of the log is known.
            if (size := self._log_size()) > output.offset:
                self._all_secrets()
            if self._stands_in and watcher.carried > output.offset:
                for piece in output.begin_again(watcher.carried):
                    self._add_packed(store, publisher, OUTPUT_NAME, piece.packed())
            if not self.is_paused:
                if self.readable is not None and not is_last:
                    size = min(size, self.readable)
                for piece in (output.last_pieces if is_last else output.pieces)(seconds, size):
                    self._add_packed(store, publisher, OUTPUT_NAME, piece.packed())
                if packed := output.attribute(is_urgent=is_urgent):
                    self.report("printed", packed)

    def _take_code(self, watcher: Watcher, *, is_urgent: bool, is_last: bool) -> None:
        """The packs are not kept in the journal, since every rank's would take shared memory."""
        if self.wants_code:
            facts = watcher.facts.copy()
            batches = [fact.value for key, fact in facts.items() if key.startswith("modules/")]
            seconds = _MASKING_SECONDS if is_urgent else _READING_SECONDS
            packs = self._packer.news(batches, seconds, is_urgent=is_urgent, is_last=is_last)
        else:
            packs = self._packer.withdrawn()
        self._attributes |= {k: Attribute(next(self._revisions), v) for k, v in packs.items()}

    def _take_samples(self, store: Store, publisher: str, watcher: Watcher) -> None:
        """A Publisher takes those since its start. A stand-in takes what no Publisher does."""
        fact = watcher.facts.get("samples")
        if fact is None or not self.wants_stacks or (fact.news, self.is_paused) == self._samples:
            return
        self._samples = (fact.news, self.is_paused)
        for piece in fact.value:
            is_ours = piece["turn"] >= self._turn and not (
                self.is_paused and piece["has_publisher"]
            )
            key = (piece["table"], piece["start"])
            if is_ours and piece["bins"] and key not in self._sealed:
                packed = msgspec.convert(piece, Piece).packed(level=6)
                if piece is fact.value[-1]:
                    self.report("samples", packed)
                else:
                    self._sealed.append(key)
                    self._add_packed(store, publisher, SAMPLES_NAME, packed)

    def _add_packed(self, store: Store, publisher: str, name: str, packed: bytes) -> None:
        index, tally = self._next(name, Text.kind)
        plot = Text(step=index, time=time.time(), utf8=np.frombuffer(packed, np.uint8))
        store.add_record(publisher, tally, Record(index, plot))

    def _explain(self, seconds_ago: float) -> None:
        with contextlib.suppress(OSError):
            if self._explained != (size := self._log_size()) > self._origin:
                self._explained = size
                words = last_words(self._log, self._origin, self._all_secrets(), seconds_ago, size)
                self.report("last_words", words if self.wants_output else words.without_text())

    def _take_metrics(self, store: Store, publisher: str) -> None:
        if self._system:
            self._system.own_bytes = store.history_bytes
        while self._system and self._system.samples:
            moment, values, memory, is_news = self._system.samples.popleft()
            self.memory = memory
            self.report("memory", memory, is_sent=is_news)
            for name, value in () if self.is_paused else values.items():
                index, tally = self._next(SYSTEM_PREFIX + name, Scalar.kind)
                point = memoryview(POINT_STRUCT.pack(index, value, moment))
                store.add_points(publisher, tally, point, index, index + 1, None)

    def _next(self, name: str, kind: str) -> tuple[int, Tally]:
        self._counts[name] = count = self._counts[name] + 1
        return count - 1, Tally(name, kind, count, 0, count)

    def _describe(self, store: Store, publisher: str) -> None:
        news, self._attributes = self._attributes, {}
        store.liveness.describe(publisher, news)

    def _log_size(self) -> int:
        return monitor_folders.log_size(self._log)
