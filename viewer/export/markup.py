"""Panels and tables as HTML that has no script and loads nothing, for the report."""

import base64
import html
from collections.abc import Iterable, Iterator, Sequence

from plotcast.limits import MIB
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.fonts import defused
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.pictures import plain_pixels
from plotcast.viewer.drawing.raster import Raster, to_png
from plotcast.viewer.drawing.theme import css
from plotcast.viewer.panels import PanelKind, markdown
from plotcast.viewer.panels.picture_grid import to_picture
from plotcast.viewer.panels.scene import Lines, Scene
from plotcast.viewer.panels.sheet import (
    AnyCell,
    Cell,
    SheetRow,
    as_chosen,
    colour_of,
    image_of,
    text_of,
)
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

_WIDTH, _HEIGHT, _SCALE = 480, 320, 2
_MOST_LAST_VALUES = 8
_LARGEST_PLAYED, _MOST_PLAYED = 32 * MIB, 8
_THUMBNAIL_SIDE = 160


def figure_html(panels: Panels, key: PanelKey) -> str:
    """Returns one panel, with a caption that makes its name and its last values searchable."""
    make_sheet, tables = key.entry.sheet, []

    def tabulate(_painter: Painter, _box: Box, scene: Scene) -> None:
        assert make_sheet
        sheet = as_chosen(make_sheet(scene), scene)
        tables.append(table_html(sheet.columns, sheet.rows()))

    painter = Raster(_SCALE * _WIDTH, _SCALE * _HEIGHT, _SCALE)
    scene = draw_card(panels, painter, key, tabulate if make_sheet else None)
    last = ", ".join(map(_last_value, scene.lines[:_MOST_LAST_VALUES]))
    last += " and more" if len(scene.lines) > _MOST_LAST_VALUES else ""
    said = [key.title, *([f"last {last}"] if last else []), *scene.captions]
    said += [*scene.alerts, *scene.counts]
    caption = f"<figcaption>{escaped(' · '.join(said))}</figcaption>"
    if tables:
        return f"<figure>{caption}{tables[0]}</figure>\n"
    return (
        f'<figure><img alt="{escaped(key.title)}" width="{_WIDTH}" height="{_HEIGHT}" '
        f'src="{_address("image/png", to_png(painter.pixels))}">{caption}'
        f"{''.join(_players(key.entry, scene))}</figure>\n"
    )


def _last_value(lines: Lines) -> str:
    """Returns where a line ends as it is drawn, so for a group that is its mean."""
    value = lines.mean_at(lines.end).value[0] if lines.is_mean else lines.raw[0].values[-1]
    return f"{value:.6g} ({lines.look.label})" if lines.look.label else f"{value:.6g}"


def table_html(columns: Sequence[str], rows: Iterable[SheetRow]) -> str:
    head = "".join(f"<th>{escaped(column)}</th>" for column in columns)
    body = "".join(f"<tr>{''.join(map(_cell_html, row))}</tr>\n" for row in rows)
    return f'<div class="rows"><table><thead><tr>{head}</tr></thead>{body}</table></div>\n'


def escaped(text: str) -> str:
    """Returns HTML that shows the text as it is, with its control characters spelled out."""
    return html.escape("\n".join(map(defused, text.expandtabs(4).split("\n"))))


def _cell_html(cell: AnyCell) -> str:
    if isinstance(cell, Cell) and cell.is_markdown:
        return f'<td class="markdown">{markdown.to_html(markdown.parse(cell.text))}</td>'
    text = escaped(text_of(cell))
    if (image := image_of(cell)) is not None:
        suffix, content = to_picture(plain_pixels(image), _THUMBNAIL_SIDE)
        return f'<td><img alt="{text}" src="{_address(f"image/{suffix}", content)}"></td>'
    style = f' style="color: {css(colour)}"' if (colour := colour_of(cell)) else ""
    return f"<td{style}>{text}</td>"


def _players(kind: PanelKind, scene: Scene) -> Iterator[str]:
    if not (kind.played_as and kind.serve):
        return
    played = [layer for layer in scene.layers if layer.latest.nbytes <= _LARGEST_PLAYED]
    played = played[:_MOST_PLAYED]
    for layer in () if scene.error else played:
        suffix, parts = kind.serve(layer.latest, kind.played_as)
        if suffix == "wav":
            player = f'<audio controls src="{_address("audio/wav", b"".join(parts))}"></audio>'
        else:
            player = f'<img alt="" src="{_address(f"image/{suffix}", b"".join(parts))}">'
        label = escaped(f"Play {layer.look.label}")
        yield f"<details><summary>{label}</summary>{player}</details>"
    if left_out := len(scene.layers) - len(played):
        yield f"<p>{left_out:,} too large or too many to play here.</p>"


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
