"""Tells a page the flame graph of the steps that it has zoomed to; see static/profile.js."""

import os
from collections.abc import Iterator
from typing import Any

from plotcast.analysis.code import code_of
from plotcast.analysis.profile.breakdown import SIGMAS, Breakdown, Frame, Stack
from plotcast.analysis.profile.timeline import Timeline, profiled_workers, samples_revision
from plotcast.plots.style import Bounds
from plotcast.store.code import Code
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.support.durations import duration
from plotcast.viewer.fronts.web.send_window import SendWindow
from plotcast.viewer.state.panels import Panels

_TIME_SHARE, _PERIOD_SECONDS = 0.05, 1.0
_LEAST_SHARE, _MOST_BOXES, _LONGEST_SOURCE = 0.002, 1000, 300
_KINDS = {"o": "own", "l": "library", "w": "wait", "c": "library"}


class ProfilePane:
    def __init__(self, panels: Panels, send_window: SendWindow) -> None:
        self._panels, self._send_window = panels, send_window
        self._zooms: dict[str, Bounds] = {}  # by panel, the one that changed last at the end
        self._choice: object = None
        self._revision: object = None
        self._allowance = Allowance(_TIME_SHARE, shortest=_PERIOD_SECONDS)

    def tell(self, *, is_last: bool = False) -> None:
        """Sends the graph at once if the user has chosen another, and new samples now and then."""
        panels, runs = self._panels, self._panels.catalog.runs
        chosen = panels.view.profile
        if not chosen.is_open:
            self._choice = None
            self._send_window.state("profile", isOpen=False)
            return
        run = panels.run_or_newest(chosen.run)
        choice = (run, chosen.worker, self._zoomed_steps(), runs.layout)
        is_due = is_last or not (self._allowance.wait or panels.view.paused)
        if choice == self._choice and not is_due:
            return
        with self._allowance.working():
            revision = run and (samples_revision(panels.catalog, run), panels.catalog.revision)
            if (choice, revision) != (self._choice, self._revision):
                self._choice, self._revision = choice, revision
                self._send(run, chosen.worker, choice[2])

    def _send(self, run: str | None, worker: str | None, steps: Bounds | None) -> None:
        catalog, runs = self._panels.catalog, self._panels.catalog.runs
        workers = profiled_workers(runs, run) if run else []
        worker = worker if worker in workers else None
        summary, empty, graphs = "", "There is no run.", []
        if run:
            timeline = Timeline(catalog, run, worker)
            steps = steps if timeline.steps else None
            found = timeline.of_steps(*steps or ())
            empty = "No samples of these steps." if steps else "No samples, so far."
            if found.samples:
                summary, graphs = found.summary, list(_graphs(found, code_of(runs, run)))
        self._send_window.state(
            "profile",
            isOpen=True,
            run=run,
            worker=worker,
            runs=self._panels.run_menu(),
            workers=workers,
            summary=summary,
            empty=empty,
            graphs=graphs,
        )

    def _zoomed_steps(self) -> Bounds | None:
        """Returns the range on x of the panel with steps there that was zoomed last."""
        panels, view = self._panels, self._panels.view
        names = {name for name, style in view.styles.items() if style.xlim}
        zoomed = (key for key in panels.keys if key.name in names) if names else ()
        zooms = {
            key.name: limits
            for key in zoomed
            if key.entry.has_scalars
            and not panels.is_system(key)
            and panels.quantity(key) == "step"
            if (limits := panels.style(key).xlim)
        }
        if view.linked and "step" in view.linked_limits:
            zooms = {"": view.linked_limits["step"]}
        kept = {name: limits for name, limits in self._zooms.items() if zooms.get(name) == limits}
        self._zooms = kept | zooms
        return next(reversed(self._zooms.values()), None)


def _graphs(found: Breakdown, code: Code) -> Iterator[dict[str, Any]]:
    """Yields the graph of the job's own thread, and that of its loader if it has one."""
    for in_loader, title in enumerate(("", "Meanwhile, in an average one of the loader's workers")):
        shares: dict[Stack, float] = {}
        for stack, seconds in found.stacks.items():
            if (stack[0].kind == "c") == in_loader:
                for depth in range(in_loader, len(stack)):
                    path = stack[in_loader : depth + 1]
                    shares[path] = shares.get(path, 0.0) + seconds / found.seconds
        # No box is wider than its caller's, so the widest ones make a whole tree.
        widest = sorted(shares, key=lambda path: (-shares[path], len(path)))[:_MOST_BOXES]
        boxes, ends = [], {Stack(): 0.0}
        # They stand in the order of their lines, so that they keep their places and imply no rank.
        for path in sorted(widest, key=lambda path: [(f.kind, f.file, f.line) + f for f in path]):
            if (share := shares[path]) >= _LEAST_SHARE:
                ends[path] = start = ends[path[:-1]]
                ends[path[:-1]] += share
                box = {"depth": len(path) - 1, "start": start, "share": share}
                boxes.append(
                    box | _texts(path[-1], code) | {"cost": _cost(found, share, in_loader)}
                )
        if boxes:
            yield {"title": title, "boxes": boxes}


def _texts(frame: Frame, code: Code) -> dict[str, str]:
    is_own = frame.kind == "o"
    file = (code.path_of(frame.file) or os.path.basename(frame.file)) if is_own else frame.file
    source = code.line(frame.file, frame.line) if is_own else None
    return {
        "kind": _KINDS[frame.kind],
        "name": notices.printable(frame.name),
        "place": notices.printable(f"{file}:{frame.line}") if file else "",
        "source": notices.printable((source or "")[:_LONGEST_SOURCE]),
    }


def _cost(found: Breakdown, share: float, in_loader: int) -> str:
    error = SIGMAS * found.deviation(share, in_loader=bool(in_loader))
    text = f"{share:.0%} ± {max(1, round(100 * error))}"
    if pace := found.seconds_per_step:
        text += f", {duration(share * pace)} ± {duration(float(f'{error * pace:.2g}'))} a step"
    return text
