import contextlib
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import plotcast
from plotcast.analysis.diagnosis.health import assess
from plotcast.publisher.convert import snapshots
from plotcast.store.liveness import Presence
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.dashboard import grid
from plotcast.viewer.dashboard.grid import Dashboard
from plotcast.viewer.drawing import theme
from plotcast.viewer.panels.workers import condition_text
from plotcast.viewer.state.panels import Panels
from tests.protocol.test_delivery import ID, IDENTITY
from tests.viewer.pictures import BLUE


def test_one_spike_in_a_million_shows_at_every_width(pub, draw):
    for step in range(1_000_000):
        pub.scalar("x", float(step == 654_321))
    for width, scale in ((200, 1), (333, 1), (640, 1.5), (1900, 2)):
        rows, columns = draw("x", width, scale).where(BLUE)
        assert rows.min() < 75
        along = (columns[rows.argmin()] - columns.min()) / np.ptp(columns)
        assert along == pytest.approx(0.654, abs=0.02)


@pytest.mark.parametrize("repeats", [1, 1000])
def test_nonfinite_values_are_marked_and_the_rest_is_a_line(pub, draw, repeats):
    for value in np.concatenate(
        [np.repeat([np.inf, np.nan], repeats), np.linspace(1, 2, 2 * repeats)]
    ):
        pub.scalar("x", value)
    picture = draw("x")
    rows, columns = picture.where(BLUE)
    left, right = columns < 200, columns > 290
    assert rows[left].max() < 75, "marks lie along the top, with no line under them"
    assert np.ptp(columns[left]) > 100
    assert np.ptp(rows[right]) > 90
    assert f"{2 * repeats:,} not finite" in picture.texts


def test_a_lower_step_draws_no_backward_line(pub, draw):
    for step, value in ((0, 0), (100, 0), (0, 1), (100, 1)):
        pub.scalar("x", value, step)
    rows, _ = draw("x").where(BLUE)
    assert not ((rows > 100) & (rows < 230)).any()


def test_every_worker_is_overlaid_with_its_latest_value(pub, draw):
    with contextlib.ExitStack() as stack:
        for rank in range(1, 4):
            other = stack.enter_context(plotcast.Publisher("test", worker=rank))
            other.scalar("x", rank)
            other.scalar("x", rank + 0.25)
            other.histogram("h", np.arange(20) + 30 * rank)
    pub.style("h", workers="each")
    for name in "xh":
        for colour in theme.LIGHT.hues[1:4]:
            assert (draw(name).where(colour)[0] > 60).any()
    assert {"1.25", "2.25", "3.25"} <= set(draw("x").texts)


@pytest.mark.parametrize("side", [2, 2000])
@pytest.mark.parametrize("kind", ["matrix", "image"])
def test_one_nan_cell_shows(pub, draw, kind, side):
    values = np.ones((side, side), np.float32)
    getattr(pub, kind)("m", values)
    assert not len(draw("m").where(theme.NOT_FINITE, 10)[0])
    values[1, 1] = np.nan
    getattr(pub, kind)("m", values)
    assert len(draw("m").where(theme.NOT_FINITE, 10)[0])


def test_an_image_is_the_right_way_up(pub, draw):
    pub.image("i", np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [9, 9, 9]]], np.uint8))
    red, green, blue = (draw("i").where((*colour, 1), 5) for colour in np.eye(3))
    assert red[0].max() < blue[0].min()
    assert red[1].max() < green[1].min()


def test_confusions_are_summed_and_every_label_shows(pub, draw):
    labels = ["cat", "$dog$", "eel"]
    pub.confusion("c", [0] * 70, [0] * 70, labels=labels)
    with plotcast.Publisher("test", worker=1) as other:
        other.confusion("c", [0] * 7, [0] * 7, labels=labels)
    texts = draw("c").texts
    assert "77" in texts
    assert [texts.count(label) for label in labels] == [2, 2, 2]


def test_a_histogram_with_nothing_finite_says_so(pub, draw):
    pub.histogram("h", [np.nan])
    assert {"No finite values", "1 not finite"} <= set(draw("h").texts)


@pytest.mark.slow
@settings(max_examples=150)
@given(
    npst.arrays(
        st.sampled_from(["?", "i1", "i8", "u8", "f2", "f4", "f8"]),
        npst.array_shapes(min_dims=2, max_dims=2, max_side=6),
    ),
    st.lists(st.tuples(st.floats(), st.integers(-(2**63), 2**63 - 1)), min_size=1, max_size=5),
    st.sampled_from([60, 400]),
)
def test_any_values_can_be_drawn(pub, board, draw, array, points, width):
    name = f"x{len(board().names())}"
    for value, step in points * (1 if width > 100 else 30):
        pub.scalar(name, value, step)
    for kind in ("image", "matrix", "histogram"):
        getattr(pub, kind)(kind, array)
    for each in (name, "image", "matrix", "histogram"):
        assert draw(each, width).error is None


class Block:
    def draw(self, ax):
        ax.axhspan(0, 1, color="#00ff00")


def test_a_custom_plot_draws_on_a_real_axes_or_says_why_it_failed(pub, draw):
    for plot in (Block(), lambda ax: Block().draw(ax)):
        pub.plot("p", plot)
        assert len(draw("p").where((0, 1, 0, 1), 5)[0]) > 50_000
    for plot, said in (
        (lambda ax: 1 / 0, "raised ZeroDivisionError"),
        (lambda ax: sys.exit("bye"), "raised SystemExit"),
        (lambda ax: ax.set_title(r"$\nope$"), "raised ValueError"),
        (lambda ax: __import__("absent_module"), "needs the module 'absent_module'"),
    ):
        pub.plot("p", plot)
        picture = draw("p")
        assert said in picture.error
        assert said in " ".join(picture.texts)


def test_a_custom_plot_from_another_python_is_not_loaded(monkeypatch, pub, draw):
    real = snapshots.Custom
    monkeypatch.setattr(snapshots, "Custom", lambda **rest: real(python="cpython 3.4", **rest))
    pub.plot("p", Block())
    assert "made by cpython 3.4" in draw("p").error


def test_loss_is_shown(pub, draw):
    with pub._core.outbox.lock:
        pub.matrix("m", [[1]])
        pub.matrix("m", [[2]])
    assert "1 skipped" in draw("m").texts


def test_scalars_come_first_and_only_changed_panels_are_redrawn(monkeypatch, pub, sub, board):
    pub.image("a", [[0]])
    pub.scalars({"time/step": 1, "acc": 1, "val/loss": 1})
    panels = Panels(sub._catalog)
    dashboard, drawn, real = Dashboard(panels, ""), [], grid.draw_card
    monkeypatch.setattr(grid, "draw_card", lambda *a: drawn.append(a[2].name) or real(*a))
    frames = []
    for _ in range(2):
        board()
        panels.refresh()
        frames.append(dashboard.render(panels.keys, (800, 600), (2, 2), 1).copy())
        pub.scalar("acc", 2)
    assert drawn == ["val/loss", "acc", "time/step", "a", "acc"]
    rows, columns, _ = np.nonzero(frames[0] != frames[1])
    assert rows.max() < 320
    assert columns.min() > 400


def test_a_silent_worker_is_shown_with_when_it_was_last_heard():
    def text_of(state):
        catalog = TraceCatalog()
        catalog.absorb({ID: Presence(IDENTITY, state, 86_400 * 45.5, "ipc")}, {})
        return condition_text(*assess(catalog, [], now=0))

    assert text_of("live") == "live"
    assert text_of("silent").startswith("silent, last heard Feb 1")
