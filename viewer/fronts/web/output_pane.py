"""Tells a page the printed lines around the place that it has scrolled to; see static/output.js."""

import bisect
import itertools
from typing import Any

from plotcast.analysis.transcript import Excerpt, Mark, MarkedLine
from plotcast.viewer.drawing.theme import Theme, css
from plotcast.viewer.fronts.web.protocol import pack
from plotcast.viewer.fronts.web.send_window import SendWindow
from plotcast.viewer.state.output import ShownOutput, has_only_output
from plotcast.viewer.state.panels import Panels

# The page has at most this much on each side of its place.
MOST_LINES, _MOST_CHARACTERS = 300, 100_000
_MOST_MARKS = 100  # A line's further matches are not marked.


class OutputPane:
    def __init__(self, panels: Panels, send_window: SendWindow) -> None:
        self._panels, self._send_window = panels, send_window
        self._shown: ShownOutput | None = None
        self._told: object = object()  # It is None once the page knows that the pane is closed.
        self._menus: object = None
        self._lines: list[MarkedLine] = []
        self._search = ""

    @property
    def is_busy(self) -> bool:
        return self._shown is not None and self._shown.is_busy

    def tell(self, theme: Theme, actions: int, *, is_last: bool = False) -> None:
        """Sends what has changed. By the count of `actions`, the page knows what this answers."""
        panels, choice = self._panels, self._panels.view.output
        if not (has_only_output(panels) if choice.is_open is None else choice.is_open):
            if self._told is not None:
                self._send_window.forget("output")
                self._send_window.state("output", isOpen=False, actions=actions)
            self._shown, self._told, self._menus, self._lines = None, None, None, []
            return
        shown = self._shown = self._shown or ShownOutput(panels)
        shown.refresh(at_once=is_last)
        if self._told == (told := (shown.revision, choice, theme, panels.labels.layout, actions)):
            return
        self._told = told
        excerpt = _shortened(shown.excerpt(choice.at, MOST_LINES, MOST_LINES), choice.at)
        message = {
            "type": "output",
            "isOpen": True,
            "actions": actions,
            "choice": {"run": choice.run, "search": choice.search, "at": choice.at},
            "run": shown.run,
            "worker": shown.worker,
            "count": shown.count_text,
            "empty": shown.empty_text,
            "earlier": excerpt.earlier,
            "later": excerpt.later,
            **self._changes(shown, excerpt.lines),
        }
        if self._menus != (menus := _menus(panels, shown, theme)):
            self._menus = message["menus"] = menus
        self._send_window.send(pack(message, b""), binary=True)

    def _changes(self, shown: ShownOutput, lines: list[MarkedLine]) -> dict[str, Any]:
        """Returns how many of the page's lines go, how many of the next stay, and the new ones."""
        search = self._panels.view.output.search
        old = self._lines if search == self._search else []
        self._lines, self._search = lines, search
        drop = old.index(lines[0]) if lines and lines[0] in old else len(old)
        pairs = zip(old[drop:], lines, strict=False)
        keep = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
        added = [
            {
                "mark": mark,
                "worker": line.worker,
                "pieces": _capped(shown.transcript.pieces(line)),
                "isNote": line.is_note,
            }
            for mark, line in lines[keep:]
        ]
        return {"drop": drop, "keep": keep, "added": added}


def _menus(panels: Panels, shown: ShownOutput, theme: Theme) -> dict[str, Any]:
    return {
        "runs": panels.run_menu(),
        "workers": [(worker, css(shown.colour_of(worker, theme))) for worker in shown.workers],
    }


def _shortened(excerpt: Excerpt, at: Mark | None) -> Excerpt:
    """Leaves out the lines at both ends that are too many characters away from the mark."""
    lines = excerpt.lines
    place = bisect.bisect_left(lines, at, key=lambda line: line.mark) if at else len(lines)
    first, end = place - _fitting(lines[:place][::-1]), place + _fitting(lines[place:])
    return Excerpt(lines[first:end], excerpt.earlier + first, excerpt.later + len(lines) - end)


def _fitting(lines: list[MarkedLine]) -> int:
    sizes = itertools.accumulate(len(line.text) for _, line in lines)
    return sum(size <= _MOST_CHARACTERS for size in sizes)


def _capped(pieces: list[str]) -> list[str]:
    marked = pieces[: min(len(pieces) - 1, 2 * _MOST_MARKS)]
    return [*marked, "".join(pieces[len(marked) :])]
