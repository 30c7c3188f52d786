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

import plotcast
import screens
from tests.recordings.samples import FIXTURE
from tests.support import PLOTCAST, python, require, run, succeed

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


def export(out, *arguments, source=FIXTURE):
    return succeed([*PLOTCAST, "export", source, "--out", out, *arguments]).stderr


@pytest.fixture
def odd():
    with plotcast.Publisher("@run", record="r") as pub:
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
    with plotcast.Publisher(record="r") as pub:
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


def test_the_report_stands_alone_and_keeps_names_as_text(odd):
    require(screens.find_chromium(), "Chromium")
    export("x.html", source=odd)
    with screens.chromium() as browser:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("x.html").resolve().as_uri())
        widths = page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)")
        assert widths == [960] * (len(ODD_NAMES) + 1)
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
    result = run([*PLOTCAST, "export", *arguments])
    assert (result.returncode, said in result.stderr) == (2, True)
    assert Path("x.csv").read_text() == "older"


def test_long_work_shows_progress_on_a_terminal_only(start):
    command = python(f"""
        from plotcast.cli import main, progress
        progress._QUIET_SECONDS = 0
        main.main(["export", {str(FIXTURE)!r}, "--out", "x.pdf"])
    """)
    assert "exporting" not in succeed(command).stderr
    ours, theirs = pty.openpty()
    process = start(command, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    with open(ours, errors="replace") as terminal:
        said = ""
        while "wrote" not in said:
            said += terminal.readline()
        assert process.wait(60) == 0
    os.close(theirs)
    assert "exporting" in said
    assert "%" in said


def test_findings_are_in_the_report_and_the_picture():
    with plotcast.Publisher(record="r") as pub:
        pub.scalar("x", 1)
        pub.alert("<b>worse")
    with plotcast.Publisher(record="calm") as pub:
        pub.scalar("x", 1)
    export("x.html", source="r")
    assert "said: &lt;b&gt;worse</pre>" in Path("x.html").read_text()
    for source in ("r", "calm"):
        export(f"{source}.svg", source=source)
    heights = [
        ElementTree.parse(f"{s}.svg").getroot().get("viewBox").split()[3] for s in ("r", "calm")
    ]
    assert float(heights[0]) > float(heights[1])
