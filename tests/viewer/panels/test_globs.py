"""One panel for all scalars of a glob."""

import csv
import io
import threading
from pathlib import Path

import msgspec
import numpy as np
import PIL.Image
import pypdf
import pytest

import plotcast
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing.theme import NOT_FINITE
from plotcast.viewer.export import documents
from plotcast.viewer.export.report import write_report
from plotcast.viewer.fronts.headless import Headless
from plotcast.viewer.fronts.pdf_saver import PdfSaver
from plotcast.viewer.fronts.terminal.cards import PanelCursor, card_rows
from plotcast.viewer.fronts.terminal.cells import Size
from plotcast.viewer.fronts.window_content import WindowContent
from plotcast.viewer.state import panels as panels_module
from plotcast.viewer.state import shortcuts
from plotcast.viewer.state.globs import matching, natural_globs
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import DEFAULT_VIEW, PanelKey, View
from tests.recordings.samples import closing_patiently
from tests.viewer.pictures import Picture

GLOB = "layer*/norm"
KEY = PanelKey(GLOB, "glob")
YELLOW = (0.993, 0.906, 0.144, 1)  # the top of viridis


def log(pub, values, steps=None):
    """Logs a row of `values` for each layer, the last layer first."""
    for step, column in zip(steps or range(len(values[0])), np.transpose(values), strict=True):
        pub.scalars({f"layer{n}/norm": column[n] for n in reversed(range(len(column)))}, step)


def spiky(layers=12, steps=20, at=(10, 7), value=50):
    values = np.ones((layers, steps))
    values[at] = value
    return values


def titles(panels):
    return [key.title for key in panels.keys[:-1]]


def read_at(picture, rows, columns):
    reading = picture.scene.read(np.mean(columns), np.mean(rows))
    return reading.title, [entry.text for entry in reading.entries]


def test_members_are_in_natural_order_and_have_no_panels_of_their_own(pub, panels, controls):
    pub.style(GLOB, together="heatmap")
    log(pub, spiky())
    pub.scalars({"acc": 1, "loss": 1})
    pub.text("layer99/norm", "is no scalar")
    assert titles(panels()) == ["loss", GLOB, "acc", "layer99/norm"]
    assert panels().arrangement.members[KEY] == [f"layer{n}/norm" for n in range(12)]
    controls.change(filter="layer3/norm")
    assert [key.title for key in panels().keys] == [GLOB, "layer3/norm"]
    controls.change(filter="")
    pub.style("layer1?/norm", together="off")
    assert titles(panels())[:5] == ["loss", GLOB, "acc", "layer10/norm", "layer11/norm"]


def test_globs_of_one_title_share_a_panel_and_a_name_may_be_in_two(pub, panels):
    pub.style("a*", together="lines", panel="both")
    pub.style("b*", together="lines", panel="both")
    pub.style("*1", together="heatmap")
    pub.scalars({"a1": 1, "b1": 1, "b2": 1})
    members = {key.title: names for key, names in panels().arrangement.members.items()}
    assert members == {"both": ["a1", "b1", "b2"], "*1": ["a1", "b1"], "workers": []}


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"yscale": "log"}, {"smoothing": 0.99}])
def test_one_spike_among_5000_names_and_100000_steps_shows_and_is_read(pub, draw, options):
    pub.style(GLOB, together="heatmap", **options)
    log(pub, np.ones((5000, 2)), [0, 99_999])
    for step in range(1, 99_999, 200):
        pub.scalars({f"layer{n}/norm": 1 for n in (3216, 3217, 700)}, step)
        if step == 61_201:
            pub.scalar("layer3217/norm", 40, step + 1)
            pub.scalar("layer700/norm", np.inf, step + 2)
    picture = draw(GLOB)
    area = picture.axes.area
    for colour, layer, step, text in ((YELLOW, 3217, 61_202, "40"), (NOT_FINITE, 700, 61_203, "∞")):
        rows, columns = picture.where(colour, 10)
        inside = (columns < area.right) & (rows > area.top)
        rows, columns = rows[inside], columns[inside]
        assert len(rows) >= 9
        assert abs(rows.mean() - picture.axes.ys(layer)) < 3
        assert abs(columns.mean() - picture.axes.xs(step)) < 3
        assert read_at(picture, rows, columns) == (f"layer{layer}/norm  ·  step {step:,}", [text])
    assert picture.scene.alerts == ["1 not finite"]


def test_a_dip_shows_among_the_higher_values_of_its_cell(pub, draw):
    pub.style(GLOB, together="heatmap")
    log(pub, spiky(3, 600, (1, 301), 0.001))
    picture = draw(GLOB)
    assert picture.read(301, 1.5) == "layer1/norm  ·  step 301 | 0.001"
    x, y = int(picture.axes.xs(301)), int(picture.axes.ys(1.5))
    assert picture.pixels[y, x, 1] < 10 < 200 < picture.pixels[y, x + 9, 1]


@pytest.mark.parametrize("layers", [12, 100])
def test_lines_show_a_spike_and_name_it(pub, draw, layers):
    pub.style(GLOB, together="lines")
    log(pub, spiky(layers))
    picture = draw(GLOB)
    x, y = int(picture.axes.xs(7)), int(picture.axes.ys(49))
    assert picture.pixels[y, x - 1 : x + 2, :3].min() < 150
    assert picture.read(7, 48) == "layer10/norm  ·  step 7 | 50"


def test_relative_values_show_the_spike_of_a_small_layer(pub, draw):
    pub.style(GLOB, together="heatmap", relative=True)
    log(pub, spiky(at=(0, 7)) * np.geomspace(1e-6, 1, 12)[:, np.newaxis])
    picture = draw(GLOB)
    assert picture.texts[:2] == [f"highest {50**0.95:.4g}× at step 7 in", "layer0/norm"]
    assert picture.read(7, 0.5).endswith("5e−5  (41.1× its typical size)")


def test_a_name_is_blank_before_and_after_its_points(pub, draw):
    pub.style(GLOB, together="heatmap")
    log(pub, spiky(2, at=(0, 0)))
    for step in (8, 12):
        pub.scalar("layer2/norm", step, step)
    picture = draw(GLOB)
    assert picture.read(11, 2.5) == "layer2/norm  ·  step 12 | 12"
    for step in (3, 16):
        assert (
            picture.scene.read(float(picture.axes.xs(step)), picture.axes.area.bottom - 9) is None
        )


def test_runs_stand_side_by_side_and_a_spike_of_one_worker_shows(pub, worker, draw, controls):
    second, other = worker(1), worker(0, "other")
    worker(0, "unrelated").scalar("loss", 1)
    pub.style(GLOB, together="heatmap")
    for logger, value in ((pub, 2), (second, 50), (other, 3)):
        log(logger, spiky(value=value))
    picture = draw(GLOB)
    assert len(picture.scene.axes) == 2
    assert picture.read(7, 10.5) == "layer10/norm  ·  step 7 | 50 | 2 | 3"
    controls.restyle(KEY, workers="each")
    assert len(draw(GLOB).scene.axes) == 3
    controls.toggle_rank(1)
    assert draw(GLOB).texts[0] == "highest 3 at step 7 in"


def test_a_resume_takes_the_replaced_spike_away(pub, draw):
    pub.style(GLOB, together="heatmap")
    log(pub, spiky())
    assert draw(GLOB).texts[0] == "highest 50 at step 7 in"
    with closing_patiently():  # A run whose worker still lives is not resumed.
        pub.close()
    with plotcast.Publisher("test", resume=True) as again:
        log(again, spiky(steps=3, at=(0, 1), value=4), [5, 6, 7])
    picture = draw(GLOB)
    assert (picture.texts[0], picture.scene.counts) == (
        "highest 4 at step 6 in",
        ["180 superseded"],
    )


def test_a_drag_zooms_to_steps_and_names_and_can_be_undone(pub, draw, controls):
    pub.style(GLOB, together="heatmap", ylim=(0, 5))
    log(pub, spiky())
    axes = draw(GLOB).axes
    corners = [(float(axes.xs(x)), float(axes.ys(y))) for x, y in ((5, 9), (10, 11))]
    controls.zoom(KEY, axes, *corners)
    picture = draw(GLOB)
    assert (picture.axes.x[:2], picture.axes.y[:2]) == ((5, 10), (9, 11))
    assert {"layer9", "layer10", "2 of 12 names", "zoomed"} <= {
        *picture.texts,
        *picture.scene.notes,
    }
    assert picture.read(7, 10.5) == "layer10/norm  ·  step 7 | 50"
    controls.reset_zoom(KEY)
    assert controls.panels.view == DEFAULT_VIEW


@pytest.mark.parametrize("together", ["heatmap", "lines"])
@pytest.mark.parametrize(
    ("values", "steps"),
    [
        ([[1]], [5]),
        ([[np.nan, np.inf], [-np.inf, np.nan]], [0, 1]),
        ([[1.7e308, -1.7e308], [0, 5e-324]], [-(2**63), 2**63 - 1]),
        ([[1, 2, 3], [0, -1, 0]], [2**60 + 2, 2**60, 2**60 + 1]),
    ],
)
def test_odd_values_are_drawn_and_read_in_any_style(pub, draw, controls, together, values, steps):
    pub.style(GLOB, together=together)
    log(pub, values, steps)
    styles = [{}, {"yscale": "log"}, {"xscale": "log"}, {"smoothing": 0.9}, {"relative": True}]
    for options in [*styles, {"xlim": (1e30, 1e31)}]:
        draw(GLOB)
        controls.restyle(KEY, **options)
        picture = draw(GLOB)
        assert picture.error is None
        reading = picture.scene.read(*picture.axes.area.middle)
        assert reading is None or reading.title.startswith("layer")


def test_the_key_goes_from_panels_to_a_map_to_lines_and_back(pub, panels, controls):
    log(pub, spiky())
    shortcuts.press(controls, "g", panels().keys[0], None)
    address = msgspec.json.encode(panels().view)
    assert (titles(panels()), address) == (
        [GLOB],
        b'{"styles":{"layer*/norm":{"together":"heatmap"}}}',
    )
    shortcuts.press(controls, "g", KEY, None)
    assert panels().style(KEY).together == "lines"
    shortcuts.press(controls, "g", KEY, None)
    assert (len(titles(panels())), panels().view) == (12, DEFAULT_VIEW)
    with pytest.raises(ValueError, match="no scalar's name matches 'block"):
        controls.gather("block*", "heatmap")


def test_a_panel_of_the_job_can_be_split_and_is_offered_again(pub, panels, controls):
    pub.style("*norm", together="heatmap", panel="norms")
    log(pub, spiky())
    panels()
    controls.gather("norms", "off")
    assert len(titles(panels())) == 12
    shortcuts.press(controls, "g", panels().keys[0], None)
    assert (titles(panels()), panels().view) == (["norms"], DEFAULT_VIEW)


@pytest.mark.parametrize(
    ("name", "first"),
    [("h.12.fc1/grad", "h.*.fc*/grad"), ("w[3]/x?", "w[[]*]/x[?]"), ("encoder/norm", "*/norm")],
)
def test_the_natural_globs_of_a_name_match_it(name, first):
    globs = list(natural_globs(name))
    assert globs[0] == first
    assert all(list(matching([name], glob)) == [name] for glob in globs)


def test_a_wrong_option_says_what_is_allowed():
    with (
        plotcast.Publisher("test", strict=True) as pub,
        pytest.raises(ValueError, match="together must be 'heatmap', 'lines' or 'off', not True"),
    ):
        pub.style(GLOB, together=True)


def test_a_long_reading_is_spread_over_frames(pub, panels, monkeypatch):
    monkeypatch.setattr(panels_module, "_READING_SECONDS", -1)
    pub.style(GLOB, together="heatmap")
    log(pub, spiky(4, at=(3, 0)))
    own, alerts, version = Panels(panels().catalog, View(), is_interactive=True), [], None
    own.refresh()
    while version != (version := own.version(KEY)) and len(alerts) < 9:
        alerts.append(draw_card(own, picture := Picture(400, 1), KEY).alerts)
    assert alerts == [["reading, 25%"], ["reading, 50%"], ["reading, 75%"], [], []]
    assert picture.texts[0] == "highest 50 at step 0 in"
    log(pub, spiky(4, 1, (3, 0), 60), [20])
    panels()
    while version != (version := own.version(KEY)) and len(alerts) < 20:
        alerts.append(draw_card(own, picture := Picture(400, 1), KEY).alerts)
    assert (alerts[5:], picture.texts[0]) == ([[]] * 5, "highest 60 at step 20 in")


def test_the_panel_is_saved_in_every_form(pub, panels, controls):
    pub.style(GLOB, together="heatmap", xlim=(5, 9), rows=(9, 11))
    log(pub, values := spiky())
    text = b"".join(documents.write_csv(panels(), KEY)).decode("utf-8-sig")
    rows = [
        (r["name"], int(r["step"]), float(r["value"])) for r in csv.DictReader(io.StringIO(text))
    ]
    assert rows == [(f"layer{n}/norm", step, values[n, step]) for n, step in np.ndindex(12, 20)]
    page = pypdf.PdfReader(io.BytesIO(b"".join(documents.write_pdf(panels(), [KEY])))).pages[0]
    assert "layer10/norm" in page.extract_text()
    assert b"<image" in b"".join(documents.write_svg(panels(), KEY))
    assert b'<img alt="layer*/norm"' in b"".join(write_report(panels()))


def count_yellow(pixels):
    return np.count_nonzero((np.asarray(pixels)[..., :3] == (253, 231, 36)).all(axis=2))


def test_the_window_gathers_the_names_under_the_pointer(pub, panels):
    log(pub, spiky())
    content = WindowContent(panels(), "", PdfSaver(panels().catalog, Path(), threading.Event()))
    assert count_yellow(content.render((800, 600), 1)) == 0
    content.move((200, 200))
    content.press("g")
    content.move(None)
    assert (count_yellow(content.render((800, 600), 1)) > 100, titles(panels())) == (True, [GLOB])


def test_the_headless_dashboard_has_the_map(pub, panels):
    pub.style(GLOB, together="heatmap")
    log(pub, spiky(3, at=(1, 7)))
    Headless(panels().catalog, Path("out"), "", lambda: 0).finish()
    with PIL.Image.open("out/dashboard.png") as picture:
        assert count_yellow(picture) > 1000


def test_the_terminal_colours_half_a_character_for_a_spike(pub, panels, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    pub.style(GLOB, together="heatmap")
    log(pub, spiky(100, at=(99, 7)))
    rows, _ = card_rows(panels(), KEY, Size(100, 16), PanelCursor(), has_focus=False)
    halves = [
        (number, part.style.color.name)
        for number, row in enumerate(rows)
        for part in row
        if part.style.bgcolor and part.style.bgcolor.name == "#fde724"
    ]
    assert halves == [(13, "#440154")]


def test_the_first_nan_is_named_though_all_layers_follow_within_its_column(pub, panels):
    pub.style(GLOB, together="heatmap")
    values = np.ones((8, 3000))
    values[5, 2000] = values[:, 2001:] = np.nan
    log(pub, values)
    rows, _ = card_rows(panels(), KEY, Size(100, 16), PanelCursor(None), has_focus=False)
    assert "NaN at step 2,000 in layer5/norm" in "".join(segment.text for segment in rows[1])


@pytest.mark.parametrize("together", ["heatmap", "lines"])
def test_the_terminal_shows_and_reads_a_spike(pub, panels, monkeypatch, together):
    monkeypatch.setenv("NO_COLOR", "1")
    pub.style(GLOB, together=together)
    values = spiky(100)
    values[50, 15] = np.nan
    log(pub, values)

    def lines(cursor):
        rows, _ = card_rows(panels(), KEY, Size(100, 16), PanelCursor(cursor), has_focus=False)
        return ["".join(segment.text for segment in row).strip() for row in rows]

    plain = lines(None)
    assert plain[1] == "NaN at step 15 in layer50/norm   highest 50 at step 7 in layer10/norm"
    assert sum("×" in line for line in plain) == 1
    if together == "heatmap":
        assert [line.split()[0] for line in plain[2:-1] if "█" in line] == ["layer9"]
    assert lines(7 / 19)[1] == "layer10/norm  ·  step 7  ·  50"
