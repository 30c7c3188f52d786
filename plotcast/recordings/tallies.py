"""The highest tally of each plot in a file, for its end."""

from array import array
from collections.abc import Iterable

import numpy as np

from plotcast.plots import Scalar
from plotcast.store.bundles import Bundle, Ints, Roster
from plotcast.store.tally import Tally, highest

_COUNTS = 3  # logged, dropped and implicit


class Tallies:
    def __init__(self) -> None:
        self.roster, self.kinds, self._counts = Roster(), list[str](), array("q")

    def __len__(self) -> int:
        return len(self.roster)

    def get(self, name: str) -> Tally | None:
        if (number := self.roster.numbers.get(name)) is None:
            return None
        counts = self._counts[number * _COUNTS : (number + 1) * _COUNTS]
        return Tally(name, self.kinds[number], *counts)

    def table(self) -> Ints:
        """Returns a copy of the counts, with a row for each plot of the roster."""
        return np.array(self._counts, np.int64).reshape(-1, _COUNTS)

    def all(self) -> list[Tally]:
        counts = (self._counts[field::_COUNTS] for field in range(_COUNTS))
        return list(map(Tally, self.roster.names, self.kinds, *counts))

    def add(self, tallies: Iterable[Tally]) -> None:
        for tally in tallies:
            if known := self.get(tally.name):
                tally, at = highest(known, tally), self.roster.numbers[tally.name] * _COUNTS
            else:
                at = self.roster.add(tally.name) * _COUNTS
                self.kinds.append(tally.kind)
            counts = (tally.logged, tally.dropped, tally.implicit)
            self._counts[at : at + _COUNTS] = array("q", counts)

    def add_bundle(self, bundle: Bundle) -> None:
        if (numbers := self.roster.translate(bundle)).min() < 0:
            new = bundle.roster.at(bundle.numbers[numbers < 0])
            self.roster.extend(new)
            self.kinds += [Scalar.kind] * len(new)
            self._counts.frombytes(bytes(len(new) * _COUNTS * self._counts.itemsize))
            numbers = self.roster.translate(bundle)
        logged, _, implicit = np.frombuffer(self._counts, np.int64).reshape(-1, _COUNTS).T
        logged[numbers] = np.maximum(logged[numbers], bundle.ends)
        implicit[numbers] = np.maximum(implicit[numbers], bundle.implicit)
