"""Another scalar on x, outliers, single points, and the means of workers and runs."""

import numpy as np
import pytest

import plotcast
from plotcast.viewer.state import shortcuts
from tests.viewer.pictures import BLUE


def log(pub, name, values, steps=None):
    for step, value in zip(steps or range(len(values)), values, strict=True):
        pub.scalar(name, value, step)


def test_a_scalar_on_x_is_matched_by_step_and_no_point_is_left_out(pub, draw):
    pub.style("loss", x="epoch")
    log(pub, "loss", [5, 4, 3, 2, 1])
    log(pub, "epoch", [10, 20], [1, 3])
    picture = draw("loss")
    np.testing.assert_allclose(picture.values_of(BLUE), [[10, 10, 15, 20, 20], [5, 4, 3, 2, 1]])
    assert "epoch  ·  2 points held at its ends" in picture.texts
    assert picture.read(15, 3).startswith("epoch 15  ·  step 2")


def test_runs_that_lack_the_scalar_on_x_are_counted(pub, worker, controls, draw):
    for each in (pub, worker(0, "other")):
        log(each, "loss", [1, 2])
    controls.restyle(None, x="tokens")
    assert draw("loss").scene.alerts == ["no 'tokens'; by step"]
    log(pub, "tokens", [100, 200])
    picture = draw("loss")
    assert (picture.scene.alerts, picture.axes.x[:2]) == (["1 run without 'tokens'"], (100, 200))


def test_a_key_puts_counters_on_x_first(pub, controls, panels):
    pub.scalars({"acc": 1, "train/tokens": 1})
    panels()
    seen = []
    for _ in range(3):
        shortcuts.press(controls, "e", None, None)
        seen.append(controls.panels.view.style.x)
    assert seen == ["train/tokens", "acc", None]


@pytest.mark.parametrize("count", [100, 50_000])
def test_outliers_are_left_off_the_axis_counted_and_marked(pub, controls, draw, count):
    log(pub, "loss", [1e6, *np.random.default_rng(0).uniform(0.9, 1.1, count), -1e3])
    assert draw("loss").axes.y.high > 1e6
    controls.restyle(None, outliers="ignore")
    picture = draw("loss")
    assert 0.8 < picture.axes.y.low < 0.91 < 1.09 < picture.axes.y.high < 1.2
    assert picture.scene.counts == ["2 outliers"]
    area = picture.axes.area
    assert {(round(area.left), area.top + 2), (round(area.right), area.bottom - 2)} <= {
        *picture.dots
    }
    assert picture.read(0, picture.axes.y.high - 0.001).endswith("1,000,000")


def test_the_start_of_an_ordinary_loss_is_no_outlier(pub, controls, draw):
    log(pub, "loss", 2.3 * np.exp(-np.arange(300) / 100))
    controls.restyle(None, outliers="ignore")
    assert draw("loss").scene.counts == []


def test_one_point_is_a_number_until_there_is_another(pub, draw):
    pub.scalar("score", 0.912345)
    picture = draw("score")
    assert ("0.912345" in picture.texts, picture.scene.axes) == (True, [])
    pub.scalar("score", 1)
    assert draw("score").scene.axes


@pytest.mark.parametrize("odd", [[10.0], [10.0, 10.0, np.nan]], ids=["stops", "NaN"])
def test_merged_workers_have_one_mean_and_say_how_many_are_in_it(pub, worker, controls, draw, odd):
    for rank, values in enumerate([[1, 1, 1], [2, 2, 2], [6, 6, 6], odd]):
        log(worker(rank) if rank else pub, "x", values)
    controls.restyle(None, workers="merged")
    picture = draw("x")
    assert picture.values_of(BLUE)[1][[0, -1]] == pytest.approx([4.75, 3])
    assert {"3  (3 of 4 workers)", "n=3"} <= set(picture.texts)
    assert picture.read(2, 3).endswith("3  (mean of 3 of 4 workers, 1 to 6)")


def test_a_group_weighs_runs_alike_whatever_their_steps_and_workers(controls, draw):
    def run(name, lr, steps, *values):
        pubs = [plotcast.Publisher(name, worker=n, config={"lr": lr}) for n in range(len(values))]
        for pub, value in zip(pubs, values, strict=True):
            with pub:
                log(pub, "x", [value] * len(steps), steps)

    run("a", 0.1, [0, 10, 20], 1, 3)
    run("b", 0.1, [0, 5, 15, 20], 8)
    run("c", 0.1, [0, 10], 20)
    run("d", 0.2, [0, 20], 40)
    draw("x")
    controls.runs.group_by(["lr"])
    picture = draw("x")
    assert "| 10  (mean of 3 runs, 2 to 20)" in picture.read(5, 10)
    assert "| 5  (mean of 2 of 3 runs, 2 to 8)" in picture.read(15, 5)
    x, y = picture.values_of(BLUE)
    np.testing.assert_allclose([x, y], [[0, 5, 10, 15, 20], [10, 10, 10, 5, 5]], atol=1e-6)
