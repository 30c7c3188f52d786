"""The agent: a helper process that speaks for one watched process when no Publisher does.

The monitor cannot publish, since that needs numpy and ZeroMQ, which a job must be free to import in
its own way. Being outside has more uses. The agent sees the process stop, hold the GIL or die, and
it still has what native code wrote just before an abort. It also copies that to the real stderr.

It starts with the standard library alone, and imports the rest only if a stand-in is needed. Most
short jobs with a Publisher need none. It ends when the process has, and its channel is empty.
"""

import contextlib
import marshal
import os
import select
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING, Any

from plotcast.publisher.monitor import link, native
from plotcast.publisher.monitor.monitor import Carrier, Fact
from plotcast.support import monitor_folders
from plotcast.support.importing import import_late
from plotcast.support.process_states import (
    EXIT_CODE_FIELD,
    FLAGS_FIELD,
    IS_EXITING,
    is_dying,
    stat_fields,
)

if TYPE_CHECKING:
    from plotcast.publisher.stand_in import StandIn

_STAND_IN_AFTER_SECONDS = 1.5
_TICK_SECONDS = 0.5
_DRAIN_SECONDS = 0.5
_IGNORED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGTTOU")


class WatchedProcess:
    """The agent's copy of a Monitor, and what it has seen of that process for itself."""

    def __init__(self, folder: str) -> None:
        self.folder: str | None = folder
        self.facts: dict[str, Fact] = {}
        self.carried, self.is_rank, self.turn = 0, False, (0, False)
        self.heard_at = self.alone_since = self.listened_at = time.time()
        self.gone_at: float | None = None
        self.status: int | None = None
        self.signal = 0
        self.lives_on = False
        """It has closed the pipe without ending, as by an exec."""
        self._received = b""
        self._end: tuple[float, list[bytes]] | None = None

    def fact(self, key: str) -> Any:
        return self.facts[key].value if key in self.facts else {}

    def listen(self, seconds: float) -> None:
        due = time.time() + seconds
        is_ready = select.select([link.FACTS], [], [], seconds)[0]
        self.listened_at = time.time()
        if not is_ready:
            if (late := self.listened_at - due) > _TICK_SECONDS:
                self.heard_at += late  # A job that was suspended along with us was not silent.
            return
        if not (data := os.read(link.FACTS, 2**20)):
            self._note_end()
            return
        had_publishers = self.fact("publishers").get("are_open")
        self._received, self.heard_at = self._received + data, time.time()
        while len(received := self._received) > link.LENGTH_BYTES:
            head, rest = received[: link.LENGTH_BYTES], received[link.LENGTH_BYTES :]
            if (length := int.from_bytes(head, sys.byteorder)) > len(rest):
                break
            news = marshal.loads(rest[:length])
            self.facts = self.facts | {key: Fact(*fact) for key, fact in news.items()}
            self._received = rest[length:]
        self.carried = self.fact("publishers").get("carried", 0)
        self.alone_since = time.time() if had_publishers else self.alone_since

    @property
    def is_stopped(self) -> bool:
        return self._stat(0) in (b"T", b"t")

    @property
    def is_running(self) -> bool:
        return self._stat(0) == b"R"

    @property
    def is_dying(self) -> bool:
        return is_dying(self.fact("process")["pid"]) or self._end is not None

    @property
    def needs_stand_in(self) -> bool:
        """Whether there is anything to say that no Publisher has said."""
        publishers, exit = self.fact("publishers"), self.fact("exit")
        if "process" not in self.facts:
            return False
        if "exit" not in self.facts:
            is_alone = time.time() - self.alone_since > _STAND_IN_AFTER_SECONDS
            return self.gone_at is not None or (is_alone and not publishers["are_open"])
        if publishers["are_open"]:  # It has left by `os._exit`, and they have been flushed.
            return False
        path = os.path.join(str(self.folder), monitor_folders.OUTPUT)
        has_printed = publishers["output"] and os.path.getsize(path) > self.carried
        may_have_victims = exit.get("ending") and self.fact("role").get("jobs")
        return bool(not publishers["has_published"] or has_printed or may_have_victims)

    # A stand-in is no Publisher of the process, so the monitor need not know of it.

    def add(self, carrier: Carrier) -> None:
        pass

    def remove(self, carrier: Carrier, carried: int) -> None:
        pass

    def note_logging_thread(self) -> None:
        pass

    def conclude(self) -> None:
        pass

    def await_end(self) -> None:
        """Runs on a thread of its own, as the main one may be importing when the process dies."""
        poller = select.poll()
        poller.register(link.FACTS, select.POLLHUP)
        poller.poll()
        self._end = self._look_at_end()

    def _look_at_end(self) -> tuple[float, list[bytes]]:
        """Returns the time, and what the kernel shows only until the parent reaps the process."""
        with contextlib.suppress(OSError, KeyError):
            return time.time(), stat_fields(self.fact("process")["pid"])
        return time.time(), []

    def _note_end(self) -> None:
        own = self._look_at_end()
        self.gone_at, fields = self._end or own
        self.status = self._received[0] if len(self._received) == 1 else None
        fields = fields or own[1]
        with contextlib.suppress(IndexError):
            self.lives_on = not int(fields[FLAGS_FIELD]) & IS_EXITING
            code = int(fields[EXIT_CODE_FIELD])
            self.signal = code & 0x7F
            if self.status is None and code and not self.signal:  # It has called `_exit` in C.
                self.status = code >> 8

    def _stat(self, field: int) -> bytes:
        with contextlib.suppress(OSError, IndexError):
            return stat_fields(self.fact("process")["pid"])[field]
        return b""


def _relay(process: WatchedProcess, log: int) -> None:
    """Copies the channel until all who can write into it are gone."""
    is_open, is_terminal = True, os.isatty(link.CHANNEL)
    with contextlib.suppress(OSError):  # That is how a pseudo-terminal ends.
        while is_open:
            if select.select([link.CHANNEL], [], [], 1.0 if is_terminal else None)[0]:
                os.write(link.BUSY_WRITER, b"!")
                try:
                    is_kept = process.fact("publishers").get("output", True)
                    is_open = native.copy_waiting(
                        link.CHANNEL, link.REAL_STDERR, log if is_kept else None
                    )
                except BlockingIOError:  # The monitor has taken it, since we seemed to be stuck.
                    pass
                finally:
                    os.read(link.BUSY_READER, 1)
            if is_terminal:
                native.copy_size(link.REAL_STDERR, link.CHANNEL)
    # The channel stays open, or the job's end of it would read as ready for ever.
    os.close(link.REAL_STDERR)


def _speak_for(process: WatchedProcess, relay: threading.Thread | None) -> None:
    stand_in: StandIn | None = None
    has_answered = False
    while process.gone_at is None:
        process.listen(_TICK_SECONDS if stand_in is None else 2 * _TICK_SECONDS)
        if process.gone_at is not None and relay:
            relay.join(_DRAIN_SECONDS)
        if stand_in is None and process.needs_stand_in:
            stand_in = import_late("plotcast.publisher.stand_in").StandIn(process)
        if stand_in:
            stand_in.update()
        if "exit" in process.facts and not has_answered:
            has_answered = True
            if stand_in and process.gone_at is None:
                stand_in.store_exit()
            os.close(link.RECEIPTS)
    if stand_in:
        stand_in.close()


def main() -> None:
    folder, descriptors = sys.argv[1], int(sys.argv[2])
    for name in _IGNORED:
        signal.signal(signal.Signals[name], signal.SIG_IGN)
    with contextlib.suppress(OSError):
        os.setsid()
    # A launcher may wait until all copies of one of the job's descriptors are closed.
    os.closerange(descriptors, os.sysconf("SC_OPEN_MAX"))
    for descriptor in range(link.FACTS, descriptors):
        os.set_inheritable(descriptor, False)
    process, relay = WatchedProcess(folder), None
    threading.Thread(target=process.await_end, daemon=True).start()
    if descriptors > link.CHANNEL:
        log = os.open(os.path.join(folder, monitor_folders.OUTPUT), os.O_WRONLY | os.O_APPEND)
        relay = threading.Thread(target=_relay, args=(process, log))
        relay.start()
    try:
        _speak_for(process, relay)
    finally:
        if process.gone_at is not None:
            monitor_folders.remove_folder(folder)
        else:  # The monitor sees this as our end, and takes over.
            os._exit(1)


if __name__ == "__main__":
    main()
