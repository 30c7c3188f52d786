"""The label and hue of each worker and run."""

from collections import Counter
from typing import NamedTuple

from plotcast.store.labels import HUES
from plotcast.store.runs import WorkerKey
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.drawing.theme import Theme
from plotcast.viewer.panels.scene import Look

_HUES = range(HUES)


class Tag(NamedTuple):
    label: str
    hue: int

    def look(self, theme: Theme) -> Look:
        return Look(self.label, theme.hue(self.hue))


class Labels:
    def __init__(self) -> None:
        self.workers: dict[WorkerKey, Tag] = {}
        self.runs: dict[str, Tag] = {}
        """By id."""
        self.layout = 0

    def refresh(self, catalog: TraceCatalog) -> None:
        runs = catalog.runs
        if runs.layout == self.layout:
            return
        self.layout = runs.layout
        sizes = Counter(run for run, _ in runs.arrivals)
        self.runs = {
            run: Tag(runs.label(run) if len(sizes) > 1 else "", runs.hues.runs[run])
            for run in runs.ids()
        }
        self.workers = {}
        for run, worker in runs.arrivals:
            parts = (self.runs[run].label, worker if sizes[run] > 1 else "")
            label = " · ".join(filter(None, parts))
            self.workers[run, worker] = Tag(label, runs.hues.workers[run, worker])


def told_apart(tags: list[Tag]) -> list[Tag]:
    """On a board of many workers hues repeat, but in a panel of a few they must not."""
    if len(tags) > len(_HUES):
        return tags
    hues = [tag.hue for tag in tags]
    spare = (hue for hue in _HUES if hue not in hues)
    return [Tag(t.label, next(spare)) if t.hue in hues[:n] else t for n, t in enumerate(tags)]
