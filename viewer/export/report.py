"""The HTML report: one file that has no script and loads nothing."""

import base64
import html
import itertools
from collections.abc import Iterable, Iterator, Sequence

from plotcast.analysis.runs import wording
from plotcast.analysis.runs.run import TAGS, Run
from plotcast.limits import MIB
from plotcast.plots import Audio, Video
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress
from plotcast.viewer.dashboard import tabular
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.fonts import defused
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.pictures import plain_pixels
from plotcast.viewer.drawing.raster import Raster, to_png
from plotcast.viewer.drawing.theme import LIGHT, css
from plotcast.viewer.export import media
from plotcast.viewer.panels import markdown
from plotcast.viewer.panels.scene import Scene
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.run_table import NOTATION
from plotcast.viewer.state.view import PanelKey

_PANEL = (480, 320)
_MOST_NAMES, _MOST_LAST_VALUES = 8, 8
_LARGEST_PLAYED, _MOST_PLAYED, _THUMBNAIL = 32 * MIB, 8, 160
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
_STYLE = f"""
body {{ margin: 16px; font: 14px system-ui, sans-serif; }}
body {{ background: {css(LIGHT.page)}; color: {css(LIGHT.ink)}; }}
h1, h2, figcaption, summary {{ overflow-wrap: anywhere; }}
h2, h3, figcaption, th {{ color: {css(LIGHT.muted)}; }}
h2, h3 {{ margin: 20px 0 8px; font-size: 14px; }}
.panels {{ display: grid; gap: 10px; }}
.panels {{ grid-template-columns: repeat(auto-fill, minmax(min(100%, 400px), 1fr)); }}
pre {{ white-space: pre-wrap; overflow-wrap: anywhere; }}
.finding {{ color: {css(LIGHT.alert)}; margin-bottom: 4px; }}
figure {{ margin: 0; break-inside: avoid; }}
figure:has(table) {{ grid-column: 1 / -1; break-inside: auto; }}
figcaption {{ margin: 0 12px; font-size: 12px; }}
img {{ width: 100%; height: auto; }}
summary {{ cursor: pointer; }}
details > :not(summary) {{ margin-left: 16px; }}
.rows {{ width: fit-content; max-width: 100%; overflow: auto; border-radius: 8px; }}
@media screen {{ .rows {{ max-height: 70vh; }} }}
table {{ border-spacing: 0; background: {css(LIGHT.card)}; font-variant-numeric: tabular-nums; }}
th {{ position: sticky; top: 0; background: inherit; text-align: left; font-weight: 400; }}
thead, thead tr {{ background: inherit; }}
th, td {{ padding: 3px 10px; vertical-align: top; white-space: pre-wrap; }}
td {{ border-top: 1px solid {css(LIGHT.grid)}; max-width: 60em; overflow-wrap: break-word; }}
td img {{ width: auto; height: 80px; max-width: 240px; image-rendering: pixelated; }}
td.markdown {{ white-space: normal; }}
td.markdown > * {{ margin: 0 0 6px; font-size: inherit; color: inherit; }}
audio {{ width: 100%; }}
"""


def write_report(panels: Panels, progress: Progress = ignore_progress) -> Iterator[bytes]:
    return (part.encode() for part in _parts(panels, progress))


def _parts(panels: Panels, progress: Progress) -> Iterator[str]:
    runs = [run for run in panels.table.rows if run.id in panels.selection.shown]
    names = list(dict.fromkeys(run.name for run in runs))
    title = _text(notices.listed(names, _MOST_NAMES))
    yield (
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n"
    )
    for finding in panels.findings():
        yield f'<pre class="finding">{html.escape(finding.report)}</pre>\n'
        if stack := "\n".join(finding.stack):
            yield f"<details><summary>Stack</summary><pre>{_text(stack)}</pre></details>\n"
    yield from _runs(panels, runs)
    painter, done = Raster(2 * _PANEL[0], 2 * _PANEL[1], 2), itertools.count()
    for heading, keys in panels.arrangement.sections():
        yield f'<h2>{_text(heading or "other")}</h2>\n<div class="panels">\n'
        for key in (key for key in keys if key in panels.keys):
            progress(next(done) / len(panels.keys))
            yield _figure(panels, key, painter)
        yield "</div>\n"
    yield "<h2>Configs and provenance</h2>\n"
    yield from map(_details, runs)


def _runs(panels: Panels, runs: Sequence[Run]) -> Iterator[str]:
    table, shown = panels.table, panels.selection.shown
    of_all = f": {len(runs):,} of {len(table.runs):,}" if len(runs) < len(table.runs) else ""
    where = f", where {panels.view.runs.where}" if panels.view.runs.where else ""
    yield f"<h2>Runs{of_all}{_text(where)}</h2>\n"
    headings = list(map(wording.heading_of, table.columns))
    if groups := [g for g in table.groups if not shown.isdisjoint(run.id for run in g.runs)]:
        rows = (
            [wording.outcomes_text(g), *(wording.group_text(g, c, NOTATION) for c in table.columns)]
            for g in groups
        )
        yield _table(["runs", *headings], rows)
        yield "<p></p>\n"

    def row_of(run: Run) -> list[tabular.Cell | str]:
        colour = css(panels.labels.runs[run.id].look(LIGHT).colour)
        missing = table.missing_points(run)
        outcome = run.outcome + (f", lacks {missing:,} points" if missing else "")
        name = tabular.Cell(run.name, colour=colour)
        cells = (wording.cell_text(column, run.value(column), NOTATION) for column in table.columns)
        return [name, run.id, outcome, run.value(TAGS), *cells]

    yield _table(["name", "id", "outcome", "tags", *headings], map(row_of, runs))


def _details(run: Run) -> str:
    workers = notices.counted(len(run.workers), "worker")
    parts = [f"<details><summary>{_text(f'{run.label} · {run.id} · {workers}')}</summary>"]
    parts += [f"<pre>{_text(run.note)}</pre>"] if run.note else []
    for heading, texts in wording.sections_of(run).items():
        parts += [f"<h3>{heading}</h3>", _table([], texts.items())] if texts else []
    return "".join([*parts, "</details>\n"])


def _figure(panels: Panels, key: PanelKey, painter: Raster) -> str:
    """Captions make names and last values searchable."""
    tables = []

    def tabulate(_painter: Painter, _box: Box, scene: Scene) -> None:
        content = tabular.tabular_of(panels, key, scene, LIGHT)
        tables.append(_table(content.columns, content.rows(), scene))

    scene = draw_card(panels, painter, key, tabulate if key.kind in tabular.KINDS else None)
    points = [each.content.points for each in scene.layers[:_MOST_LAST_VALUES]]
    last = ", ".join(f"{each['value'][-1]:.6g}" for each in points if len(each))
    last += " and more" if last and len(scene.layers) > _MOST_LAST_VALUES else ""
    said = [key.title, *([f"last {last}"] if last else []), *scene.alerts, *scene.counts]
    caption = f"<figcaption>{_text(' · '.join(said))}</figcaption>"
    if tables:
        return f"<figure>{caption}{tables[0]}</figure>\n"
    return (
        f'<figure><img alt="{_text(key.title)}" width="{_PANEL[0]}" height="{_PANEL[1]}" '
        f'src="{_address("image/png", to_png(painter.pixels))}">{caption}'
        f"{''.join(_players(scene))}</figure>\n"
    )


def _players(scene: Scene) -> Iterator[str]:
    layers = [each for each in scene.layers if each.content.kind in (Audio.kind, Video.kind)]
    played = [e for e in layers if e.latest.nbytes <= _LARGEST_PLAYED][:_MOST_PLAYED]
    for layer in () if scene.error else played:
        plot, label = layer.latest, _text(f"Play {layer.look.label}")
        if isinstance(plot, Audio):
            player = f'<audio controls src="{_address("audio/wav", media.to_wav(plot))}"></audio>'
        else:
            player = f'<img alt="" src="{_address("image/webp", media.to_webp(plot))}">'
        yield f"<details><summary>{label}</summary>{player}</details>"
    if len(played) < len(layers):
        yield f"<p>{len(layers) - len(played):,} too large or too many to play here.</p>"


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _table(columns: Sequence[str], rows: Iterable[tabular.Row], scene: Scene | None = None) -> str:
    head = "".join(f"<th>{_text(column)}</th>" for column in columns)
    body = "".join(f"<tr>{''.join(_cell(cell, scene) for cell in row)}</tr>\n" for row in rows)
    return f'<div class="rows"><table><thead><tr>{head}</tr></thead>{body}</table></div>\n'


def _cell(cell: tabular.Cell | str | float | None, scene: Scene | None) -> str:
    if isinstance(cell, tabular.Cell) and cell.tree is not None:
        return f'<td class="markdown">{markdown.to_html(cell.tree)}</td>'
    if isinstance(cell, tabular.Cell) and cell.image and scene:
        pixels = plain_pixels(scene.media[cell.image[0]].image(cell.image[1]))
        suffix, content = media.to_picture(pixels, _THUMBNAIL)
        return (
            f'<td><img alt="{_text(cell.text)}" src="{_address(f"image/{suffix}", content)}"></td>'
        )
    colour = isinstance(cell, tabular.Cell) and (cell.badge or cell.colour)
    style = f' style="color: {colour}"' if colour else ""
    return f"<td{style}>{_text(tabular.text_of(cell))}</td>"


def _text(text: str) -> str:
    return html.escape("\n".join(map(defused, text.expandtabs(4).split("\n"))))
