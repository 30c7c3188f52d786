"""The strip above the panels: the runs, and how each worker is doing."""

import time
from collections import Counter

from plotcast import notices
from plotcast.store.catalog import WorkerStatus
from plotcast.viewer.drawing import theme
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panel import Panels
from plotcast.viewer.panels.layers import badge_width, draw_badge

_STATE_COLOURS = {"live": theme.GOOD, "finished": theme.MUTED}


def state_text(status: WorkerStatus) -> str:
    if status.state in _STATE_COLOURS:
        return status.state
    heard = time.localtime(status.last_heard)
    today = heard[:3] == time.localtime()[:3]
    return (
        f"{status.state}, last heard {time.strftime('%H:%M:%S' if today else '%b %d %H:%M', heard)}"
    )


def draw_header(painter: Painter, box: Box, panels: Panels, note: str) -> None:
    y = box.middle[1]
    workers = panels.catalog.workers()
    title = ", ".join(panels.catalog.runs()) or "plotcast"
    title = painter.shorten(title, box.width * 0.35, theme.HEADING_SIZE, bold=True)
    x = box.left + painter.text(box.left, y, title, theme.INK, theme.HEADING_SIZE, bold=True) + 20
    right = box.right - painter.text(box.right, y, note, theme.MUTED, align="right") - 16
    chips = [
        (painter.shorten(label, 140, theme.TICK_SIZE, bold=True) if label else "", colour, status)
        for status in workers
        for label, colour in [panels.looks[status.run, status.worker]]
    ]
    widths = [badge_width(painter, c[0]) + painter.measure(state_text(c[2])) + 20 for c in chips]
    if x + sum(widths) > right:  # count them all, and name those in trouble
        states = Counter(status.state for status in workers)
        summary = ", ".join(f"{count} {state}" for state, count in states.items())
        x += painter.text(x, y + 1, f"{notices.counted(len(workers), 'worker')}: {summary}") + 16
        troubled = [i for i, chip in enumerate(chips) if chip[2].state not in _STATE_COLOURS]
        chips, widths = [chips[i] for i in troubled], [widths[i] for i in troubled]
    for (label, colour, status), width in zip(chips, widths, strict=True):
        if x + width > right + 16:
            break
        indent = draw_badge(painter, x, y + 1, label, colour) + 5 if label else 0
        state_colour = _STATE_COLOURS.get(status.state, theme.ALERT)
        painter.text(x + indent, y + 1, state_text(status), state_colour)
        x += width
