"""A view: all that one user has chosen about how the board is shown."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec

from plotcast.plots.style import PLAIN, Style
from plotcast.store.runs import WorkerKey


class PanelKey(NamedTuple):
    """Two workers may use one name for different kinds, and then each kind has a panel."""

    name: str
    kind: str

    @property
    def title(self) -> str:
        return self.name or self.kind


WORKERS_PANEL = PanelKey("", "workers")  # no plot has an empty name


class View(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Its JSON is what a page keeps in its address, so bookmarks depend on these names."""

    filter: str = ""
    hidden_runs: tuple[str, ...] = ()
    """By id, so that a choice outlasts a restart of the viewer."""
    hidden_workers: tuple[WorkerKey, ...] = ()
    style: Style = PLAIN
    """For all panels, over the jobs' styles."""
    styles: dict[str, Style] = {}
    """By name, over that. A zoom is a pair of limits here."""
    steps: dict[str, int] = {}
    """By name: the step that a panel was turned back to."""
    combine: bool = False
    """Whether scalars whose names end alike share a panel."""
    enlarged: PanelKey | None = None
    paused: bool = False
    theme: Literal["light", "dark"] | None = None
    """None leaves it to the front."""
    system: bool = False
    """Whether the panels of system metrics are unfolded."""

    def with_ids(self, labels: Mapping[str, str]) -> "View":
        """Bookmarks of the first release name runs by these labels, which are given by id."""
        ids = {label: run for run, label in labels.items() if label not in labels}
        return msgspec.structs.replace(
            self,
            hidden_runs=tuple(ids.get(run, run) for run in self.hidden_runs),
            hidden_workers=tuple((ids.get(run, run), name) for run, name in self.hidden_workers),
        )

    def shows(self, run: str, worker: str) -> bool:
        return run not in self.hidden_runs and (run, worker) not in self.hidden_workers


DEFAULT_VIEW = View()
