"""The panels that one page has in sight, and which of them is due to be sent.

What a user changes is drawn at once, and so is news after a quiet spell. Only news that keeps
coming is paced, by what it has cost in bytes and in time.

A panel of lines or of rows also has a supplement: the values for its read-out, or the rows
themselves. Supplements follow the pictures, and wait while those use the connection.
"""

import functools
import math
import secrets
import time
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from plotcast.limits import MIB
from plotcast.support.allowance import Allowance
from plotcast.viewer.dashboard.card import ZOOMED, draw_card
from plotcast.viewer.drawing import fonts
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.raster import Raster
from plotcast.viewer.drawing.theme import Theme
from plotcast.viewer.fronts.web.protocol import Viewport, pack
from plotcast.viewer.fronts.web.send_window import SendWindow
from plotcast.viewer.fronts.web.updates import LineValues, PagePixels, SheetRows
from plotcast.viewer.lines.crowd import CROWD
from plotcast.viewer.panels import KINDS
from plotcast.viewer.panels.scene import MediaFile, Probe, Reading, Scene
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

_SHORTEST_PERIOD_SECONDS = 1 / 30
_PERIOD_PER_WORK = 8  # so that one slow panel does not use up the time of all
_LONGEST_REST_SECONDS = 3.0
# For the news of panels with supplements. Frames such as images go as fast as the page takes them.
_LIVE_BYTES_PER_SECOND, _LIVE_BYTES_SAVED, _LONGEST_WAIT_FOR_BYTES = 80_000, 400_000, 5.0
_LIVE_SHARE, _LIVE_SECONDS_SAVED, _LONGEST_WAIT_FOR_TIME = 0.035, 0.1, 0.65
# For values that the page has not asked for.
_UNASKED_BYTES_PER_SECOND, _UNASKED_BYTES_SAVED, _UNASKED_DELAY_SECONDS = 100_000, 250_000, 0.5
_EARLIER_MEDIA_BYTES, _MOST_EARLIER_MEDIA = 32 * MIB, 64


class _Offers:
    """One panel's media by id. A few earlier ones stay, since a request may cross a new frame."""

    def __init__(self) -> None:
        self.held: dict[str, Any] = {}

    def renew(self, shown: Mapping[str, Any]) -> None:
        earlier, room = dict[str, Any](), _EARLIER_MEDIA_BYTES
        for media_id, media in self.held.items():
            is_wanted = media_id not in shown and len(earlier) < _MOST_EARLIER_MEDIA
            if is_wanted and (room := room - media.nbytes) > 0:
                earlier[media_id] = media
        self.held = {**shown, **earlier}


class _Tile(msgspec.Struct):
    size: tuple[int, int, float]
    supplement: LineValues | SheetRows | None
    pixels: PagePixels = msgspec.field(default_factory=PagePixels)
    offers: _Offers = msgspec.field(default_factory=_Offers)
    scene: Scene | None = None
    content: object = None
    choices: object = None
    drawn_at: float = -math.inf
    due: float = 0.0
    message: int = 0
    """The number of the message that carried its last picture."""
    edition: int = 0
    """A hash of the user's choices, by which the page matches values to their picture."""
    supplement_due: float | None = None
    supplement_edition: int | None = None
    supplement_rests_until: float = 0.0
    is_wanted: bool = False
    is_crowded: bool = False


class Tiles:
    def __init__(self, panels: Panels, send_window: SendWindow) -> None:
        self._panels, self._send_window = panels, send_window
        self._tiles: dict[PanelKey, _Tile] = {}
        self._pointed_at: tuple[PanelKey, Scene] | None = None
        self._stamps: dict[tuple[PanelKey, float], tuple[int, object]] = {}  # also out of sight
        self._live_bytes = Allowance(_LIVE_BYTES_PER_SECOND, savings=_LIVE_BYTES_SAVED)
        self._live_seconds = Allowance(_LIVE_SHARE, savings=_LIVE_SECONDS_SAVED)
        self._unasked_bytes = Allowance(_UNASKED_BYTES_PER_SECOND, savings=_UNASKED_BYTES_SAVED)

    def place(self, viewport: Viewport) -> None:
        known, self._tiles = self._tiles, {}
        for key, width, height in viewport.panels:
            if key.kind not in KINDS:  # the page is left over from another version's viewer
                continue
            size = (width, height, viewport.scale)
            tile = known.get(key) or _Tile(size, self._supplement_for(key))
            if tile.size != size:
                tile = _Tile(
                    size,
                    tile.supplement,
                    offers=tile.offers,
                    supplement_edition=tile.supplement_edition,
                )
            self._tiles[key] = tile

    def scene(self, key: PanelKey | None) -> Scene | None:
        return self._tiles[key].scene if key in self._tiles else None

    def media(self, media_id: str, part: str) -> MediaFile | None:
        """Returns None if no panel here offers it. Raises LookupError if it has no such part."""
        for key, tile in self._tiles.items():
            if media_id in tile.offers.held and key.entry.serve:
                return key.entry.serve(tile.offers.held[media_id], part)
        return None

    def size_of(self, key: PanelKey) -> tuple[float, float] | None:
        """Returns the panel's size in logical pixels, if it is in sight."""
        tile = self._tiles.get(key)
        return (tile.size[0] / tile.size[2], tile.size[1] / tile.size[2]) if tile else None

    def want(self, key: PanelKey) -> None:
        """Notes that a user is waiting for the panel's values, so that they are sent first."""
        if key in self._tiles:
            self._tiles[key].is_wanted = True

    def outdated(self, theme: Theme) -> list[tuple[float, PanelKey]]:
        """Lists when each changed panel is due, the stalest first.

        A user's change is due at -inf.
        """
        found = []
        for key, tile in sorted(self._tiles.items(), key=lambda item: item[1].drawn_at):
            if key in self._panels and tile.message <= self._send_window.seen:
                content, choices = self._version(key)
                if (choices, theme) != tile.choices:
                    found.append((-math.inf, key))
                elif content != tile.content:
                    found.append((self._due(key, tile), key))
        return found

    def draw(self, key: PanelKey, theme: Theme) -> None:
        started, used, tile = time.monotonic(), time.thread_time(), self._tiles[key]
        painter, supplement = _painter(*tile.size, theme), tile.supplement
        tile.content, choices = self._version(key)
        is_news, tile.choices = (choices, theme) == tile.choices, (choices, theme)
        if not is_news:
            tile.edition = zlib.crc32(repr(tile.choices).encode())
        sheet = supplement if isinstance(supplement, SheetRows) else None
        if sheet:
            sheet.box = None
        growing, was_reading = not self._panels.have_ended, self._panels.is_reading(key)
        scene = draw_card(
            self._panels,
            painter,
            key,
            sheet.draw if sheet else None,
            growing=growing,
            has_players=True,
        )
        tile.offers.renew(scene.media)
        if isinstance(supplement, LineValues):
            # A screen of crowded scenes would hold all of every run, so they are made on demand.
            tile.is_crowded = len(scene.layers) >= CROWD
            supplement.note(None if tile.is_crowded else scene)
        tile.scene = self._kept(key, tile, scene, theme)
        stamp = secrets.randbits(48)
        self._stamps[key, painter.scale] = (stamp, (tile.content, tile.choices))
        header, body = tile.pixels.update(painter.pixels, theme.card)
        header |= {
            "type": "tile",
            "panel": key,
            "stamp": stamp,
            "edition": tile.edition,
            "scale": painter.scale,
            "zoomed": ZOOMED in scene.notes,
            "glob": self._panels.arrangement.natural_glob(key),
            "axes": [] if scene.error else scene.axes,
            "sheet": sheet and sheet.box,
            "players": scene.players,
            "title": scene.title if fonts.lack_some_of(key.title) else None,
            "summary": ", ".join(
                filter(
                    None,
                    [
                        *scene.alerts,
                        *scene.counts,
                        *scene.notes[::-1],
                        *scene.captions,
                        scene.error,
                    ],
                )
            ),
        }
        message = pack(header, body)
        self._send_window.send(message, binary=True)
        tile.message, tile.drawn_at = self._send_window.sent, started
        tile.due = started + _period(time.monotonic() - started)
        if supplement and (tile.supplement_due is None or not is_news):
            tile.supplement_due = started
        if (supplement or key.entry.is_glob) and is_news and not was_reading:
            self._live_bytes.spend(len(message))
            self._live_seconds.spend(time.thread_time() - used)

    def supplements(self) -> list[tuple[float, PanelKey]]:
        """Lists when each supplement that the page lacks is due."""
        found = []
        for key, tile in self._tiles.items():
            if (due := tile.supplement_due) is None or key not in self._panels:
                continue
            if tile.is_wanted:
                due = -math.inf
            elif _is_unasked(tile) and tile.is_crowded:
                continue
            elif _is_unasked(tile):
                due = max(due + _UNASKED_DELAY_SECONDS, self._unasked_bytes.due)
            elif tile.supplement_edition == tile.edition:
                due = max(due, tile.supplement_rests_until)
            found.append((due, key))
        return found

    def supplement(self, key: PanelKey, theme: Theme) -> None:
        started, used, tile = time.monotonic(), time.thread_time(), self._tiles[key]
        assert tile.supplement is not None
        if tile.is_crowded and isinstance(tile.supplement, LineValues):
            painter, growing = _painter(*tile.size, theme), not self._panels.have_ended
            tile.supplement.note(draw_card(self._panels, painter, key, growing=growing))
        header, body = tile.supplement.news()
        message = pack(header | {"panel": key, "edition": tile.edition}, body)
        self._send_window.send_in_parts(message)
        if _is_unasked(tile):
            self._unasked_bytes.spend(len(message))
        elif tile.supplement_edition == tile.edition:
            self._live_bytes.spend(len(message))
            self._live_seconds.spend(time.thread_time() - used)
        tile.supplement_due, tile.supplement_edition, tile.is_wanted = None, tile.edition, False
        tile.supplement_rests_until = started + _period(time.monotonic() - started)

    def current_stamps(self, theme: Theme) -> list[int]:
        """Returns the stamps of the pictures that would look the same if drawn now."""
        found = []
        for (key, _), (stamp, version) in self._stamps.items():
            tile = self._tiles.get(key)
            lacks_rows = tile and key.entry.sheet and tile.supplement_due is not None
            if key in self._panels and not lacks_rows:
                content, choices = self._version(key)
                found += [stamp] if version == (content, (choices, theme)) else []
        return found

    def _version(self, key: PanelKey) -> tuple[object, object]:
        """Returns the panel's version. Lines change when the runs end, as they stop growing."""
        content, choices = self._panels.version(key)
        return (content, key.entry.has_scalars and self._panels.have_ended), choices

    def _due(self, key: PanelKey, tile: _Tile) -> float:
        if self._panels.is_reading(key):  # a user waits for the rest, as after a click
            return -math.inf
        if tile.supplement is None and not key.entry.is_glob:
            return tile.due
        return max(
            tile.due,
            min(self._live_bytes.due, tile.drawn_at + _LONGEST_WAIT_FOR_BYTES),
            min(self._live_seconds.due, tile.drawn_at + _LONGEST_WAIT_FOR_TIME),
        )

    def _supplement_for(self, key: PanelKey) -> LineValues | SheetRows | None:
        if key.entry.sheet:
            return SheetRows(key.entry.sheet)
        return LineValues() if key.entry.has_lines else None

    def _kept(self, key: PanelKey, tile: _Tile, scene: Scene, theme: Theme) -> Scene:
        """Returns as much of the scene as the pointer needs, since a whole one holds its data."""
        if tile.supplement:
            return Scene([], scene.style, axes=scene.axes)
        if self._pointed_at and self._pointed_at[0] == key:
            self._pointed_at = (key, scene)
        if len(scene.layers) < CROWD:
            return scene
        # A screen of such panels would hold every point of every run, just for the pointer.
        probe = functools.partial(self._read_anew, key, tile.size, theme)
        probes: list[tuple[Box, Probe]] = [(box, probe) for box, _ in scene.probes]
        return Scene([], scene.style, axes=scene.axes, probes=probes)

    def _read_anew(
        self, key: PanelKey, size: tuple[int, int, float], theme: Theme, x: float, y: float
    ) -> Reading | None:
        if self._pointed_at is None or self._pointed_at[0] != key:
            self._pointed_at = None  # first, so that two are never held
            self._pointed_at = (key, draw_card(self._panels, _painter(*size, theme), key))
        return self._pointed_at[1].read(x, y)


def _is_unasked(tile: _Tile) -> bool:
    return isinstance(tile.supplement, LineValues) and tile.supplement_edition != tile.edition


def _period(work: float) -> float:
    return max(_SHORTEST_PERIOD_SECONDS, min(work * _PERIOD_PER_WORK, work + _LONGEST_REST_SECONDS))


@functools.lru_cache(maxsize=4)
def _painter(width: int, height: int, scale: float, theme: Theme) -> Raster:
    return Raster(width, height, scale, theme)
