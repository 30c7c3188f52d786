"""What the panels of the kinds other than scalars show."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib import colormaps
from matplotlib.figure import Figure

from plotcast import plots
from plotcast.plots import Histogram
from plotcast.viewer.drawing.pictures import yuv_to_rgb
from plotcast.viewer.panels import KINDS
from plotcast.viewer.panels.histogram import merged
from plotcast.viewer.panels.scene import UNREADABLE
from plotcast.viewer.state import shortcuts
from tests.viewer.pictures import BLUE


def test_a_picture_that_is_drawn_one_pixel_high_is_shown(pub, draw):
    pub.figure("figure", Figure((12.8, 0.02), facecolor="red"))
    pub.image("image", np.full((1, 1280, 3), (255, 0, 0), np.uint8))
    for name in ("figure", "image"):
        picture = draw(name)
        rows, columns = picture.where((1, 0, 0, 1))
        assert picture.error is None
        assert len(set(rows)) <= 6 < 300 < len(set(columns))


def test_a_confusion_matrix_has_percentages_totals_precision_and_recall(pub, draw):
    pub.confusion("c", [0] * 40 + [1] * 60, [0] * 30 + [1] * 10 + [0] * 3 + [1] * 57)
    picture = draw("c")
    counts, totals = {"30", "10", "3", "57"}, {"40", "60", "33", "67"}
    assert counts | totals | {"25.0%", "5.0%", "90.9%", "85.1%"} <= set(picture.texts)
    assert [picture.texts.count(recall) for recall in ("75.0%", "95.0%")] == [2, 2]
    assert picture.read(1.5, 0.5) == (
        "0, predicted as 1 | 10 of 40  (25.0%) | recall of 0: 75.0% | precision of 1: 85.1% of 67"
    )


def test_histograms_are_merged_across_workers(pub, worker, draw):
    pub.histogram("h", counts=[1, 2], edges=[0, 1, 2])
    worker(1).histogram("h", counts=[10, 20], edges=[0, 1, 2])
    assert "n=33" in draw("h").texts
    assert draw("h").read(1.5, 1).endswith("22 from 1 to 2")


def test_merging_unlike_bins_keeps_every_count_in_its_place():
    def histogram(counts, edges):
        return Histogram(step=0, time=0, counts=np.array(counts), edges=np.array(edges, float))

    counts, edges = merged([histogram([8, 0, 0, 1], range(5)), histogram([6], [4, 8])])
    assert (counts.tolist(), edges.tolist()) == ([8, 1, 3, 3], [0, 2, 4, 6, 8])


def test_a_histograms_history_shows_its_drift_and_one_old_outlier(pub, controls, draw):
    for step in range(2000):
        pub.histogram("h", [step / 2000, step / 2000 + 0.1] + ([5] if step == 777 else []))
    picture = draw("h")

    def shade(value, step):
        return picture.pixels[int(picture.axes.ys(step)), int(picture.axes.xs(value)), 0]

    assert shade(0.055, 100) < 200 or shade(0.145, 100) < 200
    assert shade(0.5, 100) == shade(3.3, 1300) == 255
    assert shade(3.3, 777) < 245
    shortcuts.press(controls, "h", picture.key, None)
    assert draw("h").axes.x.high < 1.2


def test_each_row_has_a_labelled_histogram(pub, draw):
    pub.histograms("h", [[1, 2], [1, np.nan], [2, 3]], rows=["a", "b", "c"])
    assert {"a", "b", "c", "1 not finite"} <= set(draw("h").texts)


def test_images_have_captions_and_colormaps(pub, controls, draw):
    pub.image("i", np.ones((2, 8, 8)), captions=["$one$", "two"], cmap="viridis")
    picture = draw("i")
    assert {"$one$", "two"} <= set(picture.texts)
    assert len(picture.where(colormaps["viridis"](1.0), 3)[0]) > 20_000
    controls.restyle(picture.key, cmap="autumn")
    assert len(draw("i").where((1, 1, 0, 1), 3)[0]) > 20_000
    controls.restyle(picture.key, cmap="virdis")
    assert "no colormap 'virdis'" in draw("i").texts


@pytest.mark.parametrize("form", ["around 0", "around 0.5", "bytes", "bytes as floats"])
def test_yuv_in_its_usual_forms(form):
    rgb = np.array([[0.8, 0.2, 0.2], [0.1, 0.6, 0.3], [0.2, 0.3, 0.9], [0.5, 0.5, 0.5]])
    y = rgb @ [0.299, 0.587, 0.114]
    yuv = np.column_stack([y, 0.492 * (rgb[:, 2] - y), 0.877 * (rgb[:, 0] - y)])
    in_bytes = np.rint(yuv * 255 + [0, 128, 128])
    forms = [yuv, yuv + [0, 0.5, 0.5], in_bytes.astype(np.uint8), in_bytes]
    values = forms[["around 0", "around 0.5", "bytes", "bytes as floats"].index(form)]
    np.testing.assert_allclose(yuv_to_rgb(values), rgb, atol=0.006)


def test_a_matrix_zooms_to_its_cells(pub, controls, draw):
    pub.matrix("m", np.arange(250_000).reshape(500, 500) % 997)
    controls.restyle(draw("m").key, xlim=(10, 13), ylim=(1, 3))
    assert {"510", "511", "512", "13", "14", "15"} <= set(draw("m").texts)
    assert draw("m").read(11.5, 1.5) == "row 1, column 11 | 511"


def test_curves_are_drawn_as_given_also_backwards(pub, draw):
    pub.curve("c", [0, 2, 1], {"up": [0, 1, 2], "down": [2, 1, np.nan]}, ylabel="height")
    picture = draw("c")
    np.testing.assert_allclose(picture.values_of(BLUE), [[0, 2, 1], [0, 1, 2]], atol=1e-9)
    assert {"up", "down", "height", "1 not finite"} <= set(picture.texts)


def test_a_lone_point_shows_among_many(pub, draw):
    points = np.random.default_rng(0).random((200_000, 2))
    points[5] = 9, 9
    pub.scatter("s", points, color=["few" if n == 5 else "many" for n in range(len(points))])
    picture = draw("s")
    assert (float(picture.axes.xs(9)), float(picture.axes.ys(9))) in picture.dots
    assert picture.read(9, 9) == "point 5 | 9,  9  ·  few"


def test_bars_of_workers_line_up_by_label(pub, worker, draw):
    pub.bars("b", {"a": 1, "b": -2})
    worker(1).bars("b", {"c": 3, "a": 4})
    picture = draw("b")
    assert [picture.read(place + 0.5, 0) for place in range(3)] == ["a | 1 | 4", "b | −2", "c | 3"]
    rows, _ = picture.where(BLUE, 5)
    heights = [picture.axes.y_at(row) for row in rows[rows > picture.axes.area.top]]
    assert (min(heights), max(heights)) == pytest.approx((-2, 1), abs=0.1)


def test_a_long_table_scrolls(pub, controls, draw):
    pub.table("t", [[f"row {n}"] for n in range(100)], columns=["only"])
    assert {"only", "row 0"} <= set(draw("t").texts)
    for _ in range(3):
        controls.wheel(draw("t").key, draw("t").axes, (0, 0), 2000)
    assert {"only", "row 99"} <= set(draw("t").texts)
    assert "row 0" not in draw("t").texts


def test_a_broken_tensor_comes_first(pub, draw):
    pub.tensors("t", {f"w{n}": [n, np.nan if n == 80 else n] for n in range(100)})
    assert {"w80", "w0", "1 with non-finite values"} <= set(draw("t").texts)


def test_text_keeps_its_lines_and_the_newest_leads(pub, draw):
    pub.text("t", "old")
    pub.text("t", "new\n  indented " + "word " * 40)
    texts = draw("t").texts
    assert texts.index("new") + 1 == next(
        n for n, t in enumerate(texts) if t.startswith("  indented")
    )
    assert texts.index("new") < texts.index("old")
    assert " ".join(texts).count("word") == 40


def test_stepping_back_pauses_and_resuming_returns_to_the_newest(pub, controls, draw):
    for step in (10, 20, 30):
        pub.matrix("m", [[step + 1]], step)
        key = draw("m").key
    shortcuts.press(controls, ",", key, None)
    for step in range(40, 80):
        pub.matrix("m", [[step + 1]], step)
        assert "21" in draw("m").texts
    for press, shown in ((",", "11"), (",", "11"), (".", "21"), (".", "31"), (" ", "80")):
        shortcuts.press(controls, press, key, None)
        assert shown in draw("m").texts


ODD = st.floats() | st.sampled_from([0.0, 1.0, -1.0, 1e-3])
BOUND = st.none() | st.floats(allow_nan=False, allow_infinity=False)
LIMITS = st.none() | st.tuples(BOUND, BOUND).filter(lambda b: None in b or b[0] < b[1])
STYLES = st.fixed_dictionaries(
    {
        "smoothing": st.sampled_from([None, 0.9]),
        "x": st.sampled_from(["step", "time"]),
        "xscale": st.sampled_from(["linear", "log"]),
        "yscale": st.sampled_from(["linear", "log"]),
        "xlim": LIMITS,
        "ylim": LIMITS,
        "last": st.sampled_from([0, 1, 3]),
        "trend": st.sampled_from([0, 3]),
        "workers": st.sampled_from(["auto", "each", "merged"]),
        "history": st.booleans(),
    }
)


@pytest.mark.slow
@pytest.mark.timeout(300)
@settings(max_examples=80)
@example([(0.0, 0.0)], {"ylim": (-2e307, None), "history": True}, 60)
@example([(0.0, 0.0)], {"xlim": (-1e308, 1e308)}, 60)
@given(st.lists(st.tuples(ODD, ODD), min_size=1, max_size=6), STYLES, st.sampled_from([60, 400]))
def test_any_values_in_any_style_can_be_drawn_and_read(
    pub, worker, controls, draw, pairs, style, width
):
    if not hasattr(controls, "other"):
        controls.other, controls.examples = worker(1), 0
    controls.examples += 1
    names = {kind: f"{kind}/{controls.examples % 8}" for kind in KINDS}
    for each, (x, y) in ((pub, np.transpose(pairs)), (controls.other, np.transpose(pairs)[::-1])):
        for value in y:
            each.scalar(names["scalar"], value)
            each.scalars({names["glob"]: {"a": value, "b": -value}})
        together = "lines" if controls.examples % 2 else "heatmap"
        each.style(names["glob"] + "/*", together=together, panel=names["glob"])
        each.curve(names["curve"], x, y)
        each.scatter(names["scatter"], x, y, color=y)
        each.bars(names["bars"], y)
        each.histogram(names["histogram"], y)
        each.tensors(names["tensors"], {"x": x})
        for kind in ("histograms", "matrix", "table"):
            getattr(each, kind)(names[kind], np.array([x, y]))
        boxes = np.column_stack([x, y, x, y])
        each.image(names["image"], [x, y], masks=[x > 0, y > 0], boxes=boxes, box_scores=x)
        each.video(names["video"], [[x, y], [y, x]], layout="THW")
        each.audio(names["audio"], y)
        each.points(names["points"], boxes[:, : 2 + controls.examples % 3], labels=x)
    for kind in KINDS.keys() - {"plot", "figure", "confusion", "text", "workers"}:
        controls.change(styles={})
        controls.restyle(draw(names[kind], 30).key, **style)
        picture = draw(names[kind], width)
        assert picture.error is None, kind
        for box, _ in picture.scene.probes:
            for point in (box.middle, box[:2], (box.right, box.bottom)):
                reading = picture.scene.read(*point)
                assert reading is None or reading.title != UNREADABLE, reading


def test_every_kind_of_plot_has_an_entry():
    assert KINDS.keys() == {*plots.KINDS, "glob", "workers"} - {plots.StyleRule.kind}


def test_histograms_that_reach_the_largest_float_are_merged():
    low, high = -4.471591843087212e300, float(np.finfo(float).max)
    bins = merged(
        [
            plots.Histogram(step=0, time=0, counts=np.array([3]), edges=np.array(edges))
            for edges in ([low, high], [-1.0, 1.0])
        ]
    )
    assert (bins.counts.tolist(), bins.edges.tolist()) == ([6], [low, high])
