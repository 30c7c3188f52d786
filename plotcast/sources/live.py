"""Live runs as recordings, so that tables, checks and exports need to read nothing else."""

import contextlib
import glob
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Sequence

from plotcast.errors import PlotcastError
from plotcast.limits import Limits
from plotcast.recordings.places import files_of
from plotcast.recordings.read.gaps import Gaps
from plotcast.sources.naming import Disk, resolve_sources
from plotcast.sources.receiver import Receiver
from plotcast.store.identity import is_among, new_id
from plotcast.store.liveness import State
from plotcast.support import locks
from plotcast.support.notices import printable
from plotcast.transport.local.discovery import PublisherEntry, Registry, ViewerEntry

_PATIENCE_SECONDS = 5.0
_QUIET_SECONDS = 0.3  # a relay tells of its publishers a few at a time


class LiveRuns:
    """The temporary recordings last as long as this does."""

    def __init__(
        self, names: Sequence[str] | None, addresses: Sequence[str], limits: Limits, gaps: Gaps
    ) -> None:
        """Of this host's runs, those with these names or ids, or all with None."""
        self.directories: list[str] = []
        """They may also hold runs that are not live."""
        self.states: dict[str, State] = {}
        """By publisher."""
        self.temporary: str | None = None
        unrecorded = []
        for entry in local_publishers(gaps):
            if names is None or is_among(names, entry.identity.run, entry.run_id):
                self.states[entry.id] = "live"
                directory = entry.membership and entry.membership.recording
                if directory and files_of(directory, entry.identity):
                    self.directories.append(directory)
                else:
                    unrecorded.append(entry)
        if unrecorded or addresses:
            self.temporary = tempfile.mkdtemp(prefix="plotcast-")
            weakref.finalize(self, _remove, self.temporary, os.getpid())
            self.directories.append(self.temporary)
            self._receive(unrecorded, addresses, limits, gaps)
        self.directories = list(dict.fromkeys(self.directories))

    def _receive(
        self, entries: list[PublisherEntry], addresses: Sequence[str], limits: Limits, gaps: Gaps
    ) -> None:
        sources = [*addresses, *(address for each in entries for address in each.addresses[-1:])]
        selection, network = resolve_sources(sources, listen=None, multicast=False, key=None)
        registry, own = Registry(), ViewerEntry(id=new_id(), selection=selection)
        disk = Disk(record=self.temporary)
        receiver = Receiver(registry, own, registry.claim(own), limits, network=network, disk=disk)
        with contextlib.closing(receiver):
            started = time.monotonic()
            while (late := _late(receiver, entries, addresses, time.monotonic() - started)) and (
                time.monotonic() - started < _PATIENCE_SECONDS
            ):
                time.sleep(0.02)
            receiver.check()
        presences = receiver.sink.store.liveness.presences
        self.states |= {publisher: each.state for publisher, each in presences.items()}
        for what in late:
            gaps.add(
                printable(f"{what} did not send all of its plots in {_PATIENCE_SECONDS:.0f} s"), ""
            )


def local_publishers(gaps: Gaps | None = None) -> list[PublisherEntry]:
    with contextlib.suppress(PlotcastError):  # then none can have registered
        return Registry().publishers() if gaps is None else publishers_in(Registry(), gaps)
    return []


def publishers_in(registry: Registry, gaps: Gaps) -> list[PublisherEntry]:
    """Returns the live workers, and adds a gap for each one whose entry cannot be read."""
    paths = glob.glob(os.path.join(glob.escape(registry.directory), f"*{PublisherEntry.suffix}"))
    entries = registry.publishers()  # This also removes the entries of dead workers.
    if registry.was_short_of_descriptors:
        gaps.add("some live workers cannot be listed; raise `ulimit -n`", registry.directory)
        return entries
    for path in set(paths) - {registry.path(entry.id, entry.suffix) for entry in entries}:
        with contextlib.suppress(OSError):
            if locks.is_locked(path):
                text = f"{path} is of a live worker, but cannot be read; upgrade plotcast"
                gaps.add(printable(text), path)
    return entries


def _late(
    receiver: Receiver, entries: list[PublisherEntry], addresses: Sequence[str], waited: float
) -> list[str]:
    living = {each.id for each in local_publishers()}
    with receiver.lock:
        presences, caught_up = receiver.sink.store.liveness.presences, receiver.sink.caught_up
        identities = [each.identity for each in entries if each.id in living]
        identities += [each.identity for each in presences.values() if not each.ended]
        late = [f"worker {i.worker} of run {i.run!r}" for i in identities if i.id not in caught_up]
        unanswered = receiver.tcp.unanswered if receiver.tcp else []
    return [
        *dict.fromkeys(late),
        *(addresses if addresses and waited < _QUIET_SECONDS else unanswered),
    ]


def _remove(directory: str, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(directory, ignore_errors=True)
