"""A line that the user types."""

from collections.abc import Callable

from rich.cells import cell_len

from plotcast.viewer.fronts.terminal.cells import BOLD, CHOSEN, Row, shifted, span


class Prompt:
    def __init__(
        self, label: str, text: str, apply: Callable[[str], None], *, is_live: bool
    ) -> None:
        """If it `is_live`, each key applies it, and otherwise only Enter."""
        self.is_open = True
        self._label, self._apply, self._is_live = label, apply, is_live
        self._before, self._after = text, ""

    def press(self, key: str) -> None:
        before, after = self._before, self._after
        edits = {
            "escape": ("", ""),
            "ctrl+u": ("", after),
            "backspace": (before[:-1], after),
            "delete": (before, after[1:]),
            "left": (before[:-1], before[-1:] + after),
            "right": (before + after[:1], after[1:]),
            "home": ("", before + after),
            "end": (before + after, ""),
        }
        self._before, self._after = edits.get(key, (before + key * (len(key) == 1), after))
        if self._is_live or key in ("enter", "escape"):
            self._apply(self._before + self._after)  # if it raises, the line stays to be mended
        self.is_open = key not in ("enter", "escape")

    def row(self, width: int) -> Row:
        after = self._after or " "
        typed = [span(self._before), span(after[0], CHOSEN), span(after[1:])]
        hidden = max(0, cell_len(self._label + self._before) + 3 - width)
        return [span(f"{self._label} ", BOLD), *shifted(typed, hidden)]
