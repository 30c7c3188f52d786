"""What a reader could not read. A check or export that has any gap fails."""

from plotcast import notices

_MOST_WARNINGS = 20


class Gaps:
    def __init__(self) -> None:
        self.paths: dict[str, str] = {}
        """By the text that says what is wrong there."""

    def add(self, text: str, path: str) -> None:
        if text not in self.paths:
            self.paths[text] = path
            if len(self.paths) <= _MOST_WARNINGS:
                notices.warn(text)
            elif len(self.paths) == _MOST_WARNINGS + 1:
                notices.warn("more cannot be read; `plotcast check --strict` counts it all")
