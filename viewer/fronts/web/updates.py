"""What a page has of one panel, and the changes that bring it up to date.

A live panel changes a little many times, so the page is never sent what it has already. Each class
here remembers what was sent, and makes the next message from the difference:

- `PagePixels` sends the pixels that changed, for static/received.js. They are taken column by
  column, since lines run mostly up and down. On dense lines that takes half the bytes of rows.
- `SheetRows` sends the rows of a table or a text from the first that differs, for static/sheet.js.
- `LineValues` sends the points from which the page makes read-outs, for static/values.js. A line
  is a table of 64-bit words with a row for each point, and the page is told how many rows to drop
  and to keep. A line with more points than its share is cut to what is in view. If that is still
  too much it is thinned, and marked so.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.scales import Floats, Span
from plotcast.viewer.drawing.theme import Colour, css
from plotcast.viewer.lines.crowd import CROWD
from plotcast.viewer.lines.line import Line
from plotcast.viewer.panels import markdown
from plotcast.viewer.panels.legend import briefest
from plotcast.viewer.panels.scene import Lines, Scene
from plotcast.viewer.panels.sheet import AnyCell, Cell, Sheet

_MOST_CHANGED = 0.4  # of the pixels; past that, as in a photograph, listing them gains nothing
_Rows = NDArray[np.intp]
_Words = NDArray[np.int64]

PANEL_POINTS, CROWDED_PANEL_POINTS, LINE_POINTS = 120_000, 50_000, 30_000
_FEWEST_POINTS, _THINNED_POINTS = 16, 4096
_ROOM_FOR_EXTREMES = 1000  # points; with fewer, they are better spent on steps that all lines share
_SMOOTH_BITS = ~(2**24 - 1)  # keeps eight digits, enough for a value that was never logged
_LATEST_SECOND = 2.0**40
_LARGEST_EXACT = 2**53  # JavaScript would round a larger whole number


class PagePixels:
    """The picture that the page has of one panel. Its size never changes."""

    def __init__(self) -> None:
        self._words: NDArray[np.uint32] | None = None

    def update(self, pixels: Pixels, background: Colour) -> tuple[dict[str, Any], bytes]:
        """Returns the header and the body that turn the page's picture into these pixels."""
        height, width = pixels.shape[:2]
        new = pixels.view(np.uint32).reshape(-1)
        header: dict[str, Any] = {"width": width, "height": height}
        if self._words is None:
            header["fill"] = int(to_bytes(background).view(np.uint32)[0])
            self._words = np.full_like(new, header["fill"])
        differs = new != self._words
        self._words[:] = new
        if np.count_nonzero(differs) > _MOST_CHANGED * len(new):
            return header, new.tobytes()
        rows, columns = np.divmod(np.flatnonzero(differs).astype(np.int32), width)
        places = np.sort(columns * height + rows)
        columns, rows = np.divmod(places, height)
        firsts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
        lengths = np.diff(firsts, append=len(places))
        skips = np.diff(places[firsts] + lengths, prepend=0) - lengths
        runs = np.concatenate([skips, lengths]).astype("<u4")
        body = by_significance(runs) + new[rows * width + columns].tobytes()
        return header | {"runs": len(firsts)}, body


def by_significance(numbers: NDArray[Any]) -> bytes:
    """Returns all first bytes, then all second ones and so on, which compresses far better."""
    return numbers.view(np.uint8).reshape(-1, numbers.itemsize).T.tobytes()


class SheetRows:
    """The rows that the page has of one panel."""

    def __init__(self, make_sheet: Callable[[Scene], Sheet]) -> None:
        self.box: Box | None = None
        """Where the card has left room for the rows."""
        self._make_sheet = make_sheet
        self._sheet = self._sent = Sheet((), (), lambda _: ())

    def draw(self, painter: Painter, box: Box, scene: Scene) -> None:
        """Takes the place of the kind's drawing function, and only notes the rows and the box."""
        self._sheet = self._make_sheet(scene)
        self.box = box

    def news(self) -> tuple[dict[str, Any], bytes]:
        sheet, sent, self._sent = self._sheet, self._sent, self._sheet
        pairs = enumerate(zip(sent.keys, sheet.keys, strict=False))
        shorter = min(len(sent.keys), len(sheet.keys))
        keep = next((place for place, (old, new) in pairs if old != new), shorter)
        keep = keep if sheet.columns == sent.columns else 0
        rows = [
            [cell if type(cell) is str else _for_page(cell) for cell in sheet.row_at(place)]
            for place in range(keep, len(sheet.keys))
        ]
        return {"type": "sheet", "columns": sheet.columns, "keep": keep, "rows": rows}, b""


class _PageCell(msgspec.Struct, frozen=True, omit_defaults=True):
    """A Cell as JSON. static/messages.js calls it RichCell."""

    text: str
    order: float | str | None = None
    """The number that it is sorted by, or that number as text if JSON cannot hold it."""
    badge: str | None = None
    brief: str | None = None
    colour: str | None = None
    time: float | None = None
    image: tuple[str, int] | None = None
    tree: Sequence[markdown.Node | str] | None = None


def _for_page(cell: AnyCell) -> _PageCell | str | float | None:
    if not isinstance(cell, Cell):
        is_huge = isinstance(cell, int) and abs(cell) > _LARGEST_EXACT
        return _PageCell(str(cell), str(cell)) if is_huge else cell
    number = cell.number
    order = number if number is None or abs(number) <= _LARGEST_EXACT else _odd_order(number)
    colour = css(cell.colour) if cell.colour else None
    if cell.is_badge:
        return _PageCell(cell.text, badge=colour, brief=cell.brief)
    image = (cell.image.media_id, cell.image.number) if cell.image else None
    tree = markdown.parse(cell.text) if cell.is_markdown else None
    return _PageCell(cell.text, order, colour=colour, time=cell.time, image=image, tree=tree)


def _odd_order(number: float) -> float | str:
    if isinstance(number, int):
        return str(number)
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


class _LineLook(NamedTuple):
    label: str
    colour: str
    runs: list[str]
    members: int
    noun: str
    is_thinned: bool
    brief: str


class _SentLine(NamedTuple):
    look: _LineLook
    words: _Words


class _Extremes:
    """Finds the rows of each bucket's lowest and highest value, and remembers the full buckets."""

    def __init__(self) -> None:
        self._basis: object = None
        self._found: _Rows = np.empty((0, 2), np.intp)

    def among(self, values: Floats, rows: range, stride: int, lineage: object) -> _Rows:
        first, end = -(-rows.start // stride), rows.stop // stride
        if self._basis != (basis := (lineage or object(), stride, first)):
            self._basis, self._found = basis, self._found[:0]
        if (done := first + len(self._found)) < end:
            buckets = values[done * stride : end * stride].reshape(-1, stride)
            found = np.array([(bucket.argmin(), bucket.argmax()) for bucket in buckets])
            found += stride * np.arange(done, end)[:, np.newaxis]
            self._found = np.concatenate([self._found, found])
        ends = [
            start + find(values[start:stop])
            for start, stop in ((rows.start, first * stride), (end * stride, rows.stop))
            for find in (np.argmin, np.argmax)
            if start < stop
        ]
        return np.concatenate([self._found[: end - first].ravel(), np.array(ends, np.intp)])


class LineValues:
    """The points that the page has of one panel's lines."""

    def __init__(self) -> None:
        self._scene: Scene | None = None
        self._header: dict[str, Any] = {}
        self._tables: dict[object, _SentLine] = {}
        self._sent: dict[object, _SentLine] = {}
        self._sent_columns: list[str] = []
        self._extremes: dict[object, _Extremes] = {}

    def note(self, scene: Scene | None) -> None:
        """Keeps the scene until the next call of `news`, which may come much later."""
        self._scene = scene

    def news(self) -> tuple[dict[str, Any], bytes]:
        """Returns the header and the body that bring the page up to the last scene."""
        self._tabulate()
        columns = self._header["columns"]
        sent = self._sent if columns == self._sent_columns else {}
        places = {key: place for place, key in enumerate(sent)}
        changes, added = [], [np.empty((0, len(columns)), np.int64)]
        for key, (_, words) in self._tables.items():
            drop, keep = _overlap(sent[key].words, words) if key in sent else (0, 0)
            changes.append((places.get(key), drop, keep, len(words) - keep))
            added.append(words[keep:])
        header = self._header | {"type": "values", "changes": changes}
        looks = [table.look for table in self._tables.values()]
        if not sent or looks != [table.look for table in sent.values()]:
            header["looks"] = looks
        self._sent, self._sent_columns = self._tables, columns
        by_column = np.concatenate(added).T.copy()
        by_column[:2] = np.diff(by_column[:2], prepend=0)  # steps and seconds
        return header, b"".join(map(by_significance, by_column))

    def _tabulate(self) -> None:
        scene, self._scene = self._scene, None
        if scene is None:
            return
        style, axes = scene.style, scene.axes[0] if scene.axes else None
        columns = ["step", "second", "value"]
        columns += ["x"] if scene.quantity != "step" else []
        columns += ["smooth"] if style.smoothing else []
        columns += (
            ["low", "high", "count"] if any(len(lines.raw) > 1 for lines in scene.lines) else []
        )
        origin = str(int(axes.origin)) if axes else "0"  # as text, since it may have 64 bits
        self._header = {"columns": columns, "x": scene.quantity, "origin": origin}
        room = PANEL_POINTS if len(scene.lines) < CROWD else CROWDED_PANEL_POINTS
        share = min(max(room // max(1, len(scene.lines)), _FEWEST_POINTS), LINE_POINTS)
        view = axes.x if axes else Span(-math.inf, math.inf)
        self._tables = {}
        briefs = briefest(lines.look.label for lines in scene.lines)
        for lines in scene.lines:
            first = lines.layers[0]
            key = (first.name, first.run_id, first.worker)
            with np.errstate(all="ignore"):
                if len(lines.raw) > 1:
                    found, is_thinned = _merged(lines, view, share)
                else:
                    found, is_thinned = self._single(key, lines, view, share, columns)
            runs = list(dict.fromkeys(layer.run_id for layer in lines.layers))
            label, colour = lines.look.label, css(lines.look.colour)
            look = _LineLook(
                label, colour, runs, lines.members, lines.noun, is_thinned, briefs[label]
            )
            self._tables[key] = _SentLine(look, _words(found, columns))
        self._extremes = {
            key: found for key, found in self._extremes.items() if key in self._tables
        }

    def _single(
        self, key: object, lines: Lines, view: Span, share: int, columns: list[str]
    ) -> tuple[dict[str, Any], bool]:
        line = lines.raw[0]
        wanted = _wanted_rows(line, view, share)
        if len(wanted) <= share or share < _ROOM_FOR_EXTREMES:
            rows = _thinned(wanted, share)
        else:
            most = min(share, _THINNED_POINTS) // 3
            stride = _stride(len(wanted), most)
            if isinstance(wanted, range):
                lineage = lines.layers[0].content.lineage
                extremes = self._extremes.setdefault(key, _Extremes())
                spikes = extremes.among(line.values, wanted, stride, lineage)
            else:
                all_rows = range(len(wanted))
                spikes = wanted[_Extremes().among(line.values[wanted], all_rows, stride, None)]
            rows = np.union1d(_thinned(wanted, most), spikes)
        value = line.values[rows]
        found = {
            "step": line.points["step"][rows],
            "time": line.points["time"][rows],
            "value": value,
            "smooth": lines.smooth[0].values[rows] if "smooth" in columns else value,
            "x": line.xs(rows) if "x" in columns else value,
        }
        return found | {"low": value, "high": value, "count": 1}, len(rows) < len(wanted)


def _merged(lines: Lines, view: Span, share: int) -> tuple[dict[str, Any], bool]:
    """Returns the mean wherever one of the lines has a point, and whether that was thinned."""
    xs: list[Floats] = []
    points, is_thinned = [], False
    for line in lines.raw:
        wanted = _wanted_rows(line, view, share)
        rows = _thinned(wanted, share)
        is_thinned |= len(rows) < len(wanted)
        x = line.xs(rows)
        if not (xs and np.array_equal(x, xs[-1])):  # mostly, all have the same steps
            xs.append(x)
            points.append(line.points[rows])
    x, firsts = np.unique(np.concatenate(xs), return_index=True)
    inside = range(
        max(0, int(x.searchsorted(view.low)) - 1),
        min(len(x), int(x.searchsorted(view.high, "right")) + 1),
    )
    kept = _thinned(inside, share)
    x, chosen = x[kept], np.concatenate(points)[firsts[kept]]
    value, low, high, count = lines.mean_at(x)
    smooth = value if lines.smooth is lines.raw else lines.mean_at(x, smoothed=True)[0]
    found = {"step": chosen["step"], "time": chosen["time"], "x": x, "smooth": smooth}
    found |= {"value": value, "low": low, "high": high, "count": count}
    return found, is_thinned or len(kept) < len(inside)


def _wanted_rows(line: Line, view: Span, share: int) -> range | _Rows:
    """Returns the rows in view, or all rows if they fit, so that a zoom then needs no more."""
    if len(line.points) <= share:
        return line.rows_in(-math.inf, math.inf)
    rows = line.rows_in(view.low, view.high)
    if line.ascends:
        return rows
    x = line.xs(slice(rows.start, rows.stop))
    return rows.start + np.flatnonzero((x >= view.low) & (x <= view.high))


def _stride(count: int, most: int) -> int:
    """Returns a power of two, so that the chosen rows seldom change while a line grows."""
    return 1 << ((count - 1) // most).bit_length()


def _thinned(rows: range | _Rows, share: int) -> _Rows:
    """Picks at most `share` rows at even distances, with the first and the last."""
    if len(rows) <= share:
        return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
    stride = _stride(len(rows), min(share, _THINNED_POINTS) - 2)
    even = rows[-int(rows[0]) % stride :: stride]
    return np.union1d(even, [rows[0], rows[-1]])


def _words(found: dict[str, Any], columns: list[str]) -> _Words:
    words = np.empty((len(found["step"]), len(columns)), np.int64)
    words[:, 0] = found["step"]
    # Another program may send any float as a time.
    words[:, 1] = np.fmax(np.fmin(found["time"], _LATEST_SECOND), -_LATEST_SECOND)
    for place, column in enumerate(columns[2:], 2):
        words.view(np.float64)[:, place] = found[column]
        if column == "smooth":
            words[:, place] &= _SMOOTH_BITS
    return words


def _overlap(old: _Words, new: _Words) -> tuple[int, int]:
    """Returns how many old rows to drop, and with how many of the next the new table begins."""
    if not (len(old) and len(new)):
        return 0, 0
    drop = int((old[:, 0] == new[0, 0]).argmax())
    count = min(len(old) - drop, len(new))
    differs = (old[drop : drop + count] != new[:count]).ravel()
    return drop, int(differs.argmax()) // old.shape[1] if differs.any() else count
