"""Where a Store keeps its tracks, and the bundles whose points no track has taken yet.

Giving each of 5,000 tracks its one point would cost more than all else. So a bundle is only put on
its publisher's shelf. A track takes its points when it is looked up, and all tracks do once the
bundles are large enough to be worth it. A scalar that nobody has looked up has no track until then.
"""

from array import array
from collections.abc import Iterator, Mapping

import numpy as np

from plotcast.plots.series import POINT_BYTES
from plotcast.store.bundles import Bundle, DenseStretch, Ints, Roster, merged
from plotcast.store.tally import highest
from plotcast.store.tracks import ScalarTrack, Track

Key = tuple[str, str]  # publisher id, plot name

_MOST_BUNDLES = 256
# Once tracks have searched so many bundles in a row, the other tracks are likely to follow.
_MOST_SEARCHES = 1024


class Shelf:
    """The tracks of one publisher, by their numbers in its roster."""

    def __init__(self) -> None:
        self.roster = Roster()
        self.bundled_bytes = 0
        self._tracks: list[Track | None] = []
        # Each scalar's end, with and without the bundles. Other kinds have -1.
        self._ends, self._taken = array("q"), array("q")
        self.bundles: list[Bundle] = []
        """A scalar that has no track has all its points in these."""
        self._searches = 0

    def get(self, name: str) -> Track | None:
        if (number := self.roster.numbers.get(name)) is None:
            return None
        if self._taken[number] < self._ends[number]:
            self._fill(number)
        return self._tracks[number]

    def add(self, track: Track) -> None:
        self.roster.add(track.tally.name)
        self._tracks.append(track)
        for ends in (self._ends, self._taken):
            ends.append(0 if isinstance(track, ScalarTrack) else -1)

    def add_names(self, names: list[str]) -> None:
        """Adds scalars without tracks. Their first points must follow at once, in a bundle."""
        self.roster.extend(names)
        self._tracks += [None] * len(names)
        for ends in (self._ends, self._taken):
            ends.frombytes(bytes(ends.itemsize * len(names)))

    def note_end(self, track: ScalarTrack) -> None:
        """Call this after giving a track points of its own."""
        number = self.roster.numbers[track.tally.name]
        self._ends[number] = self._taken[number] = track.end

    def end_of(self, name: str) -> int:
        """Returns a scalar's end without making its track, or -1 for any other name."""
        number = self.roster.numbers.get(name)
        return -1 if number is None else self._ends[number]

    def ends(self, numbers: Ints) -> Ints:
        """Returns the ends of those scalars, with -1 for other kinds, and for the number -1."""
        if not self._ends:
            return numbers
        return np.where(numbers < 0, -1, np.frombuffer(self._ends, np.int64)[numbers])

    def add_bundle(self, bundle: Bundle) -> None:
        """Takes a bundle by this roster, each of whose stretches begins at its scalar's end."""
        np.frombuffer(self._ends, np.int64)[bundle.numbers] = bundle.ends
        self.bundles.append(bundle)
        self.bundled_bytes += bundle.nbytes
        self._searches = 0
        if len(self.bundles) >= _MOST_BUNDLES:
            self.unpack()

    def unpack(self) -> None:
        """Gives all tracks their points."""
        taken = np.array(self._taken, np.int64)
        rests = [b.select(b.starts >= taken[b.numbers]) for b in self.bundles]
        self.bundles, self.bundled_bytes = [], 0
        if bundles := list(filter(None, rests)):
            whole = merged(bundles)
            for number, stretch in zip(whole.numbers.tolist(), whole.stretches(), strict=True):
                self._give(number, stretch)

    def tracks(self) -> Iterator[Track]:
        """Yields the tracks that there are, without giving them the points in the bundles."""
        return filter(None, self._tracks)

    @property
    def untaken_bytes(self) -> int:
        return (sum(self._ends) - sum(self._taken)) * POINT_BYTES

    def _fill(self, number: int) -> None:
        if self._searches > _MOST_SEARCHES:
            self.unpack()
            return
        found: list[DenseStretch] = []
        for bundle in reversed(self.bundles):
            self._searches += 1
            if len(positions := np.flatnonzero(bundle.numbers == number)):
                found.append(bundle.stretch(positions[0]))
                if found[-1].start == self._taken[number]:
                    break
        for stretch in reversed(found):
            self._give(number, stretch)

    def _give(self, number: int, stretch: DenseStretch) -> None:
        tally, start, data = stretch
        if (track := self._tracks[number]) is None:
            track = self._tracks[number] = ScalarTrack(tally)
        assert isinstance(track, ScalarTrack)
        track.tally = highest(track.tally, tally)
        track.extend(data, start, tally.logged, None)
        self._taken[number] = tally.logged


class Tracks(Mapping[Key, Track]):
    """All tracks of a Store. One that is looked up has all its points, until the next are added."""

    def __init__(self, shelves: Mapping[str, Shelf]) -> None:
        self._shelves = shelves

    def __getitem__(self, key: Key) -> Track:
        if (track := self._shelves[key[0]].get(key[1])) is None:
            raise KeyError(key)
        return track

    def __contains__(self, key: object) -> bool:
        if not isinstance(key, tuple) or key[0] not in self._shelves:
            return False
        return key[1] in self._shelves[key[0]].roster.numbers

    def __iter__(self) -> Iterator[Key]:
        for publisher, shelf in self._shelves.items():
            yield from ((publisher, name) for name in shelf.roster.names)

    def __len__(self) -> int:
        return sum(len(shelf.roster) for shelf in self._shelves.values())
