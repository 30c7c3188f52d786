import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plotcast
from plotcast.viewer.fronts.pdf_saver import PdfSaver
from plotcast.viewer.fronts.terminal.cells import PLAIN, Size, width_of
from plotcast.viewer.fronts.terminal.charts import Canvas
from plotcast.viewer.fronts.terminal.console import Console, lines_of
from plotcast.viewer.fronts.terminal.content import Content
from plotcast.viewer.state.panels import Panels

KEYS = [
    *"slkteonmiz+-,.SLEOxcyuaggbwfvvVd/[]?0123 ",
    "tab",
    "shift+tab",
    "escape",
    "backspace",
    "home",
]
KEYS += ["end", "pagedown", "shift+left", "paste:lr >\n1", *["enter", "left", "right", "down"] * 4]
SIZES = st.builds(Size, st.integers(1, 150), st.integers(1, 50))


@pytest.mark.slow
def test_any_keys_at_any_size_fill_the_screen_exactly_and_with_plain_text(panels):
    odd = "损失\x1b[2J\n" + "long/" * 30
    for number in range(3):
        with plotcast.Publisher(odd, config={"lr": number % 2, odd: [odd, number]}) as pub:
            for step, value in enumerate([1e300, np.nan, 0, -1, 2, np.inf][number:]):
                pub.scalars({odd: value, "epoch": step % 2, f"{odd}1": value, "n/1": 1, "n/2": 0})
            pub.style("n/*", together="lines" if number else "heatmap")
            pub.style("*long*1", together="heatmap")
            pub.scalar("score", number)
            pub.curve("roc", [0, 1], [0, number])
            pub.table("table", [{odd: odd, "n": n} for n in range(30)])
            pub.text("text", odd)
            pub.image("image", [[0]])
            pub.alert(odd)
    Path("output").write_text(odd)
    catalog = panels().catalog

    @settings(max_examples=60)
    @given(st.lists(st.tuples(st.sampled_from(KEYS), SIZES), min_size=10, max_size=30))
    def check(events):
        saver = PdfSaver(catalog, Path(), threading.Event())
        content = Content(Panels(catalog), "", Console("output"), saver, threading.Event())
        for key, size in events:
            content.press(key)
            rows = content.render(size)
            assert list(map(width_of, rows)) == [size.width] * size.height
            text = "".join(each.text for row in rows for each in row)
            assert (text.isprintable(), "cannot be drawn" in text) == (True, False)

    check()


def test_a_spike_among_many_points_reaches_the_top_row():
    canvas, ys = Canvas(Size(10, 3)), np.full(100_000, 11.5)
    ys[54_321] = 0
    canvas.line(np.linspace(0, 20, len(ys)), ys, PLAIN)
    rows = ["".join(each.text for each in row) for row in canvas.rows()]
    assert rows == ["     ⡇    ", "     ⡇    ", "⣀⣀⣀⣀⣀⣇⣀⣀⣀⣀"]


def test_progress_bars_keep_their_last_state():
    text = "start\n\r 1%\r50%\n\rinner 1\x1b[A\r\x1b[32m99%\x1b[0m\n\rinner 2\r\n"
    assert lines_of(text) == ["start", "99%", "inner 2"]
