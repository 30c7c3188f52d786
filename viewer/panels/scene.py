"""The Scene: what a panel's drawing function is given, and what it reports back."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple
from zlib import crc32

import msgspec
import numpy as np
from matplotlib.colors import Colormap
from numpy.typing import ArrayLike

from plotcast.analysis.diagnosis.health import Health
from plotcast.plots import Plot
from plotcast.plots.base import Array
from plotcast.plots.style import Style
from plotcast.store.traces import TraceCatalog
from plotcast.store.tracks import Snapshot
from plotcast.support import notices
from plotcast.support.ids import digest
from plotcast.viewer.custom_plots import CustomPlots
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import named_colours
from plotcast.viewer.drawing.numbers import integer
from plotcast.viewer.drawing.theme import LIGHT, Colour, Theme
from plotcast.viewer.lines.line import Line
from plotcast.viewer.lines.mean import Mean, mean_at
from plotcast.viewer.lines.stack import Stack
from plotcast.viewer.panels.marks import MarksByRun

_Angle = Annotated[float, msgspec.Meta(ge=-360, le=360)]
LEAST_ZOOM, MOST_ZOOM = 0.25, 256.0
MOST_OVERLAID = 8
UNREADABLE = "This cannot be read"
_PLAYER_HEIGHT = 28

Record = Sequence[object]
"""One row of a CSV."""
MediaFile = tuple[str, Iterator[bytes]]
"""A file's suffix and its content, in parts between which the viewer does other work."""


class Overlays(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a user has chosen of an image's masks and boxes.

    Layers and classes go by their names, which runs share even if their ids differ.
    """

    hidden_layers: tuple[str, ...] = ()
    hidden_classes: tuple[str, ...] = ()
    opacity: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5
    threshold: float = 0.0
    """Boxes with a lower score are left out. At 0 none is, not even one with a negative score."""


class Camera(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a user has turned a cloud, in degrees from its first view, and how far zoomed in."""

    yaw: _Angle = 0.0
    pitch: _Angle = 0.0
    zoom: Annotated[float, msgspec.Meta(ge=LEAST_ZOOM, le=MOST_ZOOM)] = 1.0


class RowChoice(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which rows of a table or a text a user has searched for, and how they are sorted."""

    search: Annotated[str, msgspec.Meta(max_length=10_000)] = ""
    column: str | None = None
    """The heading that they are sorted by. With None they are as logged."""
    repeat: int = 0
    """Which of several columns with that heading is meant, from 0."""
    descends: bool = False


ALL_OVERLAYS, FIRST_VIEW, ALL_ROWS = Overlays(), Camera(), RowChoice()


class Look(NamedTuple):
    """The label and the colour by which a worker, run or class is recognised."""

    label: str
    """It is empty if there is nothing else to tell this one from."""
    colour: Colour


class Layer(msgspec.Struct, frozen=True):
    """One worker's part of one plot."""

    ORIGIN_COLUMNS: ClassVar = ("run", "worker", "name", "step", "time")

    name: str
    run: str
    worker: str
    content: Snapshot
    look: Look
    merged_look: Look
    """The look of all its run's workers, where they are drawn as one."""
    started: float
    """The time at which its run started."""
    run_id: str = ""
    group: Look | None = None
    """The look of its run's group, if runs are grouped."""
    x: Snapshot | None = None
    """The scalar that the style puts on x, if its run has that."""

    @property
    def latest(self) -> Any:
        return self.content.plots[-1]

    @property
    def history(self) -> Sequence[Any]:
        return self.content.plots

    def origin_of(self, plot: Plot) -> Record:
        """Returns the cells with which each of the plot's rows begins in a CSV."""
        return self.run, self.worker, self.name, plot.step, plot.time

    def id_of(self, plot: Plot, values: Array) -> str:
        """Returns an id that is the same whenever the plot is read. `values` is its main array."""
        sample = values.reshape(-1)[:: max(1, values.size // 4096)].tobytes()
        return digest(self.run_id, self.worker, self.name, plot.step, plot.time, crc32(sample))


class ShownWorker(NamedTuple):
    """One row of the workers panel."""

    run: str
    look: Look
    health: Health


class LayerGroup(NamedTuple):
    """Layers that are drawn as one."""

    look: Look
    layers: list[Layer]

    @property
    def runs(self) -> list[str] | None:
        """Returns each layer's run, or None if this holds the workers of one run."""
        is_of_runs = self.look == self.layers[0].group
        return [layer.run_id for layer in self.layers] if is_of_runs else None

    @property
    def size(self) -> str:
        """Says for a legend how many runs, or else workers, this is the mean of."""
        count = len(set(self.runs or range(len(self.layers))))
        return f"n={count:,}" if count > 1 or self.runs else ""


class Lines(NamedTuple):
    """A group's lines, one for each of its layers. Without smoothing, `smooth` is `raw`."""

    look: Look
    layers: list[Layer]
    raw: list[Line]
    smooth: list[Line]

    @property
    def runs(self) -> list[str] | None:
        return LayerGroup(self.look, self.layers).runs

    @property
    def is_mean(self) -> bool:
        return len(self.raw) > 1 or self.runs is not None

    @property
    def members(self) -> int:
        """How many runs, or else workers, can be in the mean."""
        return len(set(self.runs or range(len(self.raw))))

    @property
    def noun(self) -> str:
        return "run" if self.runs else "worker"

    @property
    def end(self) -> float:
        """The x of the newest point of the line that has come farthest."""
        return max(line.x_of(-1) for line in self.raw)

    def mean_at(self, x: ArrayLike, *, smoothed: bool = False) -> Mean:
        return mean_at(self.smooth if smoothed else self.raw, x, self.runs)

    def share(self, present: int) -> str:
        """Returns a text such as `4 workers` or `2 of 3 runs`."""
        whole = notices.counted(self.members, self.noun)
        return whole if present == self.members else f"{present:,} of {whole}"


class LabelledText(NamedTuple):
    look: Look | None
    text: str


class Reading(NamedTuple):
    """What is under the pointer."""

    title: str
    entries: Sequence[LabelledText] = ()
    marks: Sequence[tuple[float, float, Colour]] = ()


Probe = Callable[[float, float], Reading | None]


class Player(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something that a page plays or turns by itself. The page calls it an Offer."""

    kind: str
    id: str
    owner: tuple[str, str]
    """The run's id and the worker, which stay the same from one frame to the next."""
    label: str
    step: str
    area: Box
    bar: Box | None = None
    """Where there is room for its controls."""
    numbers: dict[str, float] = {}


class GlobData(NamedTuple):
    """What a panel of a glob has instead of layers, of which there would be too many."""

    catalog: TraceCatalog
    names: Sequence[str]
    """All that match. The stack has those from `first_name` on that the zoom leaves."""
    first_name: int
    stack: Stack
    lanes: list[Look]
    workers: list[Look]
    """The look of each of the stack's workers."""


class Scene(msgspec.Struct, eq=False):
    """One panel's data and choices. Drawing it fills in the remarks, the axes and the probes."""

    layers: list[Layer]
    style: Style
    theme: Theme = LIGHT
    workers: list[ShownWorker] | None = None
    """What the workers panel has instead of layers."""
    glob: GlobData | None = None
    marks: MarksByRun = {}
    custom_plots: CustomPlots | None = None
    notes: list[str] = []
    """Remarks beside the title. Where room is short, the first is left out first."""
    alerts: list[str] = []
    counts: list[str] = []
    """Remarks that count the values that are left out on purpose. They always show."""
    captions: list[str] = []
    """What was written beside the labels of the layers, where that differs between them."""
    error: str | None = None
    axes: list[Axes] = []
    """Where the pointer can zoom and pan."""
    probes: list[tuple[Box, Probe]] = []
    lines: list[Lines] = []
    """The lines that a panel of scalars drew."""
    quantity: str = "step"
    """What those lines have on x."""
    title: Box | None = None
    """Where the card wrote its title."""
    growing: bool = False
    """Whether to leave room on the axes, so that they stand still while points arrive."""
    overlays: Overlays = ALL_OVERLAYS
    camera: Camera = FIRST_VIEW
    rows: RowChoice = ALL_ROWS
    """The page applies it itself, so only what is saved needs it."""
    is_whole: bool = False
    """Whether a sheet must have every row of every worker, as for a CSV."""
    has_players: bool = False
    """Whether to leave room for the controls of a page's players."""
    players: list[Player] = []
    media: dict[str, Any] = {}
    """What the players and the cells of tables refer to, by id."""

    @property
    def is_empty(self) -> bool:
        if self.glob:
            return self.glob.stack.last_step is None and not self.glob.stack.unread
        return not self.layers and self.workers is None

    def split_for_player(self, box: Box) -> tuple[Box, Box | None]:
        """Returns the room for the picture, and that for the player's controls."""
        if not self.has_players:
            return box, None
        rest = box.inset(bottom=_PLAYER_HEIGHT)
        return rest, box.inset(top=rest.height + 4)

    def report_odd(self, nonfinite: int, not_positive: int = 0) -> None:
        """Adds alerts that say how many values have no place on the axes."""
        if nonfinite:
            self.alerts.append(f"{nonfinite:,} not finite")
        if not_positive:
            self.alerts.append(f"{not_positive:,} not above 0")

    def add_player(
        self, layer: Layer, media_id: str, area: Box, bar: Box | None, numbers: dict[str, float]
    ) -> None:
        plot, owner = layer.latest, (layer.run_id, layer.worker)
        about = (owner, layer.look.label, integer(plot.step))
        self.players.append(Player(plot.kind, media_id, *about, area, bar, numbers))

    def offer(self, axes: Axes, probe: Probe) -> None:
        self.axes.append(axes)
        self.probes.append((axes.area, probe))

    def axes_at(self, x: float, y: float) -> Axes | None:
        """Returns the axes under the point, or else the first."""
        return max(self.axes, key=lambda axes: axes.area.holds(x, y), default=None)

    def read(self, x: float, y: float) -> Reading | None:
        try:
            with np.errstate(all="ignore"):
                return next((probe(x, y) for box, probe in self.probes if box.holds(x, y)), None)
        except Exception as error:  # noqa: BLE001 (the pointer must not end the viewer)
            return Reading(UNREADABLE, [LabelledText(None, notices.describe(error))])

    def groups(
        self,
        merge: bool,
        alike: Callable[[Layer], object] = lambda _: None,
        *,
        across_runs: bool = False,
    ) -> list[LayerGroup]:
        """Groups the layers: each alone, or with `merge` those of one name and run together.

        The style overrides `merge`. Only layers for which `alike` gives the same are merged. With
        `across_runs`, the runs that the user has grouped are together in any case.
        """
        merge = self.style.workers == "merged" or (merge and self.style.workers != "each")
        groups: dict[object, LayerGroup] = {}
        for place, layer in enumerate(self.layers):
            key: object = place
            look = layer.look
            if across_runs and layer.group:
                key, look = (layer.name, layer.group, alike(layer)), layer.group
            elif merge:
                key, look = (layer.name, layer.run, alike(layer)), layer.merged_look
            groups.setdefault(key, LayerGroup(look, [])).layers.append(layer)
        return list(groups.values())

    def colours(self, logged: str | None = None) -> Colormap | None:
        """Returns the style's colour map, or else the one that was logged with the plot."""
        name = self.style.cmap or logged
        colours = named_colours(name) if name else None
        if name and colours is None:
            self.alerts.append(f"no colormap {name[:20]!r}")
        return colours
