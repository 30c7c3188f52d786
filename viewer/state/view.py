"""A view: all that one user has chosen about how the board is shown."""

from typing import Annotated, Literal, NamedTuple

import msgspec

from plotcast.analysis.transcript import Mark
from plotcast.plots.style import PLAIN, Bounds, Style
from plotcast.store.runs import WorkerKey
from plotcast.viewer.panels import KINDS, PanelKind
from plotcast.viewer.panels.scene import Camera, Overlays, RowChoice

MOST_EXPRESSIONS = 100


class PanelKey(NamedTuple):
    """Names a panel. Two workers may use one name for different kinds, which get a panel each."""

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
    """A selection within one column: a range of numbers, or some values by their text."""

    low: float | None = None
    high: float | None = None
    texts: tuple[str, ...] = ()


class RunChoice(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Which runs are listed and drawn, and how. Columns are written as in expressions."""

    where: str = ""
    brushes: dict[str, Brush] = {}
    """The selections in the charts, by column. They narrow the list as `where` does."""
    sort: str = ""
    columns: tuple[str, ...] | None = None
    """The columns of the table, or None for those that suit the runs."""
    top: Annotated[int, msgspec.Meta(ge=1)] | None = None
    """Only so many of the first runs, or groups, are drawn."""
    only: tuple[str, ...] | None = None
    """The ids of the runs that are drawn, or None for all."""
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
    """How the table of runs is shown. With None it is open when there are several runs."""
    section: Literal["charts", "differences"] | None = None
    x: str = ""
    y: str = ""
    """`x` and `y` are the columns in the chart of one against another."""


class OutputChoice(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Whose printed lines are shown, and which of them."""

    is_open: bool | None = None
    """With None, the page's pane is open while the shown runs have no plot."""
    run: str | None = None
    """With None, it is the newest of the shown runs."""
    worker: str | None = None
    search: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    at: Mark | None = None
    """The line that the user has scrolled to, or None to follow the end."""


class ProfileChoice(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Whose flame graph is shown."""

    is_open: bool = False
    run: str | None = None
    """With None, it is the newest of the shown runs."""
    worker: str | None = None


class View(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A user's choices. A page keeps their JSON in its address, so bookmarks need these names."""

    filter: str = ""
    hidden_runs: tuple[str, ...] = ()
    """Runs are named by id here, so that the choice outlasts a restart of the viewer."""
    hidden_workers: tuple[WorkerKey, ...] = ()
    style: Style = PLAIN
    """The user's style for all panels, which overrides the jobs' styles."""
    styles: dict[str, Style] = {}
    """The user's style for single panels, by name, which overrides `style`. It holds the zoom."""
    steps: dict[str, int] = {}
    """The step that a panel was turned back to, by name."""
    combine: bool = False
    """Whether scalars whose names end alike share a panel."""
    enlarged: PanelKey | None = None
    paused: bool = False
    theme: Literal["light", "dark"] | None = None
    """With None, the front chooses the theme."""
    system: bool = False
    """Whether the panels of system metrics are unfolded."""
    runs: RunChoice = RunChoice()
    workspace: Workspace = Workspace()
    pinned: tuple[PanelKey, ...] = ()
    linked: bool = False
    """Whether the panels of lines share their cursor and their zoom."""
    linked_limits: dict[str, Bounds] = {}
    """The zoom that linked panels share, by what they have on x."""
    repeats: dict[str, int] = {}
    """Which of several frames at that step is shown, from 0, by name. The default is the last."""
    overlays: dict[str, Overlays] = {}
    cameras: dict[str, Camera] = {}
    sheets: dict[str, RowChoice] = {}
    """`overlays`, `cameras` and `sheets` are by the panel's name too."""
    output: OutputChoice = OutputChoice()
    expressions: Annotated[tuple[str, ...], msgspec.Meta(max_length=MOST_EXPRESSIONS)] = ()
    """What the user typed to get panels of their own, such as `exp(val/loss)`."""
    profile: ProfileChoice = ProfileChoice()
    page: Annotated[int, msgspec.Meta(ge=0)] = 0
    """Which part of the panels a tab lists, from 0, if they are too many to list at once."""


DEFAULT_VIEW = View()
