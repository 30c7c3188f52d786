"""Panels that are rows of text, apart from how a front lays them out."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from plotcast.analysis.diagnosis.health import Health, gravest_first
from plotcast.plots import Table, Tensors, Text
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.theme import Colour, Theme, css
from plotcast.viewer.drawing.wrapping import wrapped
from plotcast.viewer.panels import markdown, workers
from plotcast.viewer.panels.legend import briefest
from plotcast.viewer.panels.rows import distinct
from plotcast.viewer.panels.scene import Look, Scene
from plotcast.viewer.panels.table import CellImage, joined
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import WORKERS_PANEL, PanelKey

KINDS = (Table.kind, Text.kind, Tensors.kind, WORKERS_PANEL.kind)
_MOST_RENDERED = 2000  # entries of Markdown; a page gets them all at once
_EXACT = 2**53


class Cell(msgspec.Struct, frozen=True, omit_defaults=True):
    """One that is more than a plain text or a number that JSON has."""

    text: str
    order: float | str | None = None
    """The number that it is sorted by, as text if JSON lacks it."""
    badge: str | None = None
    brief: str | None = None
    """A badge's text where room is short."""
    colour: str | None = None
    time: float | None = None
    """It follows the text, in the reader's zone."""
    image: tuple[str, int] | None = None
    """Its table's id among the scene's media, and its number there."""
    tree: Sequence[markdown.Node | str] | None = None
    """What the text is as Markdown."""


Row = Sequence[Cell | str | float | None]


class Tabular(NamedTuple):
    columns: Sequence[str]
    keys: Sequence[object]
    """One for each row. Where two are equal, so are their rows."""
    row_at: Callable[[int], Row]
    is_log: bool = False
    """Its rows are entries, oldest first, of which the last cell is the text."""

    def rows(self) -> Iterator[Row]:
        """In the order in which they are shown."""
        places = range(len(self.keys))
        return map(self.row_at, reversed(places) if self.is_log else places)


def tabular_of(panels: Panels, key: PanelKey, scene: Scene, theme: Theme) -> Tabular:
    """For a panel of one of `KINDS`. It adds its notes and alerts to the scene."""
    if key == WORKERS_PANEL:
        return _workers(panels, scene, theme)
    if key.kind == Tensors.kind:
        return _tensors(scene, theme)
    return _text(scene) if key.kind == Text.kind else _table(scene)


def text_of(cell: Cell | str | float | None) -> str:
    """With times in this host's zone."""
    if not isinstance(cell, Cell):
        return "" if cell is None else str(cell)
    return cell.text if cell.time is None else f"{cell.text} {numbers.clock(cell.time)}".strip()


def lines_of(cell: Cell | str | float | None, width: int) -> list[str]:
    """For a face of fixed width."""
    if isinstance(cell, Cell) and cell.tree is not None:
        return [line.text for line in markdown.to_lines(cell.text, width)] or [""]
    return wrapped(text_of(cell), width)


def is_numeric(cell: Cell | str | float | None) -> bool:
    return cell.order is not None if isinstance(cell, Cell) else isinstance(cell, int | float)


def _listed(columns: Sequence[str], rows: Sequence[Row]) -> Tabular:
    return Tabular(columns, rows, rows.__getitem__)


def _table(scene: Scene) -> Tabular:
    columns, rows, has_several = joined(scene)
    briefs = briefest(layer.look.label for layer in scene.layers)

    def row_at(place: int) -> Row:
        look, values = rows[place]
        return [*([_badge(look, briefs)] if has_several else []), *map(_cell, values)]

    return Tabular(["", *columns] if has_several else columns, rows, row_at)


def _text(scene: Scene) -> Tabular:
    """Oldest first. They are decoded only when they are asked for."""
    entries: list[tuple[Look, Text]] = [
        (layer.look, plot) for layer in scene.layers for plot in layer.history
    ]
    entries.sort(key=lambda entry: entry[1].time)

    def row_at(place: int) -> Row:
        look, plot = entries[place]
        step = Cell(f"step {numbers.integer(plot.step)}", str(plot.step))
        is_rendered = plot.markdown and len(entries) - place <= _MOST_RENDERED
        text = Cell(plot.text, tree=markdown.parse(plot.text)) if is_rendered else plot.text
        return [_badge(look, {}), step, Cell("", plot.time, time=plot.time), text]

    keys = [(look, plot.step, id(plot.utf8)) for look, plot in entries]
    return Tabular(("", "step", "time", "text"), keys, row_at, is_log=True)


def _tensors(scene: Scene, theme: Theme) -> Tabular:
    """Those with values that are not finite come first."""
    layers = distinct(scene, scene.layers, lambda plot: (plot.names, plot.data.tobytes()))
    found = [
        (layer.look, number, name, values)
        for layer in layers
        for number, (name, values) in enumerate(
            zip(layer.latest.names, layer.latest.data.tolist(), strict=True)
        )
    ]
    found.sort(key=lambda each: (not each[3][4], each[1]))
    if broken := sum(bool(values[4]) for *_, values in found):
        scene.alerts.append(f"{broken:,} with non-finite values")
    rows: list[Row] = []
    briefs = briefest(layer.look.label for layer in layers)
    for look, _, name, (*statistics, nonfinite, size) in found:
        colour = css(theme.alert) if nonfinite else None
        row = [_badge(look, briefs)] if len(layers) > 1 else []
        row.append(Cell(name, colour=colour))
        row += [_rounded(value, numbers.number) for value in statistics]
        row += [Cell(f"{nonfinite:,.0f}", nonfinite, colour=colour), Cell(f"{size:,.0f}", size)]
        rows.append(row)
    columns = ["name", "min", "max", "mean", "std", "NaN/∞", "size"]
    return _listed(["", *columns] if len(layers) > 1 else columns, rows)


def _workers(panels: Panels, scene: Scene, theme: Theme) -> Tabular:
    shown = [each for each in panels.health() if panels.shows(each.run_id, each.worker)]
    shown.sort(key=lambda health: gravest_first(health.condition))
    workers.remark(scene, shown)
    briefs = briefest(panels.labels.workers[each.run_id, each.worker].label for each in shown)

    def row_of(health: Health) -> Row:
        look = panels.labels.workers[health.run_id, health.worker].look(theme)
        seconds = health.seconds_per_step or math.nan
        step = math.nan if health.step is None else health.step
        return [
            _badge(Look(look.label or health.worker, look.colour), briefs),
            _state(health, workers.condition_colour(health, theme)),
            _rounded(step, lambda _: numbers.integer(int(step))),
            _rounded(1 / seconds, lambda rate: numbers.number(rate, 3)),
            _rounded(seconds, numbers.duration, theme.caution if health.is_slow else None),
            health.host,
            health.pid,
        ]

    return _listed(workers.HEADER, list(map(row_of, shown)))


def _state(health: Health, colour: Colour) -> Cell:
    text, time = workers.condition_parts(health)
    return Cell(text, colour=css(colour), time=time)


def _badge(look: Look, briefs: dict[str, str]) -> Cell:
    return Cell(look.label, badge=css(look.colour), brief=briefs.get(look.label))


def _rounded(value: float, spell: Callable[[float], str], colour: Colour | None = None) -> Cell:
    if math.isnan(value):
        return Cell("–", "NaN")
    return Cell(spell(value), float(value), colour=css(colour) if colour else None)


def _cell(value: str | float | CellImage | None) -> Cell | str | float | None:
    if isinstance(value, CellImage):
        return Cell(value.text, image=(value.table, value.number))
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, int) and abs(value) > _EXACT:
        return Cell(str(value), str(value))
    if isinstance(value, float) and not math.isfinite(value):
        order = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        return Cell(numbers.number(value), order)
    return value
