"""Curves, scatter plots, bars, tables, text, figures and styles, from the call to the board."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from matplotlib.figure import Figure

import plotcast
from plotcast.plots.histogram import bin_rows
from plotcast.plots.style import Style
from tests.support import poll_until

X, A, B = [0.0, 1, 2], [3.0, 4, 5], [6.0, 7, 8]


@pytest.mark.parametrize(
    ("arguments", "labels", "lines"),
    [
        ((X, A), ("",), [(X, A)]),
        ((A,), ("",), [(X, A)]),
        ((X, np.array([A]).T), ("",), [(X, A)]),
        ((X, [A, B]), ("0", "1"), [(X, A), (X, B)]),
        ((X, np.array([A, B]).T), ("0", "1"), [(X, A), (X, B)]),
        ((X, {"a": A, "b": B}), ("a", "b"), [(X, A), (X, B)]),
        (([A, [9]], [B, [1]]), ("0", "1"), [(A, B), ([9], [1])]),
        (({"b": [9], "a": A}, {"a": B, "b": [1]}), ("a", "b"), [(A, B), ([9], [1])]),
    ],
)
def test_curves(pub, board, arguments, labels, lines):
    pub.curve("c", *arguments, step=7, xlabel="in")
    curve = board().latest("c")
    assert (curve.step, curve.labels, curve.xlabel) == (7, labels, "in")
    assert [(x.tolist(), y.tolist()) for x, y in curve.lines] == lines


@pytest.mark.parametrize(
    ("options", "color", "labels"),
    [
        ({}, [], None),
        ({"color": [0.5, 1, 2]}, [0.5, 1, 2], None),
        ({"color": [7, 3, 7]}, [1, 0, 1], ("3", "7")),
        ({"color": ["b", "a", "b"]}, [1, 0, 1], ("a", "b")),
        ({"color": [2.0, 0, 2], "labels": ["x", "y", "z"]}, [2, 0, 2], ("x", "y", "z")),
    ],
)
def test_scatter_plots(pub, board, options, color, labels):
    pub.scatter("s", np.column_stack([A, B]), **options)
    plot = board().latest("s")
    assert (plot.x.tolist(), plot.y.tolist(), plot.color.tolist(), plot.labels) == (
        A,
        B,
        color,
        labels,
    )


@pytest.mark.parametrize(
    ("arguments", "labels"),
    [
        ((["a", "b"], [1, 2]), ("a", "b")),
        (({"a": 1, "b": np.float32(2)},), ("a", "b")),
        ((pd.Series([1, 2], ["a", "b"]),), ("a", "b")),
        ((np.array([1, 2]),), ("0", "1")),
    ],
)
def test_bars(pub, board, arguments, labels):
    pub.bars("b", *arguments)
    assert (board().latest("b").labels, board().latest("b").data.tolist()) == (labels, [1, 2])


@pytest.mark.parametrize(
    ("table", "columns", "rows"),
    [
        ([{"a": 1, "b": "x"}, {"a": np.float32(0.5)}], ("a", "b"), [(1, "x"), (0.5, None)]),
        ({"a": np.array([1, 2]), "b": [True, None]}, ("a", "b"), [(1, True), (2, None)]),
        (
            {"lr": 0.1, "net": {"depth": 2**70}},
            ("name", "value"),
            [("lr", 0.1), ("net/depth", str(2**70))],
        ),
        (np.eye(2), ("", ""), [(1, 0), (0, 1)]),
        (pd.DataFrame({"a": [1], "b": ["x"]}), ("a", "b"), [(1, "x")]),
        (pd.DataFrame({"a": [1]}, pd.Index(["r"], name="id")), ("id", "a"), [("r", 1)]),
    ],
)
def test_tables(pub, board, table, columns, rows):
    pub.table("t", table)
    assert (board().latest("t").columns, board().latest("t").rows) == (columns, rows)


def test_tensor_statistics_leave_out_and_count_what_is_not_finite(pub, board):
    large = np.random.default_rng(0).normal(1000, 3, 300_000).astype(np.float16)
    tensors = {"large": large, "odd": [[1, np.nan], [3, -np.inf]], "none": None}
    pub.tensors("t", iter(tensors.items()))
    plot, exact = board().latest("t"), large.astype(float)
    assert plot.names == tuple(tensors)
    expected = [
        [exact.min(), exact.max(), exact.mean(), exact.std(), 0, 300_000],
        [1, 3, 2, 1, 2, 4],
        [*[np.nan] * 4, 0, 0],
    ]
    np.testing.assert_allclose(plot.data, expected, rtol=1e-12)


def test_text_is_complete_also_for_a_late_viewer(pub):
    texts = ["", "损失\n<b>", "x" * 3_000_000, *map(str, range(500))]
    for text in texts:
        pub.text("t", text)
    with plotcast.Subscriber() as late:
        board = poll_until(late, lambda board: len(board.history("t")) == len(texts))
    assert [(each.step, each.text) for each in board.history("t")] == list(enumerate(texts))


@pytest.mark.parametrize("bbox", ["standard", "tight"])
def test_a_figure_arrives_as_the_pixels_that_it_had(pub, board, bbox):
    figure = Figure((4, 2))
    axes = figure.add_subplot(facecolor="#00ff00")
    with matplotlib.rc_context({"savefig.bbox": bbox}):
        pub.figure("f", axes)
    axes.set_facecolor("red")
    figure.savefig("later.png")
    pixels = board().latest("f").data
    assert pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist() == [0, 255, 0, 255]
    assert pixels.shape[1] > 1000
    assert figure.dpi == 100


@pytest.mark.parametrize(("counts", "dtype"), [([1.0, 0, 5], "i"), ([0.5, 0, 2], "f")])
def test_a_given_histogram_is_kept_as_it_is(pub, board, counts, dtype):
    pub.histogram("h", counts=counts, edges=[0, 1, 10, 100])
    histogram = board().latest("h")
    assert (histogram.counts.tolist(), histogram.edges.tolist()) == (counts, [0, 1, 10, 100])
    assert histogram.counts.dtype.kind == dtype


def test_each_row_gets_its_own_histogram(pub, board):
    matrix = np.random.default_rng(0).normal(0, [[[1]], [[1000]]], (2, 30, 20))
    pub.histograms("h", matrix, rows=["narrow", "wide"])
    expected = [np.histogram(row, 17) for row in matrix]
    matrix[:] = 0
    grid = board().latest("h")
    assert grid.counts.tolist() == [counts.tolist() for counts, _ in expected]
    np.testing.assert_allclose(grid.edges, [edges for _, edges in expected])


@given(
    npst.arrays(st.sampled_from(["?", "i8", "f2", "f8"]), npst.array_shapes(min_dims=2, max_dims=2))
)
def test_any_row_can_be_binned(matrix):
    grid = bin_rows(matrix, None, 0, 0)
    assert grid.nonfinite.tolist() == (~np.isfinite(matrix)).sum(axis=1).tolist()
    assert np.isfinite(grid.edges).all()
    assert (grid.edges[:, :-1] <= grid.edges[:, 1:]).all()


def test_charts_are_snapshots(pub, board):
    values = np.array(A)
    with pub._core.outbox.lock:
        pub.curve("curve", values, values)
        pub.scatter("scatter", values, values, color=values)
        pub.bars("bars", values)
        pub.histogram("histogram", counts=values[:2] + 0.5, edges=values)
        values[:] = 0
    curve, scatter, bars, histogram = map(board().latest, ("curve", "scatter", "bars", "histogram"))
    for array in (curve.x, curve.y, scatter.x, scatter.color, bars.data, histogram.edges):
        assert array.tolist() == A


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.curve("n", [1, 2], [1, 2, 3]), r"x has \[2\] points and y has \[3\]"),
        (lambda p: p.curve("n", [], []), "each line points"),
        (lambda p: p.curve("n", X, [A, B], labels=["a"]), "1 labels for 2 lines"),
        (lambda p: p.scatter("n", A), r"shape \(N, 2\)"),
        (lambda p: p.scatter("n", A, B, color="red"), "1 entries for 3 points"),
        (lambda p: p.scatter("n", A, B, color=[0, 1, 2], labels=["a"]), "classes outside"),
        (lambda p: p.bars("n", ["a"], [1, 2]), "one number per bar"),
        (lambda p: p.bars("n", np.eye(2)), "must be 1-D"),
        (lambda p: p.table("n", [[1, 2], [3]]), "row 1 has 1 cells, not 2"),
        (lambda p: p.table("n", "text"), "a list of rows"),
        (lambda p: p.tensors("n", np.eye(3)), "takes a dict"),
        (lambda p: p.tensors("n", {"w": "abc"}), "in 'w'.*not numeric"),
        (lambda p: p.figure("n", np.eye(2)), "Figure or Axes"),
        (lambda p: p.histogram("n", counts=[1]), "both counts= and edges="),
        (lambda p: p.histogram("n", counts=[1], edges=[0, 1, 2]), "need 2 edges"),
        (lambda p: p.histogram("n", counts=[1], edges=[1, 0]), "ascending"),
        (lambda p: p.histogram("n", counts=[-1], edges=[0, 1]), "not negative"),
        (lambda p: p.histograms("n", A), "needs 2 dimensions"),
        (lambda p: p.image("n", np.eye(2), captions=["a", "b"]), "2 captions for 1 images"),
        (lambda p: p.image("n", np.eye(2), yuv=True), "3 channels"),
        (lambda p: p.style("n", smooth=0.5), "no option 'smooth'; use smoothing"),
        (lambda p: p.style("n", smoothing=1), "below 1"),
        (lambda p: p.style("n", yscale="logarithmic"), "yscale must be 'linear' or 'log'"),
        (lambda p: p.style("n", ylim=(1, 0)), "ascending"),
        (lambda p: p.style("n", ylim=("a", 0)), r"ylim must be \(low, high\)"),
        (lambda p: p.style("n", panel="\ud800"), "valid Unicode"),
    ],
)
def test_a_mistake_is_named_and_nothing_else_is_harmed(sub, call, cause):
    with plotcast.Publisher(strict=True) as strict:
        with pytest.raises(plotcast.RejectedError, match=cause):
            call(strict)
        strict.scalar("n", 1)
    assert poll_until(sub, lambda board: board.latest("n")).names() == ["n"]


def test_styles_add_up_reach_a_late_viewer_and_are_no_plots(pub):
    for _ in range(100):
        pub.style("*", smoothing=np.float32(0.5), trend=True)
    pub.style("*", ylim=np.array([0, 1]), trend=None)
    pub.scalar("x", 1)
    with plotcast.Subscriber() as late:
        poll_until(
            late, lambda board: board.names() and late._catalog.styles.get("*", Style()).ylim
        )
    assert late._catalog.styles == {"*": Style(smoothing=0.5, ylim=(0, 1))}
    assert late.board.names() == ["x"]
    assert pub.stats()["style"].count == 2
