"""The still pictures of media, and what a user can choose of them."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps

from plotcast.viewer.drawing.colours import class_colour
from plotcast.viewer.drawing.theme import LIGHT, NOT_FINITE
from plotcast.viewer.export import documents
from plotcast.viewer.export.report import write_report
from plotcast.viewer.panels import markdown, table
from plotcast.viewer.panels.points import cloud_of
from plotcast.viewer.panels.scene import Overlays
from plotcast.viewer.state.shortcuts import press
from tests.viewer.pictures import BLUE

RED, GREEN = (1, 0, 0, 1), (0, 1, 0, 1)
WHITE = np.full((40, 60, 3), 255, np.uint8)
STRIPES = np.tile(np.arange(60) // 20, (40, 1))


def area(picture, colour):
    """Below the title and the legend."""
    rows, _ = picture.where(colour, 6)
    return int((rows > 60).sum())


def test_a_strip_runs_from_the_first_frame_to_the_last_on_one_scale(pub, draw):
    frames = np.zeros((100, 20, 20, 3))
    frames[0, ..., 0], frames[-1, ..., 1], frames[1:-1], frames[-1, 0, 0] = 1, 1, 0.25, np.nan
    pub.video("v", frames, fps=10)
    picture = draw("v")
    assert picture.where(RED, 6)[1].max() < picture.where(GREEN, 6)[1].min()
    assert area(picture, (0.25, 0.25, 0.25, 1)) > area(picture, NOT_FINITE) > 0
    assert {"0 s", "9.9 s", "100 frames at 10 fps", "3 not finite"} <= set(picture.texts)


def test_a_tone_is_at_its_pitch_even_if_the_channels_cancel_out(pub, draw):
    tone = np.sin(2 * np.pi * 3000 * np.arange(16_000) / 16_000)
    pub.audio("a", [tone, -tone], rate=16_000)
    picture = draw("a")
    rows, _ = picture.where(colormaps["magma"](1.0), 12)
    pitch = re.search(r"([\d,]+) Hz", picture.scene.read(200, rows.mean()).title)[1]
    assert int(pitch.replace(",", "")) == pytest.approx(3000, abs=120)
    assert picture.scene.alerts == []  # touching full scale is no clipping


@pytest.mark.parametrize(("scale", "dtype"), [(1, "f4"), (32767, "i2")])
def test_clipping_and_nan_are_marked_where_they_are(pub, draw, scale, dtype):
    samples = np.zeros(100_000)
    samples[25_000:25_003] = scale
    pub.audio("a", samples.astype(dtype))
    pub.audio("b", np.where(np.arange(100_000) == 75_000, np.nan, 0))
    for name, colour, alert, share in (
        ("a", LIGHT.alert, "3 clipped", 0.25),
        ("b", NOT_FINITE, "1 not finite", 0.75),
    ):
        picture = draw(name)
        rows, columns = picture.where([0.7 * each + 0.3 for each in colour], 20)
        assert picture.scene.alerts == [alert]
        assert picture.axes.x_at(columns[(rows > 40) & (rows < 70)].mean()) == pytest.approx(
            share * 6.25, abs=0.1
        )


def test_a_class_keeps_its_colour_when_others_are_absent_and_can_be_hidden(pub, controls, draw):
    names = ["background", "cat", "dog"]
    pub.image("x", WHITE, masks=STRIPES, classes=names)
    controls.choose_overlays(draw("x").key, Overlays(opacity=1))
    both = draw("x")
    assert area(both, class_colour(1)) == pytest.approx(area(both, class_colour(2)), rel=0.05)
    assert "background" not in both.texts
    assert "masks" in both.read(50, 20)
    controls.choose_overlays(both.key, Overlays(hidden_classes=("cat",), opacity=1))
    hidden = draw("x")
    assert (area(hidden, class_colour(1)), hidden.scene.counts) == (0, ["1 hidden"])
    pub.image("x", WHITE, masks=STRIPES * (STRIPES == 2), classes=names)
    assert area(draw("x"), class_colour(2)) == area(both, class_colour(2)) > 10_000


def test_two_masks_lie_side_by_side_until_one_is_hidden(pub, controls, draw):
    pub.image("x", WHITE, masks={"guess": STRIPES == 1, "truth": 2 * (STRIPES == 1)})
    controls.choose_overlays(draw("x").key, Overlays(opacity=1))
    picture = draw("x")
    assert len(picture.scene.axes) == 2
    assert area(picture, class_colour(1)) == pytest.approx(area(picture, class_colour(2)), rel=0.05)
    controls.choose_overlays(picture.key, Overlays(("truth",), opacity=1))
    assert (len(draw("x").scene.axes), area(draw("x"), class_colour(2))) == (1, 0)


def test_boxes_lie_on_their_pixels_and_a_threshold_counts_what_it_hides(pub, controls, draw):
    boxes, scores = [[10, 5, 30, 25], [35, 10, 50, 30]], np.float32([0.7, 0.4])
    pub.image(
        "x", WHITE, boxes=boxes, box_labels=[1, 2], box_scores=scores, classes=["", "$a$", "b"]
    )
    picture = draw("x")
    xs, ys = picture.values_of(class_colour(1))
    assert [xs[0], ys[0], xs[2], ys[2]] == pytest.approx(boxes[0])
    assert {"$a$ 0.70", "b 0.40"} <= set(picture.texts)
    controls.choose_overlays(picture.key, Overlays(threshold=0.7))
    picture = draw("x")
    assert (picture.scene.counts, area(picture, class_colour(2))) == (["1 below 0.7"], 0)


@pytest.mark.parametrize(
    ("box", "alert"),
    [
        ([0.1, 0.1, 0.5, 0.9], "boxes must be in pixels"),
        ([70, 0, 90, 10], "boxes: 1 outside"),
        ([0, 0, np.nan, 9], "boxes: 1 not finite"),
    ],
)
def test_a_box_that_cannot_be_seen_is_reported(pub, draw, box, alert):
    pub.image("x", WHITE, boxes=[box])
    assert draw("x").scene.alerts == [alert]


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
@pytest.mark.parametrize("kind", ["image", "matrix"])
def test_a_map_of_distinct_colours_gives_each_class_its_own(pub, draw, kind, dtype):
    for ids in (STRIPES * 2, STRIPES.clip(1, None) * 2):
        getattr(pub, kind)("x", ids.astype(dtype), cmap="tab10")
        picture = draw("x")
        assert [n for n in range(10) if area(picture, colormaps["tab10"](n)) > 2000] == [
            *np.unique(ids)
        ]


@pytest.mark.parametrize("shape", [(512, 1), (1, 512), (9, 4000, 1, 3)])
def test_a_thin_image_stays_in_its_area_and_can_be_seen(pub, draw, shape):
    pub.image("x", np.zeros(shape, np.uint8))
    rows, columns = draw("x").where((0, 0, 0, 1), 2)
    assert 30 <= rows.min() <= rows.max() <= 290
    assert 12 <= columns.min() <= columns.max() <= 388
    assert len(rows) > 1000


@pytest.mark.parametrize("steps", [1, 3])
def test_uneven_bins_show_the_shape_of_the_sample(pub, draw, steps):
    half = 1e-12 * 1.1 ** np.arange(290)
    edges = np.concatenate([[-1], -half[::-1], [0], half, [1]])
    values = np.append(np.random.default_rng(0).uniform(-1, 1, 200_000), [0] * 5)
    for _ in range(steps):
        pub.histogram("x", counts=np.histogram(values, edges)[0], edges=edges)
    ((_, ys, _, _),) = [line for line in draw("x").lines if line[2] == BLUE]
    heights = ys[0] - ys[1:-1]
    assert heights.min() > 0.85 * heights.max()


def test_the_axes_of_a_projection_keep_their_signs_while_they_drift(pub, draw):
    random = np.random.default_rng(0)
    points = random.normal(size=(300, 40)) * [9, 5, 3, *[0.1] * 37]
    before = None
    for angle in np.linspace(0, 2 * np.pi, 25):  # a whole turn, so any fixed rule would flip
        turn = np.eye(40)
        turn[np.ix_([0, 7], [0, 7])] = [
            [np.cos(angle), np.sin(angle)],
            [-np.sin(angle), np.cos(angle)],
        ]
        pub.points("p", points @ turn)
        cloud = cloud_of(draw("p").scene.layers[0])
        assert before is None or cloud.coordinates == pytest.approx(before, abs=1e-6)
        before = cloud.coordinates
    left, values, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    assert abs(before) == pytest.approx(abs(left[:, :3] * values[:3]), abs=1e-6)
    assert cloud.explained == pytest.approx((values[:3] ** 2).sum() / (values**2).sum())


def test_a_drag_turns_a_cloud_and_the_pointer_names_a_point(pub, controls, draw):
    pub.points("p", [[-1, 0], [1, 0], [np.nan, 0]], labels=[1, 2, 3])
    picture = draw("p")
    assert picture.scene.alerts == ["1 not finite"]
    box = picture.axes.area
    right = (box.middle[0] + box.height / 2 - 3, box.middle[1])
    assert picture.scene.read(*right).title == "2"
    assert picture.scene.read(*box.middle) is None
    controls.zoom(picture.key, picture.axes, (0, 0), (360, 0))
    assert draw("p").scene.read(*right).title == "1"
    press(controls, "+", picture.key, picture.axes)
    assert draw("p").scene.counts == ["2 out of view"]
    press(controls, "z", picture.key, picture.axes)
    assert draw("p").scene.read(*right).title == "2"


def test_a_table_shows_its_images_and_wraps_its_text(pub, panels, draw):
    words = [f"word{number}" for number in range(20)]
    pub.table("t", [[np.full((8, 8, 3), [255, 0, 0], np.uint8), " ".join(words)]])
    picture = draw("t")
    assert area(picture, RED) > 1000
    assert set(words) <= set(" ".join(picture.texts).split())
    assert b"<image" in next(documents.write_svg(panels(), picture.key))
    assert b'<img alt="[image 8' in b"".join(write_report(panels()))


def test_a_row_is_sent_again_if_only_the_type_of_a_cell_has_changed(pub, draw):
    keys = []
    for value in (1, True):
        pub.table("t", {"ok": [value]})
        keys.append(table.sheet(draw("t").scene).keys)
    assert keys[0] != keys[1]


def test_a_pause_redraws_the_workers_pictures_with_their_steps(pub, worker, controls, panels):
    pub.image("seen", np.zeros((4, 4)), 100)
    worker(1).image("seen", np.ones((4, 4)), 90)
    key = next(key for key in panels().keys if key.name == "seen")
    live = panels().version(key)
    controls.change(paused=True)
    assert panels().version(key)[1] != live[1]


def test_the_answers_to_one_prompt_come_together_across_runs_and_steps(pub, worker, controls, draw):
    for run, each in (("a", pub), ("b", worker(0, "other"))):
        for step in range(2):
            each.table("t", {"prompt": ["p", "q"], "answer": [f"{run}{step}"] * 2}, step)
            key = draw("t").key
    assert [row[1:] for row in table.sheet(draw("t").scene).rows()] == [
        [prompt, answer] for prompt in "pq" for answer in ("a1", "b1")
    ]
    press(controls, "h", key, None)
    assert [row[1:] for row in table.sheet(draw("t").scene).rows()] == [
        [step, prompt, f"{run}{step}"] for prompt in "pq" for run in "ab" for step in range(2)
    ]


def test_markdown_is_drawn_without_its_marks(pub, draw):
    pub.text(
        "t",
        "# Title\n**bold** `x`\n\n| a | b |\n|---|--:|\n| long | 1 |\n\n3. <b>three</b>",
        markdown=True,
    )
    assert {"Title", "bold x", "long  1", "3. <b>three</b>"} <= set(draw("t").texts)


PIECES = [
    *(
        "<script>",
        "<img src=x onerror=y>",
        "[a](javascript:b)",
        "[a](JaVaScRiPt&#58;b)",
        "[a](//b)",
    ),
    *("![a](https://b/c.png)", "[a](data:text/html,b)", "<https://a>", '[a](https://b "c")', "[a]"),
    *("[a]: vbscript:b", '[a](<https://b" onclick="c>)', "```a onload=b", "\n", "\n\n", "|", "|-|"),
    *("> ", "- ", "1. ", "# ", "*", "`", "---", "~~", "    ", "漢", "&lt;"),
]
ALLOWED = re.compile(
    r"</?(p|br|hr|h[1-6]|em|strong|s|code|pre|blockquote|ul|ol|li|table|thead|tbody|tr|th|td|a)"
    r'( start="\d+"| align="\w+"| rel="noopener noreferrer" href="https://[^"<>]*")?>'
)


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.integers(4, 40))
def test_no_markdown_makes_more_than_harmless_elements(source, width):
    assert "<" not in ALLOWED.sub("", markdown.to_html(markdown.parse(source)))
    assert all("\n" not in line.text for line in markdown.to_lines(source, width))


def test_the_report_plays_sound_and_video(pub, panels):
    pub.audio("a", [0.5] * 100)
    pub.video("v", np.arange(4).reshape(4, 1, 1) * np.ones((8, 8)))
    report = b"".join(write_report(panels())).decode()
    assert '<audio controls src="data:audio/wav;base64,UklGR' in report
    assert 'src="data:image/webp;base64,UklGR' in report
