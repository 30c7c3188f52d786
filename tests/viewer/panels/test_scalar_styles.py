import msgspec
import numpy as np
import pytest

from plotcast.plots.style import Style, StyleRule
from plotcast.viewer.drawing.theme import LIGHT, faded
from plotcast.viewer.state import shortcuts
from tests.support import set_clock
from tests.viewer.pictures import BLUE


def log(pub, name, values, steps=None):
    for step, value in zip(range(len(values)) if steps is None else steps, values, strict=True):
        pub.scalar(name, value, step)


def test_smoothing_leaves_the_raw_line_visible(pub, draw):
    pub.style("x", smoothing=0.5)
    log(pub, "x", [100, 1, 1, 1])
    picture = draw("x")
    assert picture.values_of(BLUE)[1] == pytest.approx([100, 34, 106 / 7, 7.6])
    assert picture.values_of(faded(BLUE, 0.28))[1] == pytest.approx([100, 1, 1, 1])


def test_a_log_axis_has_real_decades_and_flags_a_zero(pub, draw):
    pub.style("x", yscale="log")
    log(pub, "x", [1e-2, 1e-8, 0])
    picture = draw("x")
    assert {"1e−2", "1e−8", "1 not above 0"} <= set(picture.texts)
    assert picture.values_of(BLUE)[1][:2] == pytest.approx([1e-2, 1e-8])
    assert (picture.axes.area.right, picture.axes.area.bottom - 5) in picture.dots


def test_log_x_shows_the_first_of_many_points(pub, draw):
    pub.style("x", xscale="log")
    log(pub, "x", np.arange(100_000) == 3)
    picture = draw("x")
    rows, columns = picture.where(BLUE)
    assert picture.axes.x_at(columns[rows.argmin()]) == pytest.approx(3, rel=0.1)
    assert "x above 0" in picture.texts


def test_time_on_x_counts_from_the_start_of_the_run(monkeypatch, pub, panels, draw):
    started = panels().catalog.runs.started[pub.id]
    set_clock(monkeypatch, (started + s for s in (0, 0, 60, 600)).__next__)
    pub.style("x", x="time")
    log(pub, "x", [1, 2, 3])
    assert draw("x").values_of(BLUE)[0] == pytest.approx([0, 60, 600], abs=1e-3)
    assert "10 min" in draw("x").texts


def test_fixed_limits_hold_and_an_open_end_follows_the_data(pub, draw):
    pub.style("x", ylim=(0, None), xlim=(None, 50))
    log(pub, "x", np.arange(100) + 1000)
    picture = draw("x")
    assert (picture.axes.x.low, picture.axes.x.high, picture.axes.y.low) == (0, 50, 0)
    assert 1050 < picture.axes.y.high < 1055
    assert picture.where(BLUE)[1].max() < picture.axes.area.right + 4


def test_the_last_points_with_the_whole_history_in_an_inset(pub, draw):
    pub.style("x", last=200)
    log(pub, "x", [1e6, *range(1, 20_000)])
    picture = draw("x")
    axes, (_, values) = picture.axes, picture.values_of(BLUE)
    assert values == pytest.approx(np.arange(19_800, 20_000))
    rows, columns = picture.where(BLUE, 90)
    in_inset = (rows < axes.area.top + 0.3 * axes.area.height) & (rows > axes.area.top)
    assert columns[in_inset].min() > axes.area.left + 0.66 * axes.area.width
    assert np.ptp(rows[in_inset]) > 0.2 * axes.area.height, "the early spike"
    assert axes.ys(19_999) > axes.area.top + 0.3 * axes.area.height, "it hides nothing"


@pytest.mark.parametrize("count", [100, 200_000])
def test_the_trend_is_the_polynomial(pub, draw, count):
    pub.style("x", trend=2)
    shares = np.linspace(0, 1, count)
    log(pub, "x", 3 * (shares - 0.3) ** 2 + np.resize([0.1, -0.1], count))
    x, y = draw("x").values_of(LIGHT.ink, dashed=True)
    assert y == pytest.approx(3 * (x / (count - 1) - 0.3) ** 2, abs=0.01)


def test_a_name_beats_a_glob_and_the_viewer_beats_both(pub, controls, draw):
    pub.style("a/[1]", smoothing=0.1)
    pub.style("a/*", smoothing=0.2, trend=1)
    pub.scalars({"a/[1]": 1, "a/2": 1, "b": 1})
    styles = [draw(name).scene.style for name in ("a/[1]", "a/2", "b")]
    assert [(each.smoothing, each.trend) for each in styles] == [(0.1, 1), (0.2, 1), (None, None)]
    controls.restyle(None, smoothing=0.3)
    controls.restyle(draw("b").key, smoothing=0.4)
    assert [draw(name).scene.style.smoothing for name in ("a/[1]", "b")] == [0.3, 0.4]


def test_names_share_a_panel_by_style_and_by_the_viewer(pub, controls, panels, draw):
    pub.style("*/loss", panel="losses")
    pub.scalars({"train/loss": 1, "val/loss": 2, "train/acc": 3, "val/acc": 4, "lr": 5})

    def titles():
        return [key.title for key in panels().keys[:-1]]

    assert titles() == ["losses", "lr", "train/acc", "val/acc"]
    assert {"train", "val", "1", "2"} <= set(draw("losses").texts)
    shortcuts.press(controls, "c", None, None)
    assert titles() == ["losses", "lr", "acc"]
    controls.restyle(draw("losses").key, panel="")
    controls.add_names(draw("lr").key, "val/a*")
    assert titles() == ["train/loss", "val/loss", "lr", "acc"]
    assert [layer.name for layer in draw("lr").scene.layers] == ["lr", "val/acc"]


def test_nine_workers_become_a_mean_in_a_band_until_the_user_switches(controls, worker, draw):
    for rank in range(1, 9):
        log(worker(rank), "x", [rank, 10 * rank])
    assert len({colour for _, _, colour, options in draw("x").lines if not options}) == 8
    log(worker(9), "x", [54, 540])
    picture = draw("x")
    assert picture.values_of(BLUE)[1] == pytest.approx([10, 100])
    rows, columns = picture.where([0.75 + channel / 4 for channel in BLUE], 3)
    ends = [picture.axes.y_at(row) for row in rows[columns > picture.axes.area.right - 2]]
    assert (min(ends), max(ends)) == pytest.approx((10, 540), abs=8)
    assert picture.read(1, 100).endswith("100  (mean of 9 workers, 10 to 540)")
    controls.restyle(None, workers="each")
    assert len([line for line in draw("x").lines if not line[3]]) == 9
    for hidden in range(1, 10):
        controls.change(hidden_workers=(("test", str(hidden)),))
        assert {layer.look.colour for layer in draw("x").scene.layers} == set(LIGHT.hues)


def test_colours_stay_when_runs_come_and_workers_are_hidden(pub, controls, worker, draw):
    pub.scalar("x", 1)
    worker(1).scalar("x", 2)
    before = [layer.look.colour for layer in draw("x").scene.layers]
    worker(0, "other").scalar("x", 3)
    layers = draw("x").scene.layers
    assert [layer.look.label for layer in layers] == ["test · 0", "test · 1", "other"]
    assert [layer.look.colour for layer in layers] == [*before, LIGHT.hues[2]]
    controls.show_worker(pub.id, "0", False)
    assert [layer.look for layer in draw("x").scene.layers] == [layer.look for layer in layers[1:]]
    for shown in (["test"], ["other"], ["test", "other"]):
        shortcuts.press(controls, "u", None, None)
        assert [layer.run for layer in draw("x").scene.layers] == shown


def test_a_spike_in_a_million_can_be_picked_and_zoomed_down_to_its_raw_points(pub, controls, draw):
    log(pub, "x", (np.arange(1_000_000) == 654_321).tolist())
    assert draw("x").read(654_000, 1).startswith("step 654,321")
    for reach in (20_000, 600, 25):
        picture = draw("x")
        left, right = picture.axes.xs([654_321 - reach, 654_321 + reach]).tolist()
        controls.zoom(picture.key, picture.axes, (left, 100), (right, 102))
    picture = draw("x")
    dots = {round(picture.axes.x_at(x)): round(picture.axes.y_at(y), 6) for x, y in picture.dots}
    assert dots.items() >= {step: step == 654_321 for step in range(654_297, 654_346)}.items()
    assert len(dots) < 55
    controls.reset_zoom(picture.key)
    assert draw("x").axes.x[:2] == (0, 999_999)


def test_huge_steps_are_labelled_and_read_exactly(pub, draw):
    log(pub, "x", [1, 2, 3], [2**62 + step for step in range(3)])
    assert draw("x").read(1, 2).startswith(f"step {2**62 + 1:,}")
    assert f"{2**62 + 2:,}" in " ".join(draw("x").texts)


def test_a_rule_that_an_old_recording_split_in_two_is_read_whole():
    stored = {"step": 0, "time": 0.0, "pattern": "*", "style": {"yscale": "log"}}
    rule = msgspec.convert(stored | {"later": {"x": "tokens", "xlim": [1, 9]}}, StyleRule)
    assert rule.whole == Style(yscale="log", x="tokens", xlim=(1, 9))
