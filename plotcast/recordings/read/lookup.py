"""Finds values in one file through its offset table."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from plotcast.plots import Scalar
from plotcast.recordings import chunks, index
from plotcast.recordings.bundling import BundleParts
from plotcast.recordings.chunks import Data, Meta, OffsetTable, Pointer, Status
from plotcast.recordings.read.reader import DamageError, Reader
from plotcast.store.bundles import Ints, Roster


class Lookup:
    """Searches the offset table, or walks the file if that is damaged, so no data is lost with it.

    A series begins with its sealed points. Its loose ones follow, and may repeat some of those.
    """

    def __init__(
        self, reader: Reader, report: Callable[[DamageError], None], *, with_bundles: bool = True
    ) -> None:
        """A caller that goes through `bundles` by itself can have searches leave them out."""
        self._with_bundles = with_bundles
        self.newest_gap = 0
        """The offset of the last chunk that it passed over without learning what that held."""
        self._reader, self._report = reader, report
        self._tables: dict[int, Meta] = {}
        try:
            self._tops = self._from_checkpoint()
        except DamageError as error:
            report(error)
            self._tops = self._walked(len(chunks.START))

    def plots(self) -> dict[str, tuple[str, int]]:
        """Returns each name's kind, and about how many values it has."""
        found: dict[str, tuple[str, int]] = {}
        for table in self._tops:
            for name, listing in table.plots.items():
                count = sum(pointer.count for pointer in listing.pointers)
                found[name] = (listing.kind, found.get(name, ("", 0))[1] + count)
        found.pop(index.BUNDLES, None)
        by_roster: dict[Roster, Ints] = {}
        for parts in self.bundles():
            by_roster[parts.roster] = np.add(by_roster.get(parts.roster, 0), parts.counts)
        bundled: Counter[str] = Counter()
        for roster, counts in by_roster.items():
            bundled.update(dict(zip(roster.names, counts.tolist(), strict=True)))
        for name, count in bundled.items():
            found[name] = (Scalar.kind, found.get(name, ("", 0))[1] + count)
        return found

    def names(self) -> set[str]:
        """Returns the names that the tables list, which leaves out those in bundles."""
        return {name for table in self._tops for name in table.plots} - {index.BUNDLES}

    def bundles(self) -> Iterator[BundleParts]:
        for is_loose in (False, True):
            offsets = self._listed(index.BUNDLES, -math.inf, math.inf, is_loose, backwards=False)
            yield from filter(None, map(self._bundle_at, offsets))

    def offsets(self, name: str, low: float = -math.inf, high: float = math.inf) -> Iterator[int]:
        """Yields the offsets of the chunks that may have those steps, the sealed ones first."""
        for is_loose in (False, True):
            yield from self._search(name, low, high, is_loose, backwards=False)

    def newest_first(self, name: str, low: float, high: float, *, is_loose: bool) -> Iterator[int]:
        return self._search(name, low, high, is_loose, backwards=True)

    def _search(
        self, name: str, low: float, high: float, is_loose: bool, *, backwards: bool
    ) -> Iterator[int]:
        own = self._listed(name, low, high, is_loose, backwards=backwards)
        if not (self._with_bundles and any(index.BUNDLES in table.plots for table in self._tops)):
            return own
        shared = (
            offset
            for offset in self._listed(index.BUNDLES, low, high, is_loose, backwards=backwards)
            if (parts := self._bundle_at(offset)) and name in parts.roster.numbers
        )
        return heapq.merge(own, shared, reverse=backwards)

    def _bundle_at(self, offset: int) -> BundleParts | None:
        try:
            meta = self._reader.chunk_at(offset).meta
        except DamageError as error:
            self._pass_over(error)
            return None
        return (
            meta.parts if isinstance(meta, Data) and isinstance(meta.parts, BundleParts) else None
        )

    def _pass_over(self, error: DamageError) -> None:
        self.newest_gap = max(self.newest_gap, error.offset)
        self._report(error)

    def _listed(
        self, name: str, low: float, high: float, is_loose: bool, *, backwards: bool
    ) -> Iterator[int]:
        def descend(table: OffsetTable) -> Iterator[int]:
            listed: list[Pointer] = table.plots[name].pointers if name in table.plots else []
            for pointer in reversed(listed) if backwards else listed:
                if pointer.low <= high and pointer.high >= low and pointer.offset not in seen:
                    seen.add(pointer.offset)
                    below = table.level and self._table_at(pointer.offset, table.level - 1)
                    yield from descend(below) if below else [pointer.offset]

        given: set[int] = set()
        seen: set[int] = set()  # A malformed table may name one node any number of times.
        while True:
            tops = [table for table in self._tops if table.loose == is_loose]
            try:
                for table in reversed(tops) if backwards else tops:
                    for offset in descend(table):
                        if offset not in given:
                            given.add(offset)
                            yield offset
                return
            except DamageError as error:
                self._report(error)
                self._tops = self._walked(len(chunks.START))
                seen.clear()

    def _from_checkpoint(self) -> list[OffsetTable]:
        if not (offset := self._reader.last_checkpoint):
            return self._walked(len(chunks.START))
        header, status = self._reader.chunk_at(offset)
        if not isinstance(status, Status) or status.tables is None:
            raise self._reader.damage(offset, "it is no checkpoint")
        return [*map(self._table_at, dict.fromkeys(status.tables)), *self._walked(header.end)]

    def _table_at(self, offset: int, level: int | None = None) -> OffsetTable:
        if (table := self._tables.get(offset)) is None:
            table = self._tables[offset] = self._reader.chunk_at(offset).meta
        if (
            not isinstance(table, OffsetTable)
            or level not in (None, table.level)
            or table.level > 16
        ):
            raise self._reader.damage(offset, "it is not the table that was named")
        return table

    def _walked(self, offset: int) -> list[OffsetTable]:
        """Returns tables for the sealed and the loose chunks from `offset` on, by walking them."""
        tables = [OffsetTable(0, {}), OffsetTable(0, {}, loose=True)]
        for header, meta in self._reader.walk(offset, self._pass_over):
            if isinstance(meta, Data):
                index.list_parts(tables[header.is_loose].plots, header.offset, meta)
        return tables
