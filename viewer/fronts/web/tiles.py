"""The panels that one page has in sight, and which of them is due to be drawn."""

import functools
import math
import time

import msgspec

from plotcast.viewer.dashboard.card import ZOOMED, draw_card
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.raster import Raster
from plotcast.viewer.drawing.theme import Theme
from plotcast.viewer.fronts.web.protocol import Viewport, pack_tile
from plotcast.viewer.fronts.web.send_window import SendWindow
from plotcast.viewer.lines.crowd import CROWD
from plotcast.viewer.panels.scene import Probe, Reading, Scene
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

_SHORTEST_PERIOD_SECONDS = 1 / 30
_PERIOD_PER_WORK = 8  # so that one slow panel does not use up the time of all
_LONGEST_REST_SECONDS = 3.0


class _Tile(msgspec.Struct):
    size: tuple[int, int, float]
    scene: Scene | None = None
    content: object = None
    choices: object = None
    due: float = 0.0
    message: int = 0
    """The number of the one that carried it."""


class Tiles:
    def __init__(self, panels: Panels, send_window: SendWindow) -> None:
        self._panels, self._send_window = panels, send_window
        self._tiles: dict[PanelKey, _Tile] = {}
        self._pointed_at: tuple[PanelKey, Scene] | None = None

    def place(self, viewport: Viewport) -> None:
        known, self._tiles = self._tiles, {}
        for key, width, height in viewport.panels:
            size = (width, height, viewport.scale)
            self._tiles[key] = (
                known[key] if key in known and known[key].size == size else _Tile(size)
            )

    def scene(self, key: PanelKey | None) -> Scene | None:
        return self._tiles[key].scene if key in self._tiles else None

    def outdated(self, theme: Theme) -> list[tuple[float, PanelKey]]:
        """When each is due. One that the user has just changed is due at -inf."""
        found = []
        for key, tile in self._tiles.items():
            if key in self._panels and tile.message <= self._send_window.seen:
                content, choices = self._panels.version(key)
                if (choices, theme) != tile.choices:
                    found.append((-math.inf, key))
                elif content != tile.content:
                    found.append((tile.due, key))
        return found

    def draw(self, key: PanelKey, theme: Theme) -> None:
        started, tile = time.monotonic(), self._tiles[key]
        painter = _painter(*tile.size, theme)
        tile.content, choices = self._panels.version(key)
        tile.scene = scene = draw_card(self._panels, painter, key)
        if self._pointed_at and self._pointed_at[0] == key:
            self._pointed_at = (key, scene)
        if len(scene.layers) >= CROWD and scene.probes:
            # A screen of such panels would hold every point of every run, just for the pointer.
            probe = functools.partial(self._read_anew, key, tile.size, theme)
            probes: list[tuple[Box, Probe]] = [(box, probe) for box, _ in scene.probes]
            tile.scene = msgspec.structs.replace(
                scene, layers=scene.layers[:1], probes=probes, lines=[]
            )
        header = {
            "panel": key,
            "scale": painter.scale,
            "zoomed": ZOOMED in scene.notes,
            "axes": [] if scene.error else scene.axes,
            "summary": ", ".join(filter(None, [*scene.alerts, *scene.notes[::-1], scene.error])),
        }
        self._send_window.send(pack_tile(header, painter.pixels), binary=True)
        tile.choices, tile.message = (choices, theme), self._send_window.sent
        work = time.monotonic() - started
        period = min(work * _PERIOD_PER_WORK, work + _LONGEST_REST_SECONDS)
        tile.due = started + max(_SHORTEST_PERIOD_SECONDS, period)

    def _read_anew(
        self, key: PanelKey, size: tuple[int, int, float], theme: Theme, x: float, y: float
    ) -> Reading | None:
        if self._pointed_at is None or self._pointed_at[0] != key:
            self._pointed_at = None  # first, so that two are never held
            self._pointed_at = (key, draw_card(self._panels, _painter(*size, theme), key))
        return self._pointed_at[1].read(x, y)


@functools.lru_cache(maxsize=4)
def _painter(width: int, height: int, scale: float, theme: Theme) -> Raster:
    return Raster(width, height, scale, theme)
