"""Videos, sound, points, masks and boxes: what arrives, and what is refused."""

import itertools
import json
import time
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast
from plotcast.errors import MessageError
from plotcast.recordings.codecs import from_differences, to_differences
from tests.cli.running import invoke
from tests.recordings.samples import only_file

RANDOM = np.random.default_rng(0)
CLIP = RANDOM.integers(256, size=(5, 6, 8, 3), dtype=np.uint8)
IMAGE, BOX = np.zeros((6, 8, 3), np.uint8), [1, 2, 5, 4]
MASK = np.arange(48).reshape(6, 8) % 3


def huge(*shape):
    return np.broadcast_to(np.float32(0), shape)


@pytest.mark.parametrize(
    ("frames", "layout"),
    [
        (CLIP, None),
        (CLIP.transpose(0, 3, 1, 2), None),
        (list(CLIP), None),
        ([PIL.Image.fromarray(each) for each in CLIP], None),
        (CLIP[np.newaxis], None),
        (CLIP.transpose(3, 0, 1, 2), "CTHW"),
        (CLIP.transpose(0, 3, 1, 2), "chw"),
        (CLIP.transpose(0, 3, 1, 2)[np.newaxis], "CHW"),
        (CLIP.transpose(0, 3, 1, 2)[np.newaxis], "TCHW"),
    ],
)
def test_a_video_in_any_layout_is_time_height_width_channels(pub, board, frames, layout):
    pub.video("v", frames, fps=12.5, layout=layout)
    video = board().latest("v")
    np.testing.assert_array_equal(video.data, CLIP)
    assert (video.fps, video.seconds) == (12.5, 0.4)


def test_a_batch_of_videos_is_a_grid(pub, board):
    pub.video("v", [CLIP, CLIP // 2, CLIP // 3])
    pub.video("grey", CLIP[..., 0])
    video = board().latest("v")
    assert (video.data.shape, video.batch.shape) == ((5, 12, 16, 3), (3, *CLIP.shape))
    np.testing.assert_array_equal(video.data[:, 6:, :8], CLIP // 3)
    assert board().latest("grey").data.shape == (5, 6, 8, 1)


@pytest.mark.parametrize("axes", ["NTHWC", "NCTHW", "NTCHW"])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_recorded_video_is_small_and_exact(axes, dtype):
    clips = np.tile(RANDOM.integers(256, size=(2, 1, 64, 64, 3)), (1, 40, 1, 1, 1)).astype(dtype)
    for number in range(40):
        clips[:, number, 20:30, number : number + 10] = 255
    with plotcast.Publisher(record="r") as pub:
        pub.video("v", clips.transpose(["NTHWC".index(axis) for axis in axes]), layout=axes)
    assert only_file("r").stat().st_size < clips.nbytes / 10
    np.testing.assert_array_equal(plotcast.load("r").latest("v").batch, clips)


@given(
    st.integers(1, 9), st.integers(1, 9), st.randoms(use_true_random=False), st.binary(max_size=30)
)
def test_the_codec_gives_back_any_bytes_and_refuses_others(distance, frames, random, noise):
    raw = random.randbytes(distance * frames)
    assert from_differences(to_differences(memoryview(raw), distance), len(raw)) == raw
    with pytest.raises(MessageError):
        from_differences(memoryview(noise), len(raw))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "i4", "i8", "u1"])
def test_sound_of_any_type_and_order_has_the_same_levels(pub, board, dtype):
    levels = np.array([[0.5, -0.25], [-1, 0], [0, 0.75]])
    scale = {"f4": 1, "f8": 1, "i2": 2**15, "i4": 2**31, "i8": 2**15, "u1": 128}[dtype]
    samples = ((levels + (dtype == "u1")) * scale).astype(dtype)
    for name, given_as in (("a", samples), ("b", samples.T), ("c", samples.T[np.newaxis])):
        pub.audio(name, given_as, rate=8000)
        audio = board().latest(name)
        assert (audio.data.tolist(), audio.data.dtype, audio.rate) == (
            samples.tolist(),
            dtype,
            8000,
        )
        assert audio.levels().tolist() == levels.tolist()
    pub.audio("mono", samples[:, :1])
    assert board().latest("mono").data.shape == (3,)


def test_each_call_takes_a_copy(pub, board):
    arrays = [
        np.ones(shape, np.uint8) for shape in ((4, 300, 300), (400_000,), (99_999, 4), (9, 9))
    ]
    pub.video("video", arrays[0])
    pub.audio("audio", arrays[1])
    pub.points("points", arrays[2], labels=arrays[2][:, 0])
    pub.image("image", arrays[3], masks=arrays[3], boxes=arrays[2][:2])
    pub.table("table", [[arrays[3]]])
    for array in arrays:
        array[...] = 0
    latest = {name: board().latest(name) for name in board().names()}
    assert all(latest[name].data.all() for name in ("video", "audio", "points", "image"))
    assert latest["image"].masks["masks"].all()
    assert latest["image"].boxes["boxes"].xyxy.all()
    assert latest["table"].rows[0][0].all()
    assert latest["points"].labels == [1] * 99_999


def test_layers_of_masks_and_boxes_on_a_batch(pub, board):
    detections = [
        {"boxes": [BOX, [0, 0, 2, 2]], "labels": [2, 1], "scores": [0.5, 0.25]},
        {"boxes": np.empty((0, 4)), "labels": [], "scores": []},
    ]
    pub.image(
        "x",
        [IMAGE, IMAGE],
        masks={
            "guess": [MASK, MASK > 0],
            "truth": np.where(MASK == 1, 255, MASK)[None, None].repeat(2, 0),
        },
        boxes={"guess": detections, "truth": [[], [BOX]]},
        box_labels={"truth": [[], ["dog"]]},
        classes={1: "cat", "2": "dog"},
    )
    image = board().latest("x")
    assert image.classes == {1: "cat", 2: "dog"}
    assert image.masks["guess"].tolist() == [MASK.tolist(), (MASK > 0).tolist()]
    assert set(image.masks["truth"].flat) == {0, -1, 2}
    guess, truth = ([each.tolist() for each in layer] for layer in image.boxes.values())
    assert guess == [[BOX, [0, 0, 2, 2]], [2, 1], [0.5, 0.25], [0, 0]]
    assert (truth[0], truth[1], truth[3]) == ([BOX], [2], [1])


@pytest.mark.parametrize("boxes", [[], np.empty((0, 4)), [[]], {"a": None}, BOX, [BOX], [[BOX]]])
def test_one_image_takes_no_box_or_one(pub, board, boxes):
    pub.image("x", IMAGE, boxes=boxes)
    (layer,) = board().latest("x").boxes.values()
    assert layer.xyxy.tolist() == ([BOX] if "5" in str(boxes) else [])


def test_a_palette_image_is_a_mask_of_its_ids(pub, board):
    mask = PIL.Image.fromarray(MASK.astype(np.uint8))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    pub.image("x", IMAGE, masks=mask)
    assert board().latest("x").masks["masks"].tolist() == MASK.tolist()


def test_the_cells_of_a_table_hold_images_of_any_size(pub, board):
    floats = RANDOM.random((3, 5, 7), np.float32)
    pub.table(
        "t", {"image": [PIL.Image.fromarray(CLIP[0, :1, :1]), floats, np.eye(2)], "n": [1, 2, 3]}
    )
    first, second, third = board().latest("t").rows
    np.testing.assert_array_equal(first[0], CLIP[0, :1, :1])
    np.testing.assert_array_equal(second[0], floats.transpose(1, 2, 0))
    assert (second[1], third) == (2, (str(np.eye(2)), 3))


REFUSED = [
    ("video", IMAGE, {}, "is one image"),
    ("video", np.zeros((5, 6)), {}, "3 to 5 dimensions"),
    ("video", np.zeros((5, 6, 7, 8)), {}, "1, 3 or 4 channels"),
    ("video", CLIP[:0], {}, "is empty"),
    ("video", CLIP, {"layout": "TTHW"}, "layout must have"),
    *(
        ("video", CLIP, {"fps": fps}, "fps must be")
        for fps in (0, -1, np.nan, np.inf, "fast", None)
    ),
    ("video", huge(10**6, 8, 8), {}, "limit of 10,000"),
    ("video", huge(9000, 1000, 1000), {}, "Limits.frame_bytes"),
    ("audio", np.zeros((3, 100)), {}, "one or two channels"),
    ("audio", [], {}, "is empty"),
    ("audio", 0.5, {}, "not one number"),
    ("audio", [True, False], {}, "floats or integers"),
    *(("audio", [0.0], {"rate": rate}, "rate must be") for rate in (0, 16, 8000.5, np.nan, "x")),
    ("audio", huge(10**10), {}, "limit of 30,000,000"),
    ("points", np.zeros(5), {}, "a row each"),
    ("points", np.zeros((0, 3)), {}, "no points"),
    ("points", np.zeros((2, 3)), {"labels": ["a"]}, "1 labels for 2 points"),
    ("points", np.zeros((2, 3)), {"labels": "ab"}, "must be a list"),
    ("points", huge(10**9, 3), {}, "limit of 1,000,000"),
    ("image", IMAGE, {"masks": MASK.T}, "does not fit"),
    ("image", IMAGE, {"masks": MASK / 2}, "whole class ids"),
    ("image", IMAGE, {"masks": MASK * np.nan}, "whole class ids"),
    ("image", IMAGE, {"masks": MASK - 1}, "class id -1"),
    ("image", IMAGE, {"masks": MASK * 70_000}, "class id 70000"),
    ("image", IMAGE, {"masks": MASK, "classes": ["a", "b"]}, "class id 2, which is not among"),
    ("image", IMAGE, {"masks": MASK, "classes": {"a": 1}}, "maps ids"),
    ("image", IMAGE, {"boxes": [[1, 2, 3]]}, "rows of x1"),
    ("image", IMAGE, {"boxes": [[5, 5, 2, 2]]}, "ends before it begins"),
    ("image", IMAGE, {"boxes": [BOX], "box_labels": [0, 1]}, "has 2 for 1 boxes"),
    ("image", IMAGE, {"boxes": [BOX], "box_labels": [0.5]}, "class id 0.5"),
    ("image", IMAGE, {"boxes": [BOX], "box_labels": [1], "classes": ["a"]}, "not among"),
    ("image", IMAGE, {"boxes": [BOX], "box_labels": ["b"], "classes": ["a"]}, "not in classes="),
    ("image", IMAGE, {"boxes": {"a": [BOX]}, "box_scores": {"b": [1]}}, "which boxes= lacks"),
    ("image", IMAGE, {"box_labels": [1]}, "which is missing"),
    ("image", [IMAGE] * 2, {"boxes": [[BOX]]}, "1 entries for 2 images"),
    ("image", [IMAGE] * 2, {"boxes": [BOX, BOX]}, "for each image"),
    ("image", IMAGE, {"boxes": huge(10**9, 4)}, "over 100,000 boxes"),
    ("table", [[huge(9000, 9000, 3)]], {}, "Limits.frame_bytes"),
    ("table", [[IMAGE]] * 10_001, {}, "over 10,000 images"),
]


@pytest.mark.parametrize(("kind", "value", "options", "cause"), REFUSED, ids=itertools.count())
def test_a_bad_value_is_rejected_with_its_cause(kind, value, options, cause, caplog):
    with plotcast.Publisher(strict=True) as pub, pytest.raises(plotcast.RejectedError, match=cause):
        getattr(pub, kind)("x", value, **options)
    with plotcast.Publisher() as pub:
        getattr(pub, kind)("x", value, **options)
    assert (pub.stats()[kind].rejected, len(caplog.messages)) == (1, 1)


def test_exports_have_every_value():
    with plotcast.Publisher("r", record="r") as pub:
        pub.video("video", CLIP, fps=5)
        pub.audio("audio", [0.5, -0.5], rate=8000)
        pub.points("points", [[1, 2, 3]], labels=["a"])
        pub.image(
            "image", IMAGE, masks={"../m": MASK}, boxes=[BOX], box_labels=[1], classes=list("abc")
        )
        pub.table("table", [[1, CLIP[0]]])
        pub.text("text", "*a*", markdown=True)
    for suffix in ("npz", "json"):
        invoke("export", "r", "--out", f"out.{suffix}")
    with np.load("out.npz") as stored:
        for key, expected in {
            "video/0/data": CLIP,
            "audio/0/data": [0.5, -0.5],
            "points/0/labels": ["a"],
            "image/0/masks/..%2Fm": MASK,
            "image/0/boxes/boxes/xyxy": [BOX],
            "table/0/images/0/1": CLIP[0],
        }.items():
            np.testing.assert_array_equal(stored[f"r/0/{key}"], expected)
    entries = {
        e["name"]: e["entries"][0] for e in json.loads(Path("out.json").read_text())["plots"]
    }
    assert entries["video"] == {"step": 0, "time": pytest.approx(time.time(), abs=600), "fps": 5}
    assert (entries["points"]["data"], entries["text"]["markdown"]) == ([[1, 2, 3]], True)
    assert entries["image"]["boxes/boxes/labels"] == [1]
    assert entries["table"]["rows"] == [[1, "[image 8×6]"]]
