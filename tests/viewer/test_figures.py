import io
import random
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import plotcast
from plotcast.plots.style import Style
from plotcast.sources.opening import open_archive
from plotcast.viewer.drawing.theme import LIGHT
from plotcast.viewer.panels.chart import Chart
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import RunChoice, View
from tests.cli.running import command, complaint_of
from tests.recordings.samples import (
    chunk_with,
    flip,
    only_file,
    patient_close,  # noqa: F401 (a fixture)
)
from tests.support import python, succeed

pytestmark = pytest.mark.usefixtures("patient_close")
BAND = "line: mean of n runs\nband: min to max"


@pytest.fixture
def ax():
    return Figure().add_subplot()


def log(name="run", config=None, **series):
    with plotcast.Publisher(name, config=config) as pub:
        for scalar, values in series.items():
            for step, value in enumerate(values):
                pub.scalar(scalar, value, step)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def band_at(band, x):
    heights = [y for path in band.get_paths() for own, y in path.vertices if own == x]
    return min(heights), max(heights)


def svg_of(ax):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.StringIO(), format="svg")
    return file.getvalue()


def test_perplexity_against_tokens_averaged_over_seeds(ax):
    for lr, seed in ((0.1, 0), (0.1, 1), (0.01, 0)):
        log(config={"lr": lr, "seed": seed}, loss=np.log([8 + seed * 4, 4, 2]), tokens=[10, 20, 40])
    assert plotcast.runs().plot("exp(loss)", x="tokens", group_by="lr", ax=ax) is ax
    assert legend_of(ax) == ["lr=0.01 (n=1)", "lr=0.1 (n=2)", BAND]
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("tokens", "exp(loss)", "")
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[10, 10], [20, 4], [40, 2]])
    (band,) = ax.collections
    assert band_at(band, 10) == pytest.approx((8, 12))
    assert to_hex(band.get_facecolor()[0]) == to_hex(ax.lines[1].get_color())
    assert ax.get_ylim()[0] > 1
    ax.legend(loc="lower left")
    assert BAND in legend_of(ax)


@pytest.mark.parametrize("x", ["step", "time", "tokens"])
def test_its_numbers_are_those_of_the_page(ax, x):
    chance = random.Random(29)
    for run in range(6):
        config = {"lr": run % 2}
        ranks = [plotcast.Publisher(f"r{run}", worker=n, config=config) for n in range(1 + run % 3)]
        for step in range(chance.randint(20, 60)):
            ranks[0].scalar("tokens", step * (100 + run), step)
            for pub in (pub for pub in ranks if chance.random() < 0.6):
                pub.scalar("loss", chance.choice([*range(20), np.nan]), step)
        for pub in ranks:
            pub.close()
    plotcast.runs().plot("loss", x=x, group_by="lr", ax=ax)
    view = View(runs=RunChoice(group_by=("config.lr",)), style=Style(x=x))
    panels = Panels(open_archive([]).catalog(for_drawing=True), view)
    panels.refresh()
    (key,) = (key for key in panels.keys if key.name == "loss")
    chart = Chart(panels.scene(key, LIGHT))
    assert len(chart.lines) == 2
    for lines, line, band in zip(chart.lines, ax.lines, ax.collections, strict=False):
        at = line.get_xdata()
        assert set(at) == {value for own in lines.raw for value in own.xs(slice(None))}
        mean = lines.mean_at(at)
        np.testing.assert_array_equal(line.get_ydata(), mean.value)
        for place in np.flatnonzero(mean.members):
            assert band_at(band, at[place]) == (mean.low[place], mean.high[place])
        assert line.get_label().startswith(f"{lines.look.label} (n=")
        assert to_hex(line.get_color()) == to_hex(lines.look.colour)


def test_a_seed_that_ends_early_or_diverges_is_marked(ax):
    log(loss=[4, 3, 2, 1])
    log(loss=[6, 9, np.inf, np.nan, np.nan])
    plotcast.runs().plot("loss", group_by=["name"], ax=ax)
    assert legend_of(ax) == ["name=run (n=1–2)", "a run starts or ends", "not finite", BAND]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [5, 6, 2, 1, np.nan])
    assert ax.collections[1].get_offsets().tolist() == [[1, 6]]
    assert ax.collections[2].get_offsets()[:, 0].tolist() == [2, 3, 4]
    assert ax.get_xlim()[1] >= 4


def test_without_groups_each_run_has_the_mean_of_its_workers(ax):
    ranks = [plotcast.Publisher("two", worker=n) for n in range(2)]
    for rank, pub in enumerate(ranks):
        pub.scalar("loss", rank, 3)
    for pub in ranks:
        pub.close()
    log("one", loss=[7, 8])
    plotcast.runs().plot("loss", ax=ax)
    assert legend_of(ax) == ["two (n=2)", "one", BAND.replace("runs", "workers")]
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[3, 0.5]], [[0, 7], [1, 8]]]
    assert [line.get_marker() for line in ax.lines] == ["o", "None"]


def test_x_may_be_an_expression(ax):
    log(config={"batch": 8}, loss=[3, 2], tokens=[1e9, 2e9])
    plotcast.runs().plot("loss", x="tokens / 1e9", ax=ax)
    plotcast.runs().plot("loss / first(loss) * 3", x="step * config.batch", ax=ax)
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 3], [2, 2]], [[0, 3], [8, 2]]]


def test_a_second_expression_gets_other_colours_and_both_are_named(ax):
    log(train=[2, 1], val=[3, 2])
    ax.plot([0, 1], [1, 1], label="chance")
    ax.set_xlabel("mine")
    for name in ("train", "val"):
        plotcast.runs().plot(name, ax=ax)
    assert legend_of(ax) == ["chance", "train, run", "val, run"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mine", "train, val")
    # The first of the page's colours is too like the blue that matplotlib gave the user's line.
    assert [line.get_color() for line in ax.lines[1:]] == list(LIGHT.hues[1:3])


def test_it_obeys_rcparams_and_changes_none():
    for number in range(3):
        log(f"r{number}", loss=[2, 1])
    chosen = {"axes.prop_cycle": matplotlib.cycler(color=["red", "black"]), "lines.linewidth": 4}
    with matplotlib.rc_context({**chosen, "font.size": 21, "legend.frameon": False}):
        before = dict(matplotlib.rcParams)
        ax = plotcast.runs().plot("loss", ax=Figure().add_subplot())
        assert dict(matplotlib.rcParams) == before
    looks = [(line.get_color(), line.get_linestyle(), line.get_linewidth()) for line in ax.lines]
    assert looks == [("red", "-", 4), ("black", "-", 4), ("red", "--", 4)]
    assert ax.get_legend().get_texts()[0].get_size() == ax.yaxis.label.get_size() == 21
    assert not ax.get_legend().get_frame_on()


@pytest.mark.slow
def test_many_lines_stay_apart(ax, caplog):
    for number in range(33):
        log(f"r{number}", loss=[number, 1])
    plotcast.runs()[:32].plot("loss", ax=ax)
    assert len({(line.get_color(), line.get_linestyle()) for line in ax.lines}) == 32
    assert len(legend_of(ax)) == 32
    crowded = plotcast.runs().plot("loss", ax=Figure().add_subplot())
    assert len({line.get_color() for line in crowded.lines}) == 33
    assert "33 lines are too many for a legend" in caplog.text


@pytest.mark.parametrize("parses_math", [True, False])
def test_names_stay_text(parses_math):
    names = ["_first", r"$\nonsense{$", "a $b$ \\$"]
    for name in names:
        log(name, **{"$x^$": [1, 2], "_$y_$": [1, 2]})
    with matplotlib.rc_context({"text.parse_math": parses_math}):
        ax = plotcast.runs().plot("_$y_$", x="$x^$", ax=Figure().add_subplot())
        assert all(f">{text}</text>" in svg_of(ax) for text in [*names, "$x^$", "_$y_$"])
        ax.legend()
        assert "_first</text>" in svg_of(ax)


@pytest.mark.slow
def test_a_long_curve_is_reduced_and_keeps_its_spikes(ax):
    values = np.random.default_rng(0).random((2, 60_000))
    values[0, 12_345], values[1, 54_321] = 9, -9
    for own in values:
        log(loss=own)
    plotcast.runs().plot("loss", group_by="name", ax=ax)
    plotcast.runs()[:1].plot("loss", ax=ax)
    for line, expected in zip(ax.lines, (values.mean(axis=0), values[0]), strict=True):
        steps = line.get_xdata().astype(int)
        assert len(steps) < 21_000
        assert {0, 12_345, 59_999} <= set(steps)
        np.testing.assert_allclose(line.get_ydata(), expected[steps])
    assert band_at(ax.collections[0], 54_321)[0] == -9


def test_a_run_that_is_left_out_is_named(ax, caplog):
    log("whole", loss=[2, 1, 0], tokens=[5, 6])
    log("no x", loss=[2, 1])
    log("no y", tokens=[5, 6])
    plotcast.runs().plot("loss", x="tokens", ax=ax)
    assert legend_of(ax) == ["whole"]
    assert "leaves out 1 run without 'tokens': no x" in caplog.text
    assert "leaves out 1 run without 'loss': no y" in caplog.text
    assert "1 point came before the first or after the last value of 'tokens'" in caplog.text
    with pytest.raises(ValueError, match="no run has a point of 'loss - tokens'"):
        plotcast.runs()[1:].plot("loss - tokens", ax=ax)
    with pytest.raises(ValueError, match="there is no run to plot"):
        plotcast.runs()[:0].plot("loss", ax=ax)
    with pytest.raises(TypeError, match="call it for each"):
        plotcast.runs().plot(["loss", "tokens"], ax=ax)
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        plotcast.runs().plot("loss", ax=Figure().subplots(2))


@pytest.mark.slow
def test_matplotlib_is_loaded_for_a_plot_and_not_for_a_table(sweep, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    code = """
    import sys, plotcast
    runs = plotcast.runs()
    assert "matplotlib" not in sys.modules
    ax = runs.plot("val/acc", group_by="lr")
    import matplotlib.pyplot as plt
    assert plt.gca() is ax and len(ax.lines) == 3
    """
    succeed(python(code))


@pytest.mark.parametrize(
    ("suffix", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("PNG", b"\x89PNG")]
)
def test_the_command_writes_a_figure(sweep, suffix, start):
    options = ["--group-by", "lr", "--where", "config.lr < 0.1", "--x", "step"]
    result = command("plot", "1 - val/acc", *options, "--out", f"new/error.{suffix}")
    content = Path(f"new/error.{suffix}").read_bytes()
    assert "wrote 2 lines" in result.stderr
    assert content.startswith(start)
    assert b"/Type3" not in content
    assert suffix != "svg" or b"lr=0.001 (n=2)" in content


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["exp(val/ac)"], "column 5: no run logged val/ac; did you mean val/acc?"),
        (["val/acc", "--x", "los"], "--x, column 1: no run logged los; did you mean loss?"),
        (["val/acc", "--group-by", "lrr"], "did you mean config.lr?"),
        (["val/acc", "--out", "a.docx"], "--out must end in one of .pdf, .svg, .png"),
    ],
)
def test_a_mistake_writes_nothing(sweep, words, said):
    assert said in complaint_of("plot", "--out", "a.pdf", *words, status=2)
    assert not list(Path().glob("a.*"))


def test_the_command_fails_if_not_everything_could_be_read():
    with plotcast.Publisher(record="r") as pub:
        for step in range(20_000):
            pub.scalar("a", step % 97, step)
    log(a=[1, 2])
    flip(path := only_file("r"), chunk_with(path, "a").header.end - 20)
    said = complaint_of("plot", "a", "r", "plotcast-runs", "--out", "a.svg", status=1)
    assert "the figure is not whole" in said
    assert Path("a.svg").exists()
