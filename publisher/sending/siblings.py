"""Notes which of the job's other processes on this host died, and when.

A launcher ends all ranks soon after one of them is killed. Afterwards, only this tells them apart.
"""

import contextlib
import os
import time
from collections.abc import Collection

import zmq

from plotcast.journal.directory import Journal
from plotcast.store.activity import Outlived
from plotcast.store.identity import Identity
from plotcast.support.process_states import EXIT_CODE_FIELD, stat_fields
from plotcast.transport.local.discovery import PublisherEntry

# A worker watches those that started next after it, in a ring, so that every one is watched.
_MOST_WATCHED = 4
_MOST_NOTED = 16


class Siblings:
    def __init__(self, own: Identity, poller: zmq.Poller) -> None:
        self.outlived: tuple[Outlived, ...] = ()
        self.is_lowest = False
        """Whether its rank was the lowest of those on this host, when it last looked."""
        self._own, self._poller = own, poller
        self._watched: dict[int, PublisherEntry] = {}

    def watch(self, living: list[PublisherEntry]) -> bool:
        """Watches some of the job's other workers, and tells whether it has any on this host."""
        own = self._own
        ranks = [
            entry
            for entry in living
            if (entry.identity.launch, entry.identity.run) == (own.launch, own.run)
            and not (entry.identity.parent or entry.id == own.id)
        ]
        workers = [own.worker, *(entry.identity.worker for entry in ranks)]
        self.is_lowest = min(workers, key=lambda name: (len(name), name)) == own.worker
        others = [entry for entry in ranks if entry.identity.pid != own.pid]
        others.sort(key=lambda entry: entry.identity.started < own.started)
        self.close()
        for entry in others[:_MOST_WATCHED]:
            with contextlib.suppress(OSError, AttributeError):
                self._watched[descriptor := os.pidfd_open(entry.identity.pid)] = entry
                self._poller.register(descriptor, zmq.POLLIN)
        return bool(ranks)

    def handle(self, ready: Collection[object]) -> bool:
        """Notes the processes that have ended, and tells whether one died without closing."""
        before = self.outlived
        for descriptor in [watched for watched in self._watched if watched in ready]:
            entry, now = self._watched[descriptor], time.time()
            signal = _fatal_signal(entry.identity.pid)
            self._forget(descriptor)
            with contextlib.suppress(OSError):
                if signal or Journal(entry.shared_memory, entry.id).is_abandoned:
                    self.outlived = (*self.outlived, Outlived(entry.id, now, signal))[-_MOST_NOTED:]
        return self.outlived is not before

    def close(self) -> None:
        for descriptor in list(self._watched):
            self._forget(descriptor)

    def _forget(self, descriptor: int) -> None:
        del self._watched[descriptor]
        self._poller.unregister(descriptor)
        os.close(descriptor)


def _fatal_signal(pid: int) -> int:
    """Returns the signal that killed a process, or 0. It shows until the launcher reaps that."""
    with contextlib.suppress(OSError, IndexError, ValueError):
        return int(stat_fields(pid)[EXIT_CODE_FIELD]) & 0x7F
    return 0
