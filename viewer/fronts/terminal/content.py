"""What the terminal shows, and what keys do to it. It knows nothing of Textual."""

import threading
from collections import Counter
from collections.abc import Callable

from rich.cells import cell_len

from plotcast.analysis.diagnosis.health import gravest_first
from plotcast.support import notices
from plotcast.viewer.fronts.pdf_saver import PdfSaver
from plotcast.viewer.fronts.terminal import cells
from plotcast.viewer.fronts.terminal.cells import ALERT, BOLD, CHOSEN, DIM, Row, Size, shifted, span
from plotcast.viewer.fronts.terminal.console import Console
from plotcast.viewer.fronts.terminal.findings import banner_rows, finding_rows
from plotcast.viewer.fronts.terminal.output_screen import OutputScreen
from plotcast.viewer.fronts.terminal.runs_screen import RunsScreen
from plotcast.viewer.fronts.terminal.screens import PanelScreen, PlotsScreen, Screen, TextScreen
from plotcast.viewer.state import shortcuts
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.output import has_only_output
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import WORKERS_PANEL

_SMALLEST = Size(30, 10)
_MOST_NAMES = 4
_UNFITTING = ("drag", "r", "h")
_HELP = (
    ("Tab  w", "the next screen; the table of runs"),
    ("arrows", "choose a panel; when enlarged, read values or scroll"),
    ("f", "filter the runs, as in config.lr < 0.01 and finished"),
    ("v", "the output; there, / searches and ← → choose a worker"),
    ("V", "hide or show the console's last lines"),
    *(row for row in shortcuts.HELP if row[0] not in _UNFITTING),
    ("q", "leave; a job goes on"),
)


class Prompt:
    """A line that the user types."""

    def __init__(
        self, label: str, text: str, apply: Callable[[str], None], *, is_live: bool
    ) -> None:
        """`apply` is called after each key if the prompt `is_live`, and else only at its end."""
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


class Content:
    def __init__(
        self,
        panels: Panels,
        waiting_text: str,
        console: Console,
        pdf_saver: PdfSaver,
        job_ended: threading.Event | None,
    ) -> None:
        self.panels, self.has_quit = panels, False
        self._controls = Controls(panels)
        self._controls.change(theme="dark")
        self._console, self._pdf_saver, self._job_ended = console, pdf_saver, job_ended
        self._plots = PlotsScreen(self._controls, waiting_text)
        self._runs = RunsScreen(self._controls)
        self._output = OutputScreen(self._controls, console)
        self._screens: dict[str, Screen] = {
            "plots": self._plots,
            "runs": self._runs,
            "workers": PanelScreen(self._controls, WORKERS_PANEL),
            "findings": TextScreen(self._finding_rows),
            "output": self._output,
        }
        self._screen = "plots"
        self._has_pressed = False
        self._help: TextScreen | None = None
        self._prompt: Prompt | None = None
        self._mistake = ""
        self._shows_console = True
        self._rendered: object = None

    @property
    def is_outdated(self) -> bool:
        """Whether something other than the board, such as the job's output, has changed."""
        return self._rendered != self._surroundings()

    def read_output(self) -> bool:
        """Reads on if the output is in sight. Returns whether there is more to read right away."""
        if self._screen != "output":
            return False
        self.panels.refresh()
        return self._output.read()

    def render(self, size: Size) -> list[Row]:
        self.panels.refresh()
        if not self._has_pressed:  # Until the user chooses, it shows whatever there is to see.
            self._screen = "output" if has_only_output(self.panels) else "plots"
        self.read_output()
        self._rendered = self._surroundings()
        if size.width < _SMALLEST.width or size.height < _SMALLEST.height:
            return cells.boxed(
                cells.wrapped("The terminal is too small.", max(1, size.width)), size
            )
        has_banner = self._screen != "findings" and not self.panels.view.runs.page
        above = banner_rows(self.panels, size.height // 8) if has_banner else []
        below = cells.wrapped(self._mistake, size.width, ALERT)[:5] if self._mistake else []
        below = below or self._console_pane(size)
        room = Size(size.width, size.height - 2 - len(above) - len(below))
        body = cells.boxed((self._help or self._screens[self._screen]).render(room), room)
        footer = self._prompt.row(size.width) if self._prompt else self._footer(size.width)
        return cells.boxed([self._header(size.width), *above, *body, *below, footer], size)

    def press(self, key: str) -> None:
        self._mistake, self._has_pressed = "", True
        self.panels.refresh()
        try:
            if prompt := self._prompt:
                pasted = key.removeprefix("paste:").replace("\n", " ")
                for typed in pasted if key.startswith("paste:") else [key]:
                    prompt.press(typed)
                self._prompt = prompt if prompt.is_open else None
            elif self._help:
                self._help = self._help if self._help.press(key) else None
            elif not self._screens[self._screen].press(key):
                self._press(key)
        except ValueError as error:
            self._mistake = str(error)

    def _press(self, key: str) -> None:
        controls, view, names = self._controls, self.panels.view, list(self._screens)
        if key in ("tab", "shift+tab"):
            step = 1 if key == "tab" else -1
            self._screen = names[(names.index(self._screen) + step) % len(names)]
        elif key == "w":
            self._screen = "plots" if self._screen == "runs" else "runs"
        elif key == "escape" and self._screen != "plots":
            self._screen = "plots"
        elif key == "q":
            self.has_quit = True
        elif key == "?":
            self._help = TextScreen(_help_rows)
        elif key == "/" and self._screen == "output":
            self._prompt = Prompt("search:", view.output.search, self._output.search, is_live=True)
        elif key == "/":
            self._screen = "plots"
            self._prompt = Prompt(
                "names:", view.filter, lambda text: controls.change(filter=text), is_live=True
            )
        elif key == "f":
            self._prompt = Prompt(
                "runs where:", view.runs.where, controls.runs.filter, is_live=False
            )
        elif key == "v":
            if self._screen == "findings" and (findings := self.panels.findings()):
                self._output.choose(findings[0].run_id, findings[0].worker)
            elif self._screen == "runs" and (run := self._runs.chosen_run):
                self._output.choose(run, None)
            self._screen = "plots" if self._screen == "output" else "output"
        elif key == "V":
            self._shows_console = not self._shows_console
        elif key == "p":
            self._pdf_saver.begin(self.panels)
        elif key == "escape" or (len(key) == 1 and key.lower() not in _UNFITTING):
            shortcuts.press(controls, key, None, None)

    def _surroundings(self) -> object:
        has_ended = self._job_ended is not None and self._job_ended.is_set()
        return self._console.size, self._output.revision, self._pdf_saver.status, has_ended

    def _header(self, width: int) -> Row:
        runs, view = self.panels.catalog.runs, self.panels.view
        names = list(dict.fromkeys(map(runs.name, runs.ids())))
        left = [
            span(
                cells.shortened(notices.listed(names, _MOST_NAMES) or "plotcast", width // 3), BOLD
            )
        ]
        if (total := len(runs.started)) > 1:
            shown = len(self.panels.selection.shown)
            left.append(span(f"  {f'{shown:,} of ' if shown < total else ''}{total:,} runs"))
        counts = Counter((health.condition, health.is_troubled) for health in self.panels.health())
        for (condition, is_troubled), count in sorted(
            counts.items(), key=lambda pair: gravest_first(pair[0][0])
        ):
            left.append(span(f"  {count:,} {condition}", ALERT if is_troubled else DIM))
        said = [
            f"where {view.runs.where}" if view.runs.where else "",
            f"filter: {view.filter}" if view.filter else "",
            f"{len(view.hidden_workers):,} hidden" if view.hidden_workers else "",
            "linked" if view.linked else "",
            "PAUSED" if view.paused else "",
        ]
        right = cells.shortened(" · ".join(filter(None, said)), width // 2)
        return cells.apart(left, [span(f" {right}", cells.CAUTION)], width)

    def _footer(self, width: int) -> Row:
        count = len(self.panels.findings())
        tabs = [
            span(f" {name}{f' ({count:,})' if count and name == 'findings' else ''} ", style)
            for name in self._screens
            for style in [CHOSEN if name == self._screen else DIM]
        ]
        notes = [self._pdf_saver.status, self._plots.note if self._screen == "plots" else ""]
        if self._job_ended and self._job_ended.is_set():
            notes.append("ended; q leaves")
        said = " · ".join([*filter(None, notes), "? keys"])
        return cells.apart(
            tabs, [span(cells.shortened(said, max(6, width - cells.width_of(tabs))), DIM)], width
        )

    def _console_pane(self, size: Size) -> list[Row]:
        """Returns the console's last lines. Under `run` their number is fixed, so nothing jumps."""
        if not self._shows_console or self._screen == "output":
            return []
        height = size.height // 6 if self._job_ended else 1
        rows = self._console.rows(size.width, height)
        if not self._job_ended:  # just the viewer's own messages
            return rows
        rule = cells.apart(
            [span("─ console ", DIM)], [span(" v: all output ─", DIM)], size.width, "─"
        )
        return [rule, *cells.boxed(rows, Size(size.width, height))]

    def _finding_rows(self, width: int) -> list[Row]:
        if not (findings := self.panels.findings()):
            return [[span("There is no finding.", DIM)]]
        whose = f"worker {findings[0].worker}" if findings[0].worker else "the run"
        hint = cells.wrapped(f"  v shows the output of {whose}", width, DIM)
        return [*finding_rows(findings[:1], width), *hint, *finding_rows(findings[1:], width)]


def _help_rows(width: int) -> list[Row]:
    return [[span(f"{keys:>15}  ", BOLD), span(effect)] for keys, effect in _HELP]
