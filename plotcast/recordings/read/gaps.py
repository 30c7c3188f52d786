"""What a reader could not read. A command that has any gap exits with a failing status."""

import os

from plotcast.recordings.chunks import SUFFIX
from plotcast.support import notices

_MOST_WARNINGS = 20


class Gaps:
    def __init__(self, *, is_quiet: bool = False) -> None:
        """Each gap is also a warning, unless `is_quiet`."""
        self.paths: dict[str, str] = {}
        """The path of each gap, by the text that says what is wrong there."""
        self.deleted: set[str] = set()
        """The recordings that were deleted between being listed and being read."""
        self._is_quiet = is_quiet

    def add(self, text: str, path: str) -> None:
        if path.endswith(SUFFIX) and not os.path.lexists(path):
            self.deleted.add(path)
            text = f"{notices.printable(path)} was deleted while it was read"
        if text in self.paths:
            return
        self.paths[text] = path
        if self._is_quiet:
            return
        if len(self.paths) <= _MOST_WARNINGS:
            notices.warn(text)
        elif len(self.paths) == _MOST_WARNINGS + 1:
            notices.warn("more cannot be read; `plotcast check --strict` counts it all")
