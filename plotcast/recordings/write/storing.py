"""Keeps track of how far the disk has confirmed a recorder's files, and tells the journal."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from plotcast.plots import Scalar
from plotcast.recordings import disks
from plotcast.recordings.write.appender import Appender
from plotcast.support import notices


class Progress(NamedTuple):
    """How far a recorder had come at one moment."""

    request: int
    series_request: int
    values: Counter[str]
    """By kind."""


class Sync:
    """One sync of some files. It may take long, so it can run beside the writing."""

    def __init__(self, directory: str, files: list[Appender], covers: Progress) -> None:
        self.covers = covers
        self._directory, self._files = directory, files
        self._thread: threading.Thread | None = None
        self._error: OSError | None = None
        self._can_sync = True
        self.is_done = False

    def start(self, on_done: Callable[[], None]) -> None:
        def run() -> None:
            self._run()
            on_done()

        with contextlib.suppress(RuntimeError):  # At exit, no thread is to be had.
            thread = threading.Thread(target=run, name="plotcast-sync", daemon=True)
            thread.start()
            self._thread = thread
        if self._thread is None:
            run()

    def wait(self) -> bool:
        """Runs it, unless it was started. Returns False if this disk cannot sync an open file."""
        if self._thread:
            self._thread.join()
        elif not self.is_done:
            self._run()
        if self._error:
            raise self._error
        return self._can_sync

    def _run(self) -> None:
        self._can_sync = not self._files or disks.abilities_of(self._directory).can_sync
        for file in self._files:
            try:
                if self._can_sync:
                    file.sync()
                else:
                    file.give_up_mending()
            except OSError as error:
                self._error = error
        self.is_done = True


class Losses(NamedTuple):
    """What a recording lacks at its end. The counters are by kind."""

    lost: Counter[str]
    doubtful: Counter[str]
    """The disk has not confirmed them, and no journal is known to have them."""
    kept: int = 0
    """How many points the journal has that the file may lack."""

    def less_journal(self, newest: int | None, passed_over: int) -> "Losses":
        """Takes out the points that the journal will add to the file.

        The journal has the `newest` points, or an unknown part of them. It can only add to the
        file's end, so it cannot make up for those that later points have `passed_over`.
        """
        lost, doubtful = self.lost.copy(), self.doubtful.copy()
        left_out, unconfirmed = lost[Scalar.kind] - passed_over, doubtful[Scalar.kind]
        if newest is None:
            lost[Scalar.kind], doubtful[Scalar.kind] = passed_over, left_out + unconfirmed
            return Losses(+lost, +doubtful)
        kept = min(newest, left_out + unconfirmed)
        lost[Scalar.kind] -= min(kept, left_out)
        doubtful[Scalar.kind] -= max(0, kept - left_out)
        return Losses(+lost, +doubtful, kept)

    def describe(self, directory: str, problem: str, journal: str | None) -> str:
        """`journal` is where the rest of the run is kept, if anywhere."""
        lacks = [
            f"{verb} {', '.join(f'{count:,} of {kind}' for kind, count in counts.items())}"
            for verb, counts in (("lacks", self.lost), ("may lack", self.doubtful))
            if counts
        ]
        text = f"the recording in {directory} {', and '.join(lacks) or 'lacks its end'}: {problem}"
        if journal is None:
            return text
        points = f"{notices.counted(self.kept, 'point')}, " if self.kept else ""
        return (
            f"{text}. The journal in {os.path.dirname(journal)} keeps {points}the summary and the "
            "outcome, and the next plotcast job or reader on this host adds them"
        )
