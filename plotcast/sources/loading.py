"""Reads recordings as they are now, into catalogs."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

import msgspec

from plotcast import environment, notices
from plotcast.errors import MessageError, RecordingError
from plotcast.importers.importer import with_imports
from plotcast.limits import Limits, resolve_limits
from plotcast.plots import Scalar
from plotcast.plots.series import POINT_BYTES
from plotcast.plots.style import STYLES_NAME
from plotcast.progress import Progress, ignore_progress, part_of
from plotcast.recordings.read.finding import PathLike, introduce
from plotcast.recordings.read.frame_cache import hold_frames
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.playback import Playback
from plotcast.recordings.read.reader import Reader
from plotcast.store.board import Board
from plotcast.store.identity import Identity, new_id
from plotcast.store.liveness import Presence
from plotcast.store.runs import Runs
from plotcast.store.store import Store
from plotcast.store.traces import TraceCatalog

_OBJECT_BYTES = 2048  # roughly, of a histogram


def load(
    path: PathLike,
    *paths: PathLike,
    allow_code: bool | None = None,
    limits: Limits | None = None,
    refresh: bool = False,
) -> Board:
    """The Board of recordings, event files or metric logs. Each path is a file or a directory.

    A damaged chunk is warned about, and its values count as missing. `refresh` purges the cache
    of converted logs.
    """
    archive = Archive(
        with_imports([path, *paths], refresh=refresh), allow_code=allow_code, limits=limits
    )
    return Board(archive.catalog(older_frames=True))


class Archive:
    """Some recordings, which can be read whole or a few plots at a time."""

    def __init__(
        self,
        paths: Sequence[PathLike],
        *,
        allow_code: bool | None = None,
        limits: Limits | None = None,
        run: str | None = None,
        launches: Collection[str] | None = None,
    ) -> None:
        """With `run`, they all appear as one new run of that name. `launches` selects files."""
        self.damage: list[str] = []
        self._limits = resolve_limits(limits)
        self._trusted = environment.flag("allow_code", allow_code)
        found = introduce(paths, self._limits)
        self._files = [
            (file, status)
            for file, status in found
            if status.identity and (launches is None or status.identity.launch in launches)
        ]
        self.identities = [status.identity for _, status in self._files if status.identity]
        self._stand_ins: dict[str, Identity] = {}
        if run is not None:
            launch = new_id()
            self._stand_ins = {
                each.id: msgspec.structs.replace(
                    each, id=new_id(), run=run, launch=launch, resume=False
                )
                for each in self.identities
            }
        self._once = notices.Once()
        self._counts = {each.id: Counter[str]() for each in self.identities}  # values by name
        self.kinds: dict[str, str] = {}
        """Of the plots that the offset tables list."""
        for (path, _), identity in zip(self._files, self.identities, strict=True):
            with Reader(path, self._limits) as reader:
                # Reading the data will come upon the same damage, and report it.
                for name, (kind, count) in Lookup(reader, lambda _: None).plots().items():
                    # At most the file's size, whatever the table claims.
                    self._counts[identity.id][name] += min(count, reader.size)
                    self.kinds[name] = kind

    def runs(self) -> list[str]:
        """As they were recorded."""
        return runs_of(self.identities).labels()

    def catalog(
        self,
        wanted: Callable[[str], bool] | None = None,
        *,
        older_frames: bool = False,
        progress: Progress = ignore_progress,
    ) -> TraceCatalog:
        """Within the limits, so long series may be thinned."""
        catalog = TraceCatalog()
        self.pour(catalog, wanted, older_frames=older_frames, progress=progress)
        return catalog

    def pour(
        self,
        catalog: TraceCatalog,
        wanted: Callable[[str], bool] | None,
        *,
        older_frames: bool = False,
        progress: Progress = ignore_progress,
        limits: Limits | None = None,
    ) -> None:
        store = Store(limits or self._limits, sys.maxsize, older_frames_share=1)

        def selects(name: str) -> bool:
            if name == STYLES_NAME:  # those of stand-ins would override the board's own
                return not self._stand_ins
            return wanted is None or wanted(name)

        room = min(store.limits.history_bytes, 2**34) // POINT_BYTES
        for number, ((path, status), own) in enumerate(
            zip(self._files, self.identities, strict=True)
        ):
            try:
                playback = Playback(
                    path,
                    status,
                    store,
                    self._report,
                    trusted=self._trusted,
                    wanted=selects,
                    identity=self._stand_ins.get(own.id, own),
                    expected={
                        name: min(room, count) for name, count in self._counts[own.id].items()
                    },
                )
            except MessageError as error:
                raise RecordingError(f"cannot read {notices.printable(path)}: {error}") from None
            for share in playback.in_slices():
                progress((number + share) / len(self._files))
        hold_frames(store, store.limits.frame_cache_bytes if older_frames else 0, self._report)
        changed = store.take_changed()
        catalog.absorb(
            store.liveness.take_changed(), {key: store.tracks[key].snapshot() for key in changed}
        )

    def unthinned(
        self, wanted: Callable[[str], bool], progress: Progress = ignore_progress
    ) -> Iterator[TraceCatalog]:
        """Each wanted plot is whole in one of these. Only a single plot can pass the cap."""
        sizes: Counter[str] = Counter()
        for counts in self._counts.values():
            for name, count in counts.items():
                sizes[name] += count * (
                    POINT_BYTES if self.kinds[name] == Scalar.kind else _OBJECT_BYTES
                )
        groups: list[set[str]] = [set()]
        filled = 0
        for name in sorted(filter(wanted, sizes)):
            if groups[-1] and filled + sizes[name] > self._limits.history_bytes:
                groups.append(set())
                filled = 0
            groups[-1].add(name)
            filled += sizes[name]
        limits = msgspec.structs.replace(self._limits, history_bytes=2**62)
        for number, group in enumerate(groups):
            catalog = TraceCatalog()
            self.pour(
                catalog,
                _member_of(group, sizes, wanted if number == 0 else None),
                progress=part_of(progress, number, len(groups)),
                limits=limits,
            )
            yield catalog

    def _report(self, text: str) -> None:
        if self._once.warn(text, text):
            self.damage.append(text)


def runs_of(identities: Sequence[Identity]) -> Runs:
    runs = Runs()
    for each in identities:
        runs.admit(Presence(each, "finished", each.started, "file"))
    return runs


def _member_of(
    group: Collection[str], listed: Collection[str], takes_unlisted: Callable[[str], bool] | None
) -> Callable[[str], bool]:
    """A plot whose values were all lost is in no table, but must not go unnoticed."""
    return lambda name: (
        name in group or bool(takes_unlisted and name not in listed and takes_unlisted(name))
    )
