"""A warning says that something looks wrong, where a finding says that something went wrong."""

import msgspec

from plotcast.analysis.diagnosis.finding import Finding
from plotcast.support.notices import printable


class RunWarning(Finding, frozen=True, kw_only=True):
    """It has a finding's attributes, and is shown like one, but no verdict depends on it.

    Its `step` is the one at which the trouble began, and its headline says that in its own words.
    """

    def __hash__(self) -> int:
        return hash(self.identity)

    def in_run(self, run_id: str, label: str) -> "RunWarning":
        return msgspec.structs.replace(
            self,
            run=label,
            run_id=run_id,
            headline=printable(self.headline),
            details=tuple(map(printable, self.details)),
        )
