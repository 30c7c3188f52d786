# TRANSITION
from collections.abc import Sequence
from typing import Any, NamedTuple

from plotcast.viewer.drawing.theme import css
from plotcast.viewer.panels import markdown, sheet

KINDS = ("table", "text", "tensors", "workers")


class Cell(NamedTuple):
    text: str
    colour: str | None = None
    badge: str | None = None
    image: tuple[str, int] | None = None
    tree: Sequence[markdown.Node | str] | None = None


Row = Sequence[Cell | str | float | None]


def tabular_of(panels: Any, key: Any, scene: Any, theme: Any) -> Any:
    made = key.entry.sheet(scene)
    return made._replace(row_at=lambda place: list(map(_old, made.row_at(place))))


def _old(cell: sheet.AnyCell) -> Cell | str | float | None:
    if not isinstance(cell, sheet.Cell):
        return cell
    image = (cell.image.media_id, cell.image.number) if cell.image else None
    tree = markdown.parse(cell.text) if cell.is_markdown else None
    return Cell(sheet.text_of(cell), css(cell.colour) if cell.colour else None, None, image, tree)


def text_of(cell: Cell | str | float | None) -> str:
    return cell.text if isinstance(cell, Cell) else sheet.text_of(cell)
