"""The targets of scripts/fuzz, on seeded mutations."""

import logging
import math
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzing.cases import mutated
from fuzzing.facts import answers
from fuzzing.targets import TARGETS
from plotcast import Limits, Recording
from plotcast.analysis.diagnosis.health import assess
from plotcast.analysis.output import output_of
from plotcast.plots.series import POINT
from plotcast.plots.style import Style
from plotcast.protocol.messages import Stretch
from plotcast.recordings.chunks import Data, Listing, OffsetTable, Part, Pointer, Status, to_body
from plotcast.recordings.write.writer import Writer
from plotcast.store.liveness import Presence
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing.raster import Raster
from plotcast.viewer.fronts.headless import Headless
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import View
from tests.protocol.test_delivery import ID, IDENTITY

BINARY = ("wire", "multicast", "recording")
STRUCTURED = ("facts", "events", "wandb", "mlflow")
SLOW = ("recording", "table", "json", *STRUCTURED)
SEEDS = {name: target.seeds() for name, target in TARGETS.items()}
MOST_BYTES = 16_000_000


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "plotcast")


def run_capped(name, case):
    tracemalloc.start()
    try:
        catalog = TARGETS[name].run(case)
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
    return catalog


def mutant(name, seed, changes):
    chance = random.Random(seed)
    case = chance.choice(SEEDS[name])
    for _ in range(changes):
        case = mutated(case, chance)
    return case


@pytest.mark.parametrize("name", BINARY)
def test_the_seeds_get_past_the_checksums(name):
    assert len(run_capped(name, SEEDS[name][0]).revisions) == (
        16 if name in ("wire", "recording") else 13
    )


@pytest.mark.parametrize(
    ("name", "plot"),
    [
        ("table", "train/loss"),
        ("json", "train/val/a"),
        ("events", "image"),
        ("wandb", "histogram"),
        ("mlflow", "loss"),
    ],
)
def test_the_seeds_of_logs_are_converted(name, plot):
    assert plot in TARGETS[name].run(SEEDS[name][0]).revisions


@pytest.mark.parametrize("name", BINARY)
def test_the_seeds_have_output_and_no_damage(name, caplog, monkeypatch):
    def noted(*arguments):
        read.append(lines := output_of(*arguments))
        return lines

    read = []
    caplog.set_level(logging.WARNING, "plotcast")
    monkeypatch.setattr("fuzzing.targets.output_of", noted)
    TARGETS[name].run(SEEDS[name][0])
    assert ("a line", "a bar") in [(lines[0].text, lines[-1].text) for lines in read if lines]
    assert "is lost" not in caplog.text


def test_the_seeds_of_facts_reach_their_readers():
    said = [text for seed in SEEDS["facts"] for text in answers(seed)]
    for part in ("and another", "waiting for input", "two\n", "alert at step 2", "OSError"):
        assert part in "".join(said)


@pytest.mark.slow
@pytest.mark.parametrize("name", STRUCTURED)
@settings(max_examples=50)
@given(st.integers(), st.integers(1, 4))
def test_changed_logs_and_facts_are_read_or_refused(name, seed, changes):
    TARGETS[name].run(mutant(name, seed, changes))


def test_a_whole_recording_among_the_seeds_is_read_by_its_contents(monkeypatch):
    monkeypatch.delattr(Store, "add_points")
    monkeypatch.setattr("fuzzing.targets.compact", lambda *_: None)
    (trace,) = run_capped("recording", SEEDS["recording"][1]).traces("loss")
    assert (trace.size, trace.content.missing) == (12, 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("share", range(5))  # One test of all 250 may time out on a busy machine.
@settings(max_examples=50)
@given(st.integers(), st.integers(1, 4))
def test_changed_values_are_read_or_refused_within_the_caps(name, share, seed, changes):
    run_capped(name, mutant(name, 5 * seed + share, changes))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in TARGETS],
)
@given(st.data())
def test_changed_bytes_are_read_or_refused_within_the_caps(name, data):
    case = data.draw(st.sampled_from(SEEDS[name]))
    start = data.draw(st.integers(0, len(case)))
    end = start + data.draw(st.integers(0, 8))
    run_capped(name, case[:start] + data.draw(st.binary(max_size=8)) + case[end:])


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers())
def test_whatever_was_read_can_be_drawn(seed):
    Headless(TARGETS["multicast"].run(mutant("multicast", seed, 6)), Path(), "", int).finish()
    assert Path("summary.json").exists()


@pytest.mark.parametrize("odd", [math.inf, -math.inf, math.nan, 1e308, -1e308])
@pytest.mark.parametrize("x", ["step", "time"])
def test_times_that_no_clock_gives_spoil_no_line(odd, x):
    store = Store(Limits(), frames_per_plot=1)
    store.liveness.greet(IDENTITY, "ipc")
    points = np.array([(0, 1, 5.0), (1, 2, -odd), (2, 3, odd), (3, 4, odd)], POINT)
    store.add_points(ID, Tally("x", "scalar", 4), bytearray(points), 0, 4, None)
    catalog = TraceCatalog()
    catalog.absorb(
        store.liveness.take_changed(), {key: t.snapshot() for key, t in store.tracks.items()}
    )
    assert [each.step for each in assess(catalog, ["x"], now=2e9)] == [3]
    panels = Panels(catalog, View(style=Style(x=x)))
    panels.refresh()
    assert [draw_card(panels, Raster(400, 300, 1), key).error for key in panels.keys] == [None] * 2


def test_an_offset_table_that_names_one_node_again_and_again_is_read_once(tmp_path):
    writer = Writer(str(tmp_path), Presence(IDENTITY, "live", 0, "file"))
    tally, point = Tally("x", "scalar", 1), np.array([(3, 0.5, 1)], POINT)
    offset = writer._write(
        Data([Part(tally, Stretch(0, 1, 1), 3, 3)]), to_body([point.view("u1").data])
    )
    for level in range(12):
        offset = writer._write(
            OffsetTable(level, {"x": Listing("scalar", [Pointer(offset, 3, 3, 1)] * 9)})
        )
    writer._checkpoint = writer.size
    writer._write(Status(0, "finished", IDENTITY, tables=[offset] * 9))
    writer.abandon()
    assert [entry.plot.value for entry in Recording(writer.path).seek("x")] == [0.5]
