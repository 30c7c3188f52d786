import math
import sys
import weakref

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from plotcast.plots.histogram import bin_values
from tests.support import wait_until


def counting(*shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    ("shape", "layout", "expected"),
    [
        ((8, 9), None, lambda a: a),
        ((8, 9, 3), None, lambda a: a),
        ((8, 9, 4), None, lambda a: a),
        ((3, 8, 3), None, lambda a: a),
        ((3, 8, 9), None, lambda a: a.transpose(1, 2, 0)),
        ((4, 8, 9), None, lambda a: a.transpose(1, 2, 0)),
        ((1, 8, 9), None, lambda a: a[0]),
        ((8, 9, 1), None, lambda a: a[..., 0]),
        ((5, 8, 9), None, lambda a: a),
        ((5, 8, 9, 3), None, lambda a: a),
        ((5, 8, 9, 4), None, lambda a: a),
        ((5, 3, 8, 9), None, lambda a: a.transpose(0, 2, 3, 1)),
        ((5, 1, 8, 9), None, lambda a: a[:, 0]),
        ((3, 8, 3), "CHW", lambda a: a.transpose(1, 2, 0)),
        ((2, 3, 8, 3), "chw", lambda a: a.transpose(0, 2, 3, 1)),
    ],
)
def test_image_layouts(pub, board, shape, layout, expected):
    pub.image("i", counting(*shape), layout=layout)
    np.testing.assert_array_equal(board().latest("i").data, expected(counting(*shape)), strict=True)


@pytest.mark.parametrize(
    ("image", "layout", "batch"),
    [
        (counting(3, 8, 9), "NHW", (3, 8, 9, 1)),
        (list(counting(3, 8, 9)), None, (3, 8, 9, 1)),
        (list(counting(2, 3, 8, 9)), None, (2, 8, 9, 3)),
        (counting(8, 9, 3).tolist(), None, (1, 8, 9, 3)),
        ([PIL.Image.new("RGB", (9, 8))] * 2, None, (2, 8, 9, 3)),
    ],
)
def test_lists_and_batches(pub, board, image, layout, batch):
    pub.image("i", image, layout=layout)
    assert board().latest("i").batch.shape == batch


@pytest.mark.parametrize(
    ("mode", "pixel"),
    [("RGB", [255, 0, 0]), ("P", [255, 0, 0]), ("CMYK", [255, 0, 0]), ("HSV", [255, 0, 0])]
    + [("RGBA", [255, 0, 0, 255]), ("LA", [76, 76, 76, 255]), ("L", 76), ("F", 76.245)],
)
def test_pil_images_keep_their_colours(pub, board, mode, pixel):
    pub.image("i", PIL.Image.new("RGB", (9, 8), "red").convert(mode))
    assert board().latest("i").data[0, 0].tolist() == pytest.approx(pixel)


@pytest.mark.parametrize(
    ("image", "layout", "cause"),
    [
        (np.zeros(5), None, "2 to 4 dimensions"),
        (np.zeros((0, 5)), None, "empty"),
        (np.zeros((2, 7, 8, 9)), None, "1, 3 or 4 channels"),
        (np.zeros((8, 9)), "NCHW", "does not fit"),
        (np.zeros((8, 9)), "XY", "must be one of"),
        ([np.zeros((8, 9)), np.zeros((4, 4))], None, "pad or resize"),
        ("cat.png", None, "not numeric"),
    ],
)
def test_bad_images_are_rejected(pub, board, caplog, image, layout, cause):
    pub.image("i", image, layout=layout)
    assert board().names() == []
    assert cause in caplog.text


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("side", [6, 600, 1500], ids=["socket", "shared", "two cores"])
@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a[:, ::2], np.transpose, lambda a: a[::-1], read_only]
)
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i8"])
def test_a_call_takes_a_snapshot(pub, board, side, view, dtype):
    source = counting(side, side + 2).astype(dtype)
    expected = view(source).copy()
    pub.matrix("m", view(source))
    pub.image("i", view(source))
    pub.histogram("h", view(source))
    assert (view(source) == expected).all(), "the call changed its argument"
    source[:] = -7
    kept = weakref.ref(source)
    del source
    if "t" in sys.abiflags:  # There, the monitor's sample of a call often outlasts it by a moment.
        wait_until(lambda: kept() is None)
    assert kept() is None
    np.testing.assert_array_equal(board().latest("m").data, expected)
    np.testing.assert_array_equal(board().latest("i").data, expected)
    assert board().latest("h").edges[-1] >= expected.max()


@given(
    npst.arrays(
        st.sampled_from(["?", "i1", "u2", "i8", "u8", "f2", "f4", "f8"]),
        npst.array_shapes(min_dims=2, max_dims=2),
    )
)
def test_a_matrix_arrives_bit_for_bit(pub, board, array):
    pub.matrix("m", array)
    data = board().latest("m").data
    assert (data.dtype, data.shape, data.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_matrix_labels_and_masks(pub, board, caplog):
    pub.matrix("m", np.ma.array([[1, 2]], mask=[[0, 1]]), rows=["$a$"], columns=np.arange(2))
    pub.matrix("n", [[1, 2]], columns=["only"])
    frame = board().latest("m")
    np.testing.assert_array_equal(frame.data, [[1, np.nan]])
    assert (frame.rows, frame.columns) == (("$a$",), ("0", "1"))
    assert "1 labels for 2 columns" in caplog.text


@pytest.mark.parametrize(
    ("values", "finite", "nonfinite"),
    [
        ([], 0, 0),
        ([math.nan], 0, 1),
        ([1, math.inf], 1, 1),
        ([-math.inf, 3, 3, 3], 3, 1),
        (np.array([-128, 127, 0], np.int8), 3, 0),
        ([True, False], 2, 0),
        (5.0, 1, 0),
    ],
)
def test_histograms_bin_the_finite_and_count_the_rest(pub, board, values, finite, nonfinite):
    pub.histogram("h", values)
    histogram = board().latest("h")
    assert (histogram.counts.sum(), histogram.nonfinite) == (finite, nonfinite)
    plain = np.ravel(values).astype(float)
    assert (np.histogram(plain[np.isfinite(plain)], histogram.edges)[0] == histogram.counts).all()


@given(npst.arrays(st.sampled_from(["f4", "f8", "i4", "u4"]), st.integers(0, 300)))
def test_binning_agrees_with_numpy(values):
    histogram = bin_values(values.copy(), 0, 0.0)
    finite = values[np.isfinite(values)].astype(float)
    assert (histogram.edges[:-1] < histogram.edges[1:]).all()
    assert np.isfinite(histogram.edges).all()
    assert histogram.counts.sum() == len(finite)
    assert histogram.counts.tolist() == np.histogram(finite, histogram.edges)[0].tolist()


@given(npst.arrays(st.sampled_from(["i8", "u8"]), st.integers(1, 30)))
def test_huge_integers_are_all_binned(values):
    counts = bin_values(values, 0, 0.0).counts
    assert counts.min() >= 0
    assert counts.sum() == len(values)


def test_a_burst_of_histograms_is_complete(pub, board):
    for step in range(2000):
        pub.histogram("h", np.full(step + 1, 1.0))
    assert [each.counts.sum() for each in board().history("h")] == list(range(1, 2001))


PETS = ["cat", "dog", "eel"]
COUNTS = [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
SCORES = [[2.0, 1, 0], [-1, 3, 0], [0, 5, 1]]


@pytest.mark.parametrize(
    ("y_true", "y_pred", "labels", "counts", "shown"),
    [
        ([0, 0, 1], [0, 1, 1], PETS, COUNTS, PETS),
        ([0, 0, 1], SCORES, PETS, COUNTS, PETS),
        ([0, 0, 1], SCORES, None, COUNTS, "012"),
        ([[0], [0], [1]], SCORES, None, COUNTS, "012"),
        (np.eye(3)[[0, 0, 1]], SCORES, PETS, COUNTS, PETS),
        (["cat", "cat", "dog"], ["cat", "dog", "dog"], PETS, COUNTS, PETS),
        (["cat", "cat", "dog"], SCORES, PETS, COUNTS, PETS),
        (np.array(["b", "a"], object), ["a", "a"], None, [[1, 0], [1, 0]], "ab"),
        (["a"], ["new"], ["a"], [[0, 1], [0, 0]], ["a", "new"]),
        ([0, 2], [2.0, 2.0], None, [[0, 0, 1], [0, 0, 0], [0, 0, 1]], "012"),
        ([0, 1, 1], [0.2, 0.9, 0.4], None, [[1, 0], [1, 1]], "01"),
        ([True, False], [True, True], ["no", "yes"], [[0, 1], [0, 1]], ["no", "yes"]),
        ([2, 1], [2, 2], [2, 1], [[1, 0], [1, 0]], "21"),
        ([10, 20], [[0.0, 1], [0, 1]], [10, 20], [[0, 1], [0, 1]], ["10", "20"]),
        ([1, 2], [[0.0, 1], [0, 1]], [1, 2], [[0, 1], [0, 1]], "12"),
        ([-100, 0], [0, 0], ["a"], [[1, 0], [1, 0]], ["a", "-100"]),
        ([[0, 1], [1, 1]], [[0, 0], [1, 1]], None, [[1, 0], [1, 2]], "01"),
        (np.zeros((1, 2, 4)), np.arange(16.0).reshape(1, 2, 2, 4), None, [[0, 8], [0, 0]], "01"),
        ([], [], ["a"], [[0]], "a"),
    ],
)
def test_confusion_counts(pub, board, y_true, y_pred, labels, counts, shown):
    pub.confusion("c", y_true, y_pred, labels=labels)
    frame = board().latest("c")
    assert (frame.data.tolist(), frame.labels) == (counts, tuple(shown))


@pytest.mark.parametrize(
    ("y_true", "y_pred", "labels", "cause"),
    [
        ([0, 1], [0], None, "equally many"),
        ([0, 3], [0.5, 2.5], None, "no classes"),
        ([0], [[math.nan, 1]], None, "NaN"),
        (["a", "b"], [[1.0, 0], [0, 1]], None, "pass labels="),
        ([0], [[1.0, 0, 0]], ["a", "b"], "2 labels"),
        (np.arange(5000), np.arange(5000), None, "over the limit"),
    ],
)
def test_bad_confusions_are_rejected(pub, board, caplog, y_true, y_pred, labels, cause):
    pub.confusion("c", y_true, y_pred, labels=labels)
    assert board().names() == []
    assert cause in caplog.text
