"""Some recordings as they are now, which can be read whole or a few plots at a time."""

import copy
import functools
import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

import msgspec

from plotcast import environment, notices
from plotcast.errors import MessageError, RecordingError
from plotcast.limits import Limits, resolve_limits
from plotcast.plots import Scalar
from plotcast.plots.series import POINT_BYTES, is_system
from plotcast.plots.style import STYLES_NAME
from plotcast.progress import Progress, ignore_progress, part_of
from plotcast.recordings.read.finding import PathLike, introduce
from plotcast.recordings.read.frame_cache import hold_frames
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.overview import Overview
from plotcast.recordings.read.playback import Playback
from plotcast.recordings.read.reader import Reader
from plotcast.recordings.recovery import recover_journals
from plotcast.sources.overviews import by_run, runs_of, with_edits, with_membership, with_silence
from plotcast.store.identity import new_id
from plotcast.store.store import Store
from plotcast.store.traces import TraceCatalog

_OBJECT_BYTES = 2048  # roughly, of a histogram
_UNLIMITED = 2**62


class Archive:
    def __init__(
        self,
        paths: Sequence[PathLike],
        *,
        allow_code: bool | None = None,
        limits: Limits | None = None,
        gaps: Gaps | None = None,
        may_be_empty: bool = False,
    ) -> None:
        self.gaps = Gaps() if gaps is None else gaps
        self._limits = resolve_limits(limits)
        self._trusted = environment.flag("allow_code", allow_code)
        self._has_styles = True
        self.kept_alive: object = None
        """What owns its temporary files."""
        recover_journals()
        files = introduce(paths, self._limits, self.gaps.add, may_be_empty=may_be_empty)
        self._hold(with_edits(list(map(with_silence, files)), self.gaps.add))

    def only(self, runs: Collection[str]) -> "Archive":
        """The runs with those ids, without the gaps of the others."""
        others = [file for run, files in self.files.items() if run not in runs for file in files]
        unrelated = {path for file in others for path in (file.path, os.path.dirname(file.path))}
        chosen = self.holding(
            [file for run in self.files if run in runs for file in self.files[run]]
        )
        unrelated -= {os.path.dirname(each.path) for each in chosen.overviews}
        chosen.gaps.paths = {
            t: path for t, path in self.gaps.paths.items() if path not in unrelated
        }
        return chosen

    def as_new_run(self, name: str) -> "Archive":
        """For showing it beside others, even itself. Its styles would override theirs."""
        run_id, files = new_id(), []
        ids = {publisher: new_id() for publisher in self.runs.presences}
        for file in self.overviews:
            identity = msgspec.structs.replace(file.identity, id=ids[file.identity.id], run=name)
            about = msgspec.structs.replace(file.about, edit=None)
            membership = msgspec.structs.replace(
                self.runs.memberships[file.identity.id], run_id=run_id
            )
            renamed = msgspec.structs.replace(file, identity=identity, about=about)
            files.append(with_membership(renamed, membership))
        archive = self.holding(files)
        archive._has_styles = False
        return archive

    def holding(self, files: list[Overview]) -> "Archive":
        archive = copy.copy(self)
        archive.gaps = copy.deepcopy(self.gaps)
        archive._hold(sorted(files, key=lambda each: each.identity.started))
        return archive

    @property
    def kinds(self) -> dict[str, str]:
        """By name, of the plots that the offset tables list. Of several kinds, scalar wins."""
        return self._listing()[0]

    def catalog(
        self,
        wanted: Callable[[str], bool] | None = None,
        *,
        older_frames: bool = False,
        every_run: bool = False,
        progress: Progress = ignore_progress,
    ) -> TraceCatalog:
        """Within the limits, so long series may be thinned, and the oldest runs may give way."""
        catalog, limits = TraceCatalog(), self._limits
        if every_run:
            limits = msgspec.structs.replace(limits, plots=_UNLIMITED)
        self.pour(catalog, wanted, older_frames=older_frames, progress=progress, limits=limits)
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
            if name == STYLES_NAME:
                return self._has_styles
            return wanted is None or (wanted(name) and not is_system(name))

        room = min(store.limits.history_bytes, 2**34) // POINT_BYTES
        counts = self._listing()[1]
        for number, file in enumerate(self.overviews):
            try:
                playback = Playback(
                    file,
                    store,
                    functools.partial(self.gaps.add, path=file.path),
                    trusted=self._trusted,
                    wanted=selects,
                    expected={name: min(room, count) for name, count in counts[file.path].items()},
                )
            except MessageError as error:
                shown = notices.printable(file.path)
                raise RecordingError(f"cannot read {shown}: {error}") from None
            for share in playback.in_slices():
                progress((number + share) / len(self.overviews))
        room = store.limits.frame_cache_bytes if older_frames else 0
        hold_frames(store, room, functools.partial(self.gaps.add, path=""))
        changed = store.take_changed()
        catalog.absorb(
            store.liveness.take_changed(), {key: store.tracks[key].snapshot() for key in changed}
        )

    def unthinned(
        self, wanted: Callable[[str], bool], progress: Progress = ignore_progress
    ) -> Iterator[TraceCatalog]:
        """Each wanted plot is whole in one of these. Only a single plot can pass the limits."""
        kinds, counts = self._listing()
        sizes, tracks = Counter[str](), Counter[str]()
        for name, count in (pair for each in counts.values() for pair in each.items()):
            sizes[name] += count * (POINT_BYTES if kinds[name] == Scalar.kind else _OBJECT_BYTES)
            tracks[name] += 1
        groups: list[set[str]] = [set()]
        size = count = 0
        for name in sorted(filter(wanted, sizes)):
            size, count = size + sizes[name], count + tracks[name]
            if groups[-1] and (size > self._limits.history_bytes or count > self._limits.plots):
                groups.append(set())
                size, count = sizes[name], tracks[name]
            groups[-1].add(name)
        limits = msgspec.structs.replace(self._limits, history_bytes=_UNLIMITED, plots=_UNLIMITED)
        for number, group in enumerate(groups):
            catalog = TraceCatalog()
            self.pour(
                catalog,
                _member_of(group, sizes, wanted if number == 0 else None),
                progress=part_of(progress, number, len(groups)),
                limits=limits,
            )
            yield catalog

    def _hold(self, files: list[Overview]) -> None:
        self.runs = runs_of(files)
        # A guess depends on all files, so it is fixed here for any part of them.
        self.overviews = [
            f if f.about.membership else with_membership(f, self.runs.memberships[f.identity.id])
            for f in files
        ]
        self.files = by_run(self.overviews, self.runs)
        """By run."""
        self._listed: tuple[dict[str, str], dict[str, dict[str, int]]] | None = None

    def _listing(self) -> tuple[dict[str, str], dict[str, dict[str, int]]]:
        """Each name's kind; and by file, how many values each name has."""
        if self._listed is None:
            kinds, counts = dict[str, str](), dict[str, dict[str, int]]()
            for file in self.overviews:
                with Reader(file.path, self._limits) as reader:
                    # Reading the data will come upon the same damage, and report it.
                    plots = Lookup(reader, lambda _: None).plots()
                plots = {name: each for name, each in plots.items() if not is_system(name)}
                kinds |= {n: kind for n, (kind, _) in plots.items() if kinds.get(n) != Scalar.kind}
                # At most the file's size, whatever the table claims.
                counts[file.path] = {name: min(n, reader.size) for name, (_, n) in plots.items()}
            self._listed = kinds, counts
        return self._listed


def _member_of(
    group: Collection[str], listed: Collection[str], takes_unlisted: Callable[[str], bool] | None
) -> Callable[[str], bool]:
    """A plot whose values were all lost is in no table, but must not go unnoticed."""
    return lambda name: (
        name in group or bool(takes_unlisted and name not in listed and takes_unlisted(name))
    )
