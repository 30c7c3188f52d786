"""The HTML report: one file that has no script and loads nothing."""

import html
import itertools
from collections.abc import Iterator, Sequence

from plotcast.analysis.runs import wording
from plotcast.analysis.runs.run import TAGS, Run
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress
from plotcast.viewer.drawing.theme import LIGHT, css
from plotcast.viewer.export.markup import escaped, figure_html, table_html
from plotcast.viewer.panels.sheet import Cell
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.run_table import NOTATION

_MOST_NAMES = 8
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
    """Yields the file in parts, so that a front can go on serving between two panels."""
    return (part.encode() for part in _parts(panels, progress))


def _parts(panels: Panels, progress: Progress) -> Iterator[str]:
    runs = [run for run in panels.table.rows if run.id in panels.selection.shown]
    names = list(dict.fromkeys(run.name for run in runs))
    title = escaped(notices.listed(names, _MOST_NAMES))
    yield (
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n"
    )
    for finding in panels.findings():
        yield f'<pre class="finding">{html.escape(finding.report)}</pre>\n'
        if stack := "\n".join(finding.stack):
            yield f"<details><summary>Stack</summary><pre>{escaped(stack)}</pre></details>\n"
    yield from _runs(panels, runs)
    done = itertools.count()
    for heading, keys in panels.arrangement.sections():
        yield f'<h2>{escaped(heading or "other")}</h2>\n<div class="panels">\n'
        for key in keys:
            progress(next(done) / len(panels.keys))
            yield figure_html(panels, key)
        yield "</div>\n"
    yield "<h2>Configs and provenance</h2>\n"
    yield from map(_details, runs)


def _runs(panels: Panels, runs: Sequence[Run]) -> Iterator[str]:
    """Yields the table of the runs, below that of their groups if they are grouped."""
    table, shown = panels.table, panels.selection.shown
    of_all = f": {len(runs):,} of {len(table.runs):,}" if len(runs) < len(table.runs) else ""
    where = f", where {panels.view.runs.where}" if panels.view.runs.where else ""
    yield f"<h2>Runs{of_all}{escaped(where)}</h2>\n"
    headings = list(map(wording.heading_of, table.columns))
    if groups := [g for g in panels.groups() if g.drawn.runs[0].id in shown]:
        rows = (
            [g.outcomes, *(wording.group_text(g.drawn, c, NOTATION) for c in table.columns)]
            for g in groups
        )
        yield table_html(["runs", *headings], rows)
        yield "<p></p>\n"

    def row_of(run: Run) -> list[Cell | str]:
        colour = panels.labels.runs[run.id].look(LIGHT).colour
        missing = table.missing_points(run)
        outcome = run.outcome + (f", lacks {missing:,} points" if missing else "")
        name = Cell(run.name, colour=colour)
        cells = (wording.cell_text(column, run.value(column), NOTATION) for column in table.columns)
        return [name, run.id, outcome, run.value(TAGS), *cells]

    yield table_html(["name", "id", "outcome", "tags", *headings], map(row_of, runs))


def _details(run: Run) -> str:
    workers = notices.counted(len(run.workers), "worker")
    parts = [f"<details><summary>{escaped(f'{run.label} · {run.id} · {workers}')}</summary>"]
    parts += [f"<pre>{escaped(run.note)}</pre>"] if run.note else []
    for heading, texts in wording.sections_of(run).items():
        parts += [f"<h3>{heading}</h3>", table_html([], texts.items())] if texts else []
    return "".join([*parts, "</details>\n"])
