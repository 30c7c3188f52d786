"""The label and hue of each worker and run."""

from collections import Counter
from typing import NamedTuple

from plotcast.store.runs import WorkerKey
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.drawing.theme import LIGHT, Theme
from plotcast.viewer.panels.scene import Look

_HUES = range(len(LIGHT.hues))


class Tag(NamedTuple):
    label: str
    hue: int

    def look(self, theme: Theme) -> Look:
        return Look(self.label, theme.hue(self.hue))


class Labels:
    """Hues follow from the order of arrival alone, so they never change, and all fronts agree."""

    def __init__(self) -> None:
        self.workers: dict[WorkerKey, Tag] = {}
        self.runs: dict[str, Tag] = {}

    def refresh(self, catalog: TraceCatalog) -> None:
        if len(catalog.runs.arrivals) == len(self.workers):
            return
        sizes = Counter(run for run, _ in catalog.runs.arrivals)
        self.runs = {run: Tag(run if len(sizes) > 1 else "", hue) for hue, run in enumerate(sizes)}
        self.workers = {}
        uses = Counter[int]()
        for run, worker in catalog.runs.arrivals:
            # A rank gets the same hue in every viewer, if that is free.
            wished = [int(worker) % len(_HUES)] if worker.isdecimal() else []
            hue = min((*wished, *_HUES), key=uses.__getitem__)
            uses[hue] += 1
            if len(sizes) == 1:
                label = worker if sizes[run] > 1 else ""
            else:
                label = run if sizes[run] == 1 else f"{run} · {worker}"
            self.workers[run, worker] = Tag(label, hue)


def told_apart(tags: list[Tag]) -> list[Tag]:
    """On a board of many workers hues repeat, but in a panel of a few they must not."""
    if len(tags) > len(_HUES):
        return tags
    hues = [tag.hue for tag in tags]
    spare = (hue for hue in _HUES if hue not in hues)
    return [Tag(t.label, next(spare)) if t.hue in hues[:n] else t for n, t in enumerate(tags)]
