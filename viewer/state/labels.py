"""The label and colour of each worker and run."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from matplotlib import colormaps

from plotcast.store.labels import HUES
from plotcast.store.runs import WorkerKey
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.drawing.theme import DARK, Theme
from plotcast.viewer.panels.scene import Look

GREY = HUES - 1
_HUES = range(HUES)


class Tag(NamedTuple):
    """A label and a hue, which become a Look once the theme is known."""

    label: str
    hue: int
    share: float | None = None
    """A place in a gradient, from 0 to 1, which counts instead of the hue."""

    def look(self, theme: Theme) -> Look:
        if self.share is None:
            return Look(self.label, theme.hue(self.hue))
        # Without the end that would vanish against the card.
        place = 0.25 + 0.7 * self.share if theme is DARK else 0.78 * self.share
        red, green, blue, _ = map(float, colormaps["plasma"](place))
        return Look(self.label, (red, green, blue, 1.0))


class Labels:
    def __init__(self) -> None:
        self.workers: dict[WorkerKey, Tag] = {}
        self.runs: dict[str, Tag] = {}
        """The tag of each run, by id. A run of one worker has that worker's colour."""
        self.layout = 0
        """A number that grows whenever a label or a colour changes."""
        self._basis: object = None

    def refresh(
        self, catalog: TraceCatalog, shown: Collection[str], colours: Mapping[str, Tag]
    ) -> None:
        """Updates the tags. Those in `colours`, which are by run id, replace the runs' own."""
        runs = catalog.runs
        if (basis := (runs.layout, shown, colours)) == self._basis:
            return
        self._basis, self.layout = basis, self.layout + 1
        sizes = Counter(run for run, _ in runs.arrivals)
        hues = _distinct(runs.hues.workers, shown) if len(sizes) > 1 else runs.hues.workers
        run_hues = {
            run: hues[run, worker] if sizes[run] == 1 else runs.hues.runs[run]
            for run, worker in runs.arrivals
        }
        self.runs = {run: Tag("", run_hues[run]) for run in runs.ids()}
        if max(sizes.values(), default=1) > 1:
            drawn = {run: tag for run, tag in self.runs.items() if run in shown}
            self.runs |= zip(drawn, told_apart(list(drawn.values())), strict=True)
        for run, tag in self.runs.items():
            label = runs.label(run) if len(sizes) > 1 else ""
            self.runs[run] = colours.get(run, tag)._replace(label=label)
        self.workers = {}
        for run, worker in runs.arrivals:
            own = self.runs[run]
            if sizes[run] > 1:
                label = " · ".join(filter(None, (own.label, worker)))
                own = own._replace(label=label) if colours else Tag(label, hues[run, worker])
            self.workers[run, worker] = own


def told_apart(tags: list[Tag]) -> list[Tag]:
    """Gives spare hues to tags that share one. Hues repeat on a board of many workers."""
    if len(tags) > len(_HUES):
        return tags
    hues = [tag.hue for tag in tags]
    spare = (hue for hue in _HUES if hue not in hues)
    return [Tag(t.label, next(spare)) if t.hue in hues[:n] else t for n, t in enumerate(tags)]


def _distinct(hues: Mapping[WorkerKey, int], shown: Collection[str]) -> dict[WorkerKey, int]:
    drawn = [worker for worker in hues if worker[0] in shown]
    tags = told_apart([Tag("", hues[worker]) for worker in drawn])
    return {**hues, **{worker: tag.hue for worker, tag in zip(drawn, tags, strict=True)}}
