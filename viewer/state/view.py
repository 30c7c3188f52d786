"""A view: all that one user has chosen about how the board is shown."""

from typing import Annotated, Literal, NamedTuple

import msgspec

from plotcast.plots.style import PLAIN, Bounds, Style
from plotcast.store.runs import WorkerKey
from plotcast.viewer.panels import KINDS, PanelKind
from plotcast.viewer.panels.scene import Camera, Overlays


class PanelKey(NamedTuple):
    """Two workers may use one name for different kinds, and then each kind has a panel."""

    name: str
    kind: str

    @property
    def title(self) -> str:
        return self.name or self.kind

    @property
    def entry(self) -> PanelKind:
        return KINDS[self.kind]


WORKERS_PANEL = PanelKey("", "workers")  # no plot has an empty name


class Brush(msgspec.Struct, frozen=True, omit_defaults=True):
    """A range of numbers, or some values by their text."""

    low: float | None = None
    high: float | None = None
    texts: tuple[str, ...] = ()


class RunChoice(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Which runs are listed and drawn, and how. Columns are written as in expressions."""

    where: str = ""
    brushes: dict[str, Brush] = {}
    """By column. They narrow the list as `where` does."""
    sort: str = ""
    columns: tuple[str, ...] | None = None
    """None leaves them to the runs."""
    top: Annotated[int, msgspec.Meta(ge=1)] | None = None
    """Only so many of the first runs, or groups, are drawn."""
    only: tuple[str, ...] | None = None
    """Only these are drawn, by id."""
    group_by: tuple[str, ...] = ()
    colour_by: str = ""
    page: str | None = None
    """The run whose own page is open. It is drawn alone meanwhile."""

    @property
    def needs_values(self) -> bool:
        return bool(self.where or self.brushes or self.top or self.group_by or self.colour_by)


class Workspace(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the page shows around the panels."""

    table: Literal["closed", "open", "wide"] | None = None
    """None opens it when there are several runs."""
    section: Literal["charts", "differences"] | None = None
    x: str = ""
    y: str = ""
    """The columns of the chart of one against another."""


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
    runs: RunChoice = RunChoice()
    workspace: Workspace = Workspace()
    pinned: tuple[PanelKey, ...] = ()
    linked: bool = False
    """Whether the panels of lines share their cursor and their zoom."""
    linked_limits: dict[str, Bounds] = {}
    """By what is on x: the zoom that linked panels share."""
    repeats: dict[str, int] = {}
    """By name: which of several frames at that step, from 0. Without it, the last."""
    overlays: dict[str, Overlays] = {}
    cameras: dict[str, Camera] = {}
    """Both by name."""


DEFAULT_VIEW = View()
