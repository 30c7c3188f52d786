"""Finds live runs for an Archive, so that tables, checks and exports have them too."""

import contextlib
import glob
import os
import time
from collections.abc import Sequence

from plotcast.errors import PlotcastError
from plotcast.limits import Limits
from plotcast.recordings.chunks import START
from plotcast.recordings.places import files_of
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.read.overview import Overview
from plotcast.sources.naming import resolve_sources
from plotcast.sources.receiver import Receiver
from plotcast.store.identity import is_among, stands_in_for
from plotcast.store.liveness import Presence
from plotcast.store.plot_source import HeldPlots
from plotcast.store.store import Store
from plotcast.support import locks
from plotcast.support.ids import new_id
from plotcast.support.notices import printable
from plotcast.transport.local.discovery import LaunchEntry, PublisherEntry, Registry, ViewerEntry

_PATIENCE_SECONDS = 5.0
_QUIET_SECONDS = 0.3  # A relay introduces its publishers a few at a time.


class LiveRuns:
    """The live runs that were asked for. Those that record are read from their own files."""

    def __init__(
        self, names: Sequence[str] | None, addresses: Sequence[str], limits: Limits, gaps: Gaps
    ) -> None:
        """Takes this host's runs with these names or ids, or all if None, and all at addresses."""
        self.publishers: set[str] = set()
        self.received: list[Overview] = []
        """What the publishers without a file on this host have logged so far."""
        directories: list[str] = []
        unrecorded = []
        entries = local_publishers(gaps)
        named = [e for e in entries if names is None or is_among(names, e.identity.run, e.run_id)]
        for entry in entries:
            if entry in named or stands_in_for(entry.identity, (e.identity for e in named)):
                self.publishers.add(entry.id)
                if directory := _directory_with_file(entry):
                    directories.append(directory)
                else:
                    unrecorded.append(entry)
        if unrecorded or addresses:
            self._receive(unrecorded, addresses, limits, gaps)
        # A short job may have made its file and ended before it could be asked.
        heard = {file.identity.id for file in self.received}
        directories += filter(
            None, (_directory_with_file(e) for e in unrecorded if e.id not in heard)
        )
        self.directories = list(dict.fromkeys(directories))
        """Where the others record. These may also hold runs that are not live."""

    def _receive(
        self, entries: list[PublisherEntry], addresses: Sequence[str], limits: Limits, gaps: Gaps
    ) -> None:
        sources = [*addresses, *(address for e in entries for address in e.addresses[-1:])]
        selection, network = resolve_sources(sources, listen=None, multicast=False, key=None)
        registry, own = Registry(), ViewerEntry(id=new_id(), selection=selection)
        receiver = Receiver(registry, own, registry.claim(own), limits, network=network)
        with contextlib.closing(receiver):
            started = time.monotonic()
            while (late := _late(receiver, entries, addresses, time.monotonic() - started)) and (
                time.monotonic() - started < _PATIENCE_SECONDS
            ):
                time.sleep(0.02)
            receiver.check()
        store = receiver.sink.store
        with receiver.lock:
            presences = list(store.liveness.presences.values())
            self.received = [_received(store, known) for known in presences if not known.evicted]
        self.publishers.update(file.identity.id for file in self.received)
        if len(self.received) < len(presences):
            gaps.add("some runs gave way, since there are too many plots; raise Limits.plots", "")
        for what in late:
            text = f"{what} did not send all of its plots in {_PATIENCE_SECONDS:.0f} s"
            gaps.add(printable(text), "")


def _directory_with_file(entry: PublisherEntry) -> str | None:
    """Returns where a publisher records, once its file there says whose it is."""
    if directory := entry.membership and entry.membership.recording:
        with contextlib.suppress(OSError):
            sizes = map(os.path.getsize, files_of(directory, entry.identity))
            return directory if max(sizes, default=0) > len(START) else None
    return None


def _received(store: Store, presence: Presence) -> Overview:
    publisher = presence.identity.id
    names = store.names.get(publisher, ())
    return Overview(
        path=f"(live)/{publisher}",
        identity=presence.identity,
        writer=presence.identity.host,
        last_heard=presence.last_heard,
        state=presence.state,
        is_torn=False,
        attributes=presence.attributes,
        about=presence.about,
        received=HeldPlots({name: store.tracks[publisher, name].snapshot() for name in names}),
    )


def local_publishers(gaps: Gaps | None = None) -> list[PublisherEntry]:
    with contextlib.suppress(PlotcastError):  # Without a runtime directory there is none.
        return Registry().publishers() if gaps is None else publishers_in(Registry(), gaps)
    return []


def local_launches() -> list[LaunchEntry]:
    with contextlib.suppress(PlotcastError):
        return Registry().launches()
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
    """Names the workers and addresses from which more is to be expected."""
    living = {entry.id for entry in local_publishers()}
    with receiver.lock:
        presences, caught_up = receiver.sink.store.liveness.presences, receiver.sink.caught_up
        identities = [entry.identity for entry in entries if entry.id in living]
        identities += [known.identity for known in presences.values() if not known.ended]
        late = [f"worker {i.worker} of run {i.run!r}" for i in identities if i.id not in caught_up]
        unanswered = receiver.tcp.unanswered if receiver.tcp else []
    return [
        *dict.fromkeys(late),
        *(addresses if addresses and waited < _QUIET_SECONDS else unanswered),
    ]
