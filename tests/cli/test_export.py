import csv
import json
import os
import pty
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast
import screens
from plotcast.cli import common
from plotcast.plots.series import POINT
from plotcast.viewer.export.rows import encode_points, encode_rows, inert
from tests.cli.running import command
from tests.recordings.samples import FIXTURE, publishing
from tests.support import python, require, run, succeed

ODD_NAMES = [
    "=1+1",
    "../x",
    "a b",
    "a_b",
    'say "hi",\nthere',
    "<script>alert(1)</script>",
    "/",
    ".",
]
VALUES = [0.1 + 0.2, -5e-324, 1e308, np.nan, -np.inf]
EDGY = st.floats() | st.sampled_from([1e-4, 9.999e-5, 1e15, 9999999999999998.0, 1e16, -0.0, 100.0])


def export(out, *arguments, source=FIXTURE):
    return command("export", source, "--out", out, *arguments).stderr


@pytest.fixture
def odd():
    with publishing("@run", record="r") as pub:
        for name in ODD_NAMES:
            for step, value in enumerate(VALUES):
                pub.scalar(name, value, 2**62 + step)
    return "r"


def test_csv_is_exact_and_safe(odd):
    export("deep/x.CSV", source=odd)
    with open("deep/x.CSV", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["run", "worker", "name", "step", "time", "value"]
    assert {row[2] for row in rows} == {"'=1+1", *ODD_NAMES[1:]}
    own, series = [row for row in rows if row[2] == "a b"], plotcast.load(odd).series("a b")
    assert own[1][:4] == ["'@run", "0", "a b", str(2**62 + 1)]
    np.testing.assert_array_equal(
        [[float(c) for c in row[4:]] for row in own], np.c_[series.times, VALUES]
    )


def test_json_is_strict_and_loses_nothing(odd):
    export("x.json", source=odd)
    plots = json.loads(Path("x.json").read_text(), parse_constant=pytest.fail)["plots"]
    assert [plot["name"] for plot in plots] == sorted(ODD_NAMES)
    assert plots[0]["values"] == [*VALUES[:3], None, None]
    assert plots[0]["nonfinite"] == [[3, "nan"], [4, "-inf"]]
    assert plots[0]["steps"][1] == 2**62 + 1
    export("x.json")
    plots = {plot["name"]: plot for plot in json.loads(Path("x.json").read_text())["plots"]}
    assert [entry["data"] for entry in plots["matrix"]["entries"]] == [[[n]] for n in range(70)]
    assert plots["table"]["entries"][0]["rows"] == [[1, "x"]]


def test_npz_needs_no_pickle_and_names_no_path(odd):
    export("x.npz", source=odd)
    with np.load("x.npz") as arrays, zipfile.ZipFile("x.npz") as archive:
        np.testing.assert_array_equal(arrays["@run/0/a b/values"], VALUES)
        assert len(set(arrays)) == 3 * len(ODD_NAMES)
        assert not {"", ".", ".."} & {
            part for name in archive.namelist() for part in name.split("/")
        }
    export("x.npz")
    with np.load("x.npz") as arrays:
        loaded = dict(arrays)
    assert loaded["fixture/0/matrix/69/data"].tolist() == [[69]]
    assert loaded["fixture/0/table/0/rows"].tolist() == [["1", "x"]]
    assert not any("pickled" in key for key in loaded)


def test_data_is_never_thinned(monkeypatch):
    with publishing(record="r") as pub:
        for step in range(20_000):
            pub.scalars({"a": step, "b": -step})
    monkeypatch.setenv("PLOTCAST_LIMITS", "history_bytes=10000")
    export("x.npz", source="r")
    with np.load("x.npz") as arrays:
        assert [len(array) for array in arrays.values()] == [20_000] * 6


def test_pictures_and_only():
    require(shutil.which("rsvg-convert"), "librsvg")
    only = ("--only", "loss", "--only", "ma*", "--only", "bars")
    for suffix in ("png", "svg", "pdf"):
        export(f"x.{suffix}", *only)
    titles = [page.extract_text() for page in pypdf.PdfReader("x.pdf").pages]
    assert [
        name in text for name, text in zip(("loss", "matrix", "bars"), titles, strict=True)
    ] == [True] * 3
    assert ElementTree.parse("x.svg").getroot().tag.endswith("svg")
    with PIL.Image.open("x.png") as raster:
        succeed(
            [
                "rsvg-convert",
                "-w",
                str(raster.width),
                "-h",
                str(raster.height),
                "-o",
                "v.png",
                "x.svg",
            ]
        )
        with PIL.Image.open("v.png") as vector:
            small = [np.asarray(each.convert("RGB").reduce(16), int) for each in (raster, vector)]
    assert np.ptp(small[0]) > 150
    assert abs(small[0] - small[1]).max() < 60


@pytest.mark.screens
def test_the_report_stands_alone_and_keeps_names_as_text(odd):
    require(screens.find_chromium(), "Chromium")
    export("x.html", source=odd)
    with screens.chromium() as browser:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("x.html").resolve().as_uri())
        widths = page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)")
        assert widths == [960] * len(ODD_NAMES)
        assert "<script>alert(1)</script>" in page.inner_text("body")
        assert page.locator("script").count() == 0
    assert [url for url in requests if not url.startswith("data:")] == [
        Path("x.html").resolve().as_uri()
    ]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((FIXTURE, "--out", "x.xlsx"), "must end in one of .csv"),
        (("absent", "--out", "x.csv"), "absent does not exist"),
        ((FIXTURE, "--out", "x.csv", "--only", "los"), "no plot matches --only 'los'; there are"),
        ((FIXTURE, "--out", "x.csv", "--only", "image"), "use .json or .npz"),
    ],
)
def test_mistakes_leave_an_older_file_alone(arguments, said):
    Path("x.csv").write_text("older")
    assert said in command("export", *arguments, status=2).stderr
    assert Path("x.csv").read_text() == "older"


@pytest.mark.slow
def test_long_work_shows_progress_on_a_terminal_only(start, monkeypatch):
    monkeypatch.setattr(common, "_QUIET_SECONDS", 0)
    assert "exporting" not in export("x.pdf", "--only", "loss")
    code = f"""
        from plotcast.cli import common, main
        common._QUIET_SECONDS = 0
        main.main(["export", {str(FIXTURE)!r}, "--out", "x.pdf", "--only", "loss"])
    """
    ours, theirs = pty.openpty()
    process = start(python(code), stderr=theirs, env=os.environ | {"TERM": "xterm"})
    with open(ours, errors="replace") as terminal:
        said = ""
        while "wrote" not in said:
            said += terminal.readline()
        assert process.wait(60) == 0
    os.close(theirs)
    assert "exporting" in said
    assert "%" in said


def test_findings_are_in_the_report_and_the_picture():
    with publishing(record="r") as pub:
        pub.scalar("x", 1)
        pub.alert("<b>worse")
    with publishing(record="calm") as pub:
        pub.scalar("x", 1)
    export("x.html", source="r")
    report = Path("x.html").read_text()
    assert ("said: &lt;b&gt;worse\n" in report, "<b>worse" in report) == (True, False)
    for source in ("r", "calm"):
        export(f"{source}.svg", source=source)
    heights = [
        ElementTree.parse(f"{s}.svg").getroot().get("viewBox").split()[3] for s in ("r", "calm")
    ]
    assert float(heights[0]) > float(heights[1])


@pytest.mark.slow
def test_duckdb_reads_the_parquet_and_joins_it_with_the_table(odd):
    import duckdb

    for rate in (0.1, 0.01):
        with publishing("sweep", record="r", config={"lr": rate}) as pub:
            for step in range(300_000):  # more than one row group
                pub.scalar("acc", step * rate, step)
            pub.text("notes", "words")
    assert "Parquet holds only scalars" in export("all.parquet", source="r")
    Path("runs.csv").write_text(command("runs", "r", "--csv").stdout)
    best = """
        SELECT "config.lr", max(value), count(*), arg_max(step, value) FROM 'all.parquet' points
        JOIN read_csv('runs.csv', types={'id': 'VARCHAR'}) runs ON run_id = id
        WHERE points.name = 'acc' GROUP BY 1 ORDER BY 2 DESC
    """
    assert duckdb.sql(best).fetchall() == [(r, 299_999 * r, 300_000, 299_999) for r in (0.1, 0.01)]
    board = plotcast.load("r")
    for name in (each for each in board.names(run="@run") if board.kind(each) == "scalar"):
        query = "SELECT worker, step, time, value FROM 'all.parquet' WHERE run = ? AND name = ?"
        rows = duckdb.execute(query, ["@run", name]).fetchall()
        assert repr(rows) == repr([("0", p.step, p.time, p.value) for p in board.history(name)])


def test_parquet_without_pyarrow_names_the_package():
    code = f"""
        sys.modules["pyarrow"] = None
        from plotcast.cli import main
        main.main(["export", {str(FIXTURE)!r}, "--out", "x.parquet"])
    """
    done = run(python(code))
    assert (done.returncode, "Parquet needs pyarrow" in done.stderr) == (1, True)


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), EDGY, EDGY), min_size=1), st.text())
def test_csv_spells_numbers_as_python_does(rows, name):
    labels = inert(("],[", "0", name))
    plain = b"".join(encode_rows((*labels, step, time, value) for step, value, time in rows))
    quick = b"".join(encode_points("],[", "0", name, np.array(rows, POINT)))
    assert plain == "\ufeff".encode() + quick
