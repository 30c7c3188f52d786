"""Every front lays out the same cells, and shows users' text as text."""

import csv
import io
import os
import re
import socket
import time
from html.parser import HTMLParser

import msgspec
import numpy as np
import pypdf
import pytest

from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing.numbers import clock
from plotcast.viewer.export.documents import write_csv, write_pdf
from plotcast.viewer.export.markup import figure_html
from plotcast.viewer.fronts.terminal.cards import PanelCursor, card_rows
from plotcast.viewer.fronts.terminal.cells import Size
from plotcast.viewer.fronts.web.updates import SheetRows
from plotcast.viewer.state.view import WORKERS_PANEL
from tests.support import set_clock
from tests.viewer.pictures import Picture

HOST, PID = socket.gethostname(), str(os.getpid())
MARKUP = "=<b>[red]$x$"


@pytest.fixture
def noon(monkeypatch, pub, worker):
    """Logs each kind of sheet from two workers. Returns the time of the texts."""
    now, other = time.time(), worker(1)
    for rank, (publisher, pace) in enumerate(((pub, 0.5), (other, 0.55))):
        for step in range(3):
            set_clock(monkeypatch, lambda when=now - (2 - step) * pace: when)
            publisher.scalar("loss", 1, step)
        set_clock(monkeypatch, lambda when=now + rank / 1e6: when)
        publisher.table("table", {"id": [MARKUP], "n": [2**60 + rank], "x": [0.25], "ok": [True]})
        publisher.tensors("tensors", {"w": [1, 3.5, 4 if rank else float("nan")]})
        publisher.text("text", f"{MARKUP}{rank}", 7)
    return now


def words_of(texts):
    return " ".join(texts).replace("·", " ").split()


def in_pixels(panels, key):
    picture = Picture(1400, 1)
    key.entry.draw(picture, picture.box, panels.scene(key, panels.theme))
    return picture.texts


def in_page(panels, key):
    rows, picture = SheetRows(key.entry.sheet), Picture(400, 1)
    draw_card(panels, picture, key, rows.draw)
    message = msgspec.json.decode(msgspec.json.encode(rows.news()[0]))

    def text_of(cell):
        if not isinstance(cell, dict):
            return str(cell)
        return f"{cell['text']} {clock(cell['time'])}" if "time" in cell else cell["text"]

    is_log = key.name == "text"
    cells = [text_of(cell) for row in message["rows"][:: -1 if is_log else 1] for cell in row]
    return cells if is_log else [*message["columns"], *cells]


def in_terminal(panels, key):
    _, *rows = card_rows(panels, key, Size(200, 20), PanelCursor(), has_focus=False)[0]
    return ["".join(segment.text for segment in row) for row in rows]


def in_report(panels, key):
    parser, texts = HTMLParser(), []
    parser.handle_data = texts.append
    table = figure_html(panels, key).partition("</figcaption>")[2]
    parser.feed(table.partition("</thead>")[2] if key.name == "text" else table)
    return texts


def in_pdf(panels, key):
    (page,) = pypdf.PdfReader(io.BytesIO(b"".join(write_pdf(panels, [key])))).pages
    return "".join(page.extract_text().split())


def in_csv(panels, key):
    text = b"".join(write_csv(panels, key)).decode("utf-8-sig")
    return list(csv.reader(io.StringIO(text, newline="")))


def test_all_fronts_give_the_same_cells(noon, panels):
    expected = {
        "table": f"id n x ok  0 {MARKUP} {2**60} 0.25 True  1 {MARKUP} {2**60 + 1} 0.25 True",
        "tensors": "name min max mean std NaN/∞ size"
        "  0 w 1 3.5 2.25 1.25 1 3  1 w 1 4 2.833 1.312 0 3",
        "text": f"1 step 7 {clock(noon)} {MARKUP}1  0 step 7 {clock(noon)} {MARKUP}0",
        "workers": "state step steps/s per step host pid"
        f"  0 live 2 2 500 ms {HOST} {PID}  1 live 2 1.82 550 ms {HOST} {PID}",
    }
    current = panels()
    keys = {key.title: key for key in current.keys if key.entry.sheet}
    assert keys.keys() == expected.keys()
    for title, key in keys.items():
        for front in (in_page, in_terminal, in_report):
            assert words_of(front(current, key)) == expected[title].split(), (title, front)
        # The text of a PDF has the card's title too, and loses what is not ASCII.
        assert re.sub("[ ∞]", "", expected[title]) in re.sub("[·∞]", "", in_pdf(current, key)), (
            title
        )
        # A picture is drawn column by column.
        assert sorted(words_of(in_pixels(current, key))) == sorted(expected[title].split()), title


def test_the_csv_has_the_same_cells_with_exact_numbers_and_no_formula(noon, panels):
    found = {key.title: in_csv(panels(), key) for key in panels().keys if key.entry.sheet}
    assert [row[5:] for row in found["table"]] == [
        ["id", "n", "x", "ok"],
        *([f"'{MARKUP}", str(2**60 + rank), "0.25", "True"] for rank in range(2)),
    ]
    assert [row[5] for row in found["text"]] == ["text", f"'{MARKUP}0", f"'{MARKUP}1"]
    assert found["tensors"][1][5:] == ["w", "1.0", "3.5", "2.25", "1.25", "1", "3"]
    assert float(found["tensors"][2][8]) == pytest.approx(8.5 / 3, rel=1e-6)


def test_the_workers_csv_has_the_workers_that_are_shown(noon, worker, controls, panels):
    worker(2).set_summary({"never logged a step": 1})
    header, *rows = in_csv(panels(), WORKERS_PANEL)
    assert header == ["run", "worker", "state", "step", "steps/s", "per step", "host", "pid"]
    assert [row[:4] + row[6:] for row in rows] == [
        ["test", "0", "live", "2", HOST, PID],
        ["test", "1", "live", "2", HOST, PID],
        ["test", "2", "live", "", HOST, PID],
    ]
    paces = [float(cell) for row in rows[:2] for cell in row[4:6]]
    assert (paces, rows[2][4:6]) == (pytest.approx([2, 0.5, 1 / 0.55, 0.55], rel=1e-5), ["", ""])
    controls.toggle_rank(0)
    assert [row[1] for row in in_csv(panels(), WORKERS_PANEL)[1:]] == ["1", "2"]


def test_the_csv_of_a_table_over_time_has_the_steps_that_are_shown(pub, controls, panels):
    for step in range(3):
        pub.table("t", {"answer": [f"a{step}"]}, step)
        key = panels().keys[0]
    assert [row[5] for row in in_csv(panels(), key)] == ["answer", "a2"]
    controls.restyle(key, history=True)
    assert [(row[3], row[5]) for row in in_csv(panels(), key)[1:]] == [
        (str(step), f"a{step}") for step in range(3)
    ]


def test_a_narrow_picture_drops_the_size_rather_than_cut_a_number(pub, draw):
    pub.tensors("t", {"w": np.linspace(-0.00123, -0.00111, 1_000_000)})
    narrow, wide = (set(draw("t", width).texts) for width in (330, 640))
    assert {"−0.00123", "−0.00111", "−0.00117", "3.46e−5"} <= narrow
    assert ("1,000,000" in narrow, "1,000,000" in wide) == (False, True)
