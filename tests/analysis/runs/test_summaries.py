"""What the table takes from summaries is what the values would have given."""

import contextlib
import math
import tempfile

import msgspec
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import plotcast
from benchmarks.histories import record
from plotcast.analysis.runs.measures import SUMMARY, Measure
from plotcast.analysis.runs.run import FINDINGS
from plotcast.analysis.runs.selection import measure_runs
from plotcast.plots.series import POINT
from plotcast.recordings.read.reader import Reader
from plotcast.recordings.write import file as open_file
from plotcast.sources.archive import Archive
from tests.recordings.samples import record_every_kind

FUNCTIONS = ("first", "last", "min", "max", "count", "summary", "mean", "finite")
VALUES = st.sampled_from([0.0, -0.0, 1.0, 2.5, -3.0, math.nan, math.inf, -math.inf]) | st.floats()


def assert_agree(place, names):
    measures = [Measure(f, name, "*" in name) for f in FUNCTIONS for name in names]
    archive = Archive([place])
    assert archive.summaries(archive.files)
    plain = archive.holding([msgspec.structs.replace(f, contents=None) for f in archive.overviews])
    quick, slow = (
        [
            ([sorted(map(repr, run.measured(m))) for m in measures], run.findings)
            for run in measure_runs(each, [*measures, SUMMARY, FINDINGS])
        ]
        for each in (archive, plain)
    )
    assert quick == slow


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(-5, 50), VALUES), min_size=1, max_size=40), st.integers(1, 12)
)
def test_for_any_values_in_any_blocks(rows, steps_per_write):
    points = np.array([(step, value, 1e9 + n) for n, (step, value) in enumerate(rows)], POINT)
    usual, open_file._LOOSE_BYTES = open_file._LOOSE_BYTES, (1, 1)
    per_series, open_file._LOOSE_PER_SERIES = open_file._LOOSE_PER_SERIES, 0
    try:
        with tempfile.TemporaryDirectory() as place:
            record(place, {"a": points, "b": points[::-1].copy()}, steps_per_write)
            assert_agree(place, ["a", "*", "absent"])
    finally:
        open_file._LOOSE_BYTES, open_file._LOOSE_PER_SERIES = usual, per_series


def test_for_every_kind_and_a_failure():
    record_every_kind("r")
    with contextlib.suppress(ValueError), plotcast.Publisher("failed", record="r") as pub:
        pub.scalar("counted", 1)
        pub.histogram("h", [1, 2], 7)
        raise ValueError
    assert plotcast.runs("r", where='name == "failed"')[0].error.step == 7
    assert_agree("r", ["loss", "matrix", "histogram", "counted", "*", "h*"])


def test_the_best_run_is_found_without_reading_a_value(monkeypatch):
    for top in (3, 9, 5):
        with plotcast.Publisher(record="r", config={"top": top}) as pub:
            for step, value in enumerate([0, top, 1]):
                pub.scalar("acc", value, step)
    monkeypatch.delattr(Reader, "body")
    table = plotcast.runs("r", where="last(acc) == 1", sort="-max(acc)")
    assert [(each.config["top"], each.summary, each.findings) for each in table] == [
        (top, {"acc": 1}, []) for top in (9, 5, 3)
    ]
