"""What a recording lacks when it is closed, and how the user is told."""

import os
from collections import Counter
from typing import NamedTuple

from plotcast.plots import Scalar
from plotcast.support import notices


class Losses(NamedTuple):
    """What a recording lacks at its end. The counters are by kind."""

    lost: Counter[str]
    doubtful: Counter[str]
    """The values that the disk has not confirmed, and that no journal is known to have."""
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
        """Returns the warning for the user. `journal` is the directory of one that is kept."""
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
