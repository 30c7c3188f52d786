"""The screen of what was printed: by all workers of a run, by one of them, or on the console."""

import bisect
import itertools
from typing import Any

from msgspec.structs import replace
from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style

from plotcast.analysis.output import OutputLine
from plotcast.analysis.transcript import START, Mark
from plotcast.viewer.fronts.terminal import cells
from plotcast.viewer.fronts.terminal.cells import BOLD, DIM, PLAIN, Row, Size, span
from plotcast.viewer.fronts.terminal.console import Console
from plotcast.viewer.fronts.terminal.screens import rows_moved
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.output import ShownOutput

_MATCH = Style(reverse=True, color="yellow")
_NOTE = Style(italic=True, color="yellow")
_WIDEST_LABEL = 12


class OutputScreen:
    def __init__(self, controls: Controls, console: Console) -> None:
        self._controls, self._panels, self._console = controls, controls.panels, console
        self._shown = ShownOutput(self._panels)
        self._wants_console: bool | None = None  # With None, it is shown if no worker has output.
        self._shows_console = False
        self._skipped = 0  # So many rows of the line at the view's mark are above the screen.
        self._page = 1

    @property
    def revision(self) -> object:
        return self._shown.revision

    def read(self) -> bool:
        """Reads on if that is due. Returns whether there is more to read right away."""
        shown, wanted = self._shown, self._wants_console
        self._shows_console = not shown.has_kept_output() if wanted is None else wanted
        shown.refresh(self._console if self._shows_console else None)
        return shown.is_busy

    def choose(self, run: str | None, worker: str | None) -> None:
        self._wants_console = None
        self._change(run=run, worker=worker, search="", at=None)

    def search(self, text: str) -> None:
        self._change(search=text, at=None)

    def render(self, size: Size) -> list[Row]:
        room, at = Size(size.width, max(1, size.height - 1)), self._panels.view.output.at
        self._page = max(1, room.height - 1)
        # One key moves by less than a screen, and a line has at least one row.
        excerpt = self._shown.excerpt(at, room.height, 2 * room.height + 1)
        if not excerpt.lines:
            return [self._heading(size.width, ""), *cells.centred(self._shown.empty_text, room)]
        rows: list[Row] = []
        starts: list[int] = []
        for _, line in excerpt.lines:
            starts.append(len(rows))
            rows += self._rows_of(line, size.width)
        marks = [mark for mark, _ in excerpt.lines]
        last_top = max(0, len(rows) - room.height)
        start = [*starts, len(rows)][bisect.bisect_left(marks, at) if at else -1]
        top = max(0, min(last_top, (start if at else last_top) + self._skipped))
        number = bisect.bisect_right(starts, top) - 1
        follows = top == last_top and not excerpt.later
        self._move(None if follows else marks[number], 0 if follows else top - starts[number])
        place = "" if follows else f"from line {excerpt.earlier + number + 1:,}"
        return [self._heading(size.width, place), *rows[top : top + room.height]]

    def press(self, key: str) -> bool:
        if key in ("home", "end"):
            self._move(START if key == "home" else None, 0)
        elif moved := rows_moved(key, self._page):
            self._skipped += moved
        elif key in ("left", "right"):
            self._step_worker(1 if key == "right" else -1)
        elif key in ("[", "]"):
            self._step_run(1 if key == "]" else -1)
        elif key == "escape" and self._panels.view.output.search:
            self._change(search="")
        else:
            return False
        return True

    def _change(self, **changes: Any) -> None:
        self._skipped = 0
        self._controls.change(output=replace(self._panels.view.output, **changes))

    def _move(self, at: Mark | None, skipped: int) -> None:
        # Once the user has scrolled through a run's lines, a newer run must not take their place.
        self._change(at=at, run=self._shown.run if at else self._panels.view.output.run)
        self._skipped = skipped

    def _step_worker(self, step: int) -> None:
        """Goes round all workers together, each of them alone, and the console."""
        shown = self._shown
        workers = [None, *(shown.workers if len(shown.workers) > 1 else ())]
        place = workers.index(shown.worker) if shown.worker in workers else 0
        place = ((len(workers) if self._shows_console else place) + step) % (len(workers) + 1)
        self._wants_console = place == len(workers)
        self._change(run=shown.run, worker=[*workers, None][place], at=None)

    def _step_run(self, step: int) -> None:
        started = self._panels.catalog.runs.started
        runs = sorted(started, key=started.__getitem__)
        if self._shown.run in runs:
            self._wants_console = False
            run = runs[(runs.index(self._shown.run) + step) % len(runs)]
            self._change(run=run, worker=None, at=None)

    def _heading(self, width: int, place: str) -> Row:
        shown, runs = self._shown, self._panels.catalog.runs
        search, keys = self._panels.view.output.search, "/ search · ← → worker"
        if self._shows_console:
            whose = "console"
        elif len(shown.workers) == 1:
            whose = f"worker {shown.workers[0]}"
        else:
            whose = "all workers" if shown.worker is None else f"worker {shown.worker}"
        if shown.run and len(runs.started) > 1:
            keys += " · [ ] run"
            label = cells.shortened(runs.label(shown.run), width // 4)
            whose = whose if self._shows_console else f"{label}: {whose}"
        count = shown.count_text + (f' with "{cells.shortened(search, 20)}"' if search else "")
        left = [span("─ ", DIM), span(whose, BOLD), span(f" · {count}{place and ' · '}{place} ")]
        right = [span(f" {keys} ─", DIM)]
        return cells.apart(left, right * (cells.width_of(left + right) <= width), width, "─")

    def _rows_of(self, line: OutputLine, width: int) -> list[Row]:
        label, shown = list[Segment](), self._shown
        if line.worker and shown.worker is None and len(shown.workers) > 1:
            room = min(_WIDEST_LABEL, max(map(cell_len, shown.workers)))
            colour = cells.coloured(shown.colour_of(line.worker, cells.THEME))
            name = cells.fitted([span(cells.shortened(line.worker, room), colour + BOLD)], room)
            label = [*name, span(" │ ", colour)]
        styles = itertools.cycle([_NOTE if line.is_note else PLAIN, _MATCH])
        pieces = shown.transcript.pieces(line)
        text = [span(piece.expandtabs(4), next(styles)) for piece in pieces]
        indent = cells.width_of(label)
        chopped = chop_cells("".join(piece.text for piece in text), width - indent)
        rows = [*Segment.divide(text, itertools.accumulate(map(cell_len, chopped)))] or [[]]
        hanging = [span(" " * (indent - 3)), label[-1]] if label else []
        return [[*(hanging if number else label), *row] for number, row in enumerate(rows)]
