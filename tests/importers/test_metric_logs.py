import csv
import io
import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast
from plotcast.importers.metric_logs.cells import DecimalNotation
from plotcast.importers.text import decoded
from tests.cli.running import BRIEF_VIEW, invoke
from tests.support import succeed, summary_of

CLEAN = "step,loss,précision\n0,1.5,\n1000,1.234,0.25\n2000,1234.5,0.5\n"
EXPECTED = {
    "loss": [(0, 1.5), (1000, 1.234), (2000, 1234.5)],
    "précision": [(1000, 0.25), (2000, 0.5)],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [
    {"step": 0, "loss": 1.5, "précision": None},
    {"step": 1000, "loss": 1.234, "précision": 0.25},
    {"step": 2000, "loss": "1234.5", "précision": 0.5},
]


def loaded(content, name="log.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    board = plotcast.load(name)
    return {name: [(p.step, p.value) for p in board.history(name)] for name in board.names()}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        GERMAN.replace("1000", "1.000").replace("1234,5", "1.234,5"),
        GERMAN.replace("1234,5", "1\u202f234,5"),
        "sep=;\n" + GERMAN,
        CLEAN.replace("1000", '"1,000"').replace("0.25", "25%"),
        CLEAN.replace("1.5", "tensor(1.5)").replace("1000", "1e3"),
        CLEAN.replace("1.5", "\uff11\uff0e\uff15").replace("0.25", "\x1b[32m0.25\x1b[0m"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("step", "Step"),
        CLEAN.replace("step", "epoch"),
        CLEAN.replace("1.5,", "1.5,NA"),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        CLEAN.replace("2000", "step,loss,précision\n2000"),
        "# " + CLEAN.replace("1000", "# resumed\n1000"),
        "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
    ],
)
def test_a_csv_file_as_people_save_it_gives_the_clean_board(content, caplog):
    assert (loaded(content), caplog.messages) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("log.txt", "\n".join(map(json.dumps, ROWS)).encode("utf-16")),
        ("log.json", json.dumps(ROWS, indent=2)),
        ("trainer_state.json", json.dumps({"global_step": 2000, "log_history": ROWS})),
    ],
)
def test_json_gives_the_same(name, content, caplog):
    assert (loaded(content, name), caplog.messages) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("epoch,step,a\n0,4,1\n1,9,\n", {"a": [(4, 1)], "epoch": [(4, 0), (9, 1)]}),
        ("Wall time,Step,Value\n1.7e9,3,0.5\n", {"log": [(3, 0.5)]}),
        ("step,split,a\n1,train,2\n1,val,3\n", {"train/a": [(1, 2)], "val/a": [(1, 3)]}),
        (
            "step,a,a,time\n1,2,inf,0.5\n",
            {"a": [(1, 2)], "a (2)": [(1, math.inf)], "time": [(1, 0.5)]},
        ),
        ("step,a\n9007199254740993,-1e-3\n", {"a": [(2**53 + 1, -0.001)]}),
        ('{"_step": 2, "val": {"ok": true}, "_timestamp": 1.7e9}', {"val/ok": [(2, 1)]}),
    ],
)
def test_the_columns_that_tools_write(content, expected):
    assert loaded(content, "log.log") == expected


@pytest.mark.parametrize(
    ("content", "expected", "note"),
    [
        ("loss\n3\n2\n", {"loss": [(0, 3), (1, 2)]}, "rows are counted"),
        ("epoch,a\n0.5,3\n", {"a": [(0, 3)], "epoch": [(0, 0.5)]}, "rows are counted"),
        ("step,a\n1,2\nTotal,2\n", {"a": [(1, 2)]}, "without a step, from line 3"),
        ("step,a\n1,#DIV/0!\n2,3\n", {"a": [(2, 3)]}, "'#DIV/0!' under 'a' in line 2"),
        ("step,a,who\n1,2,me\n", {"a": [(1, 2)]}, "columns of text, which are left out: 'who'"),
        ('{"step": 1, "a": 2}\n{"step": 2, "a"', {"a": [(1, 2)]}, "invalid JSON, from line 2"),
        ("step,name,value\n1,a,2\n1,,2\n", {"a": [(1, 2)]}, "1 row without a step or name"),
    ],
)
def test_what_is_left_out_is_said_also_from_the_cache(content, expected, note, caplog):
    for _ in range(2):
        caplog.clear()
        assert loaded(content, "log.log") == expected
        assert [note in each for each in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header above numbers"),
        ("1,2\n3,4\n", "no header above numbers"),
        ("step,loss\n", "no numbers to plot"),
        ("step,loss\n1,0,5\n", "3 cells in line 2"),
        ('step,loss\n1,"1,234"\n', "'1,234' in line 2, which may be a fraction or thousands"),
        ("step;a\n1.000;5\n2.000;4\n", "'1.000' in line 2, which may be a fraction or thousands"),
        ("step\ttokens\n1\t1.234\n", "'1.234' in line 2, which may be a fraction or thousands"),
        ("step,loss\n1.5,2\n", "the step '1.5' in line 2"),
        (b"PK\3\4\0\x81\x8d\x90\xff", "is not text"),
    ],
)
def test_what_cannot_be_read_is_named(content, cause):
    with pytest.raises(plotcast.RecordingError, match=f"^log.csv .*{cause}"):
        loaded(content)


@pytest.mark.parametrize("content", ["step,a\n1,1.234\n", "step;a\n1;1,234\n"])
def test_the_delimiter_settles_a_decimal_mark_that_no_number_does(content):
    assert loaded(content) == {"a": [(1, 1.234)]}


@pytest.mark.parametrize(
    ("sign", "encoding"),
    [
        *((sign, "utf-8") for sign in "Δ→λ€±损"),
        *((sign, encoding) for sign in "µ€" for encoding in ("cp1252", "utf-16", "utf-16-le")),
    ],
)
def test_names_do_not_depend_on_how_likely_they_look(sign, encoding):
    text = f"step,loss_{sign},a{sign}\n1,2,3\n2,3,4\n"
    assert sorted(loaded(text.encode(encoding))) == [f"a{sign}", f"loss_{sign}"]


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from(".,"))
def test_any_float_is_read_exactly_with_either_decimal_mark(values, mark):
    cells, notation = [repr(each).replace(".", mark) for each in values], DecimalNotation(mark)
    for cell in cells:
        notation.learn(cell)
    assert [notation.read(cell) for cell in cells] == values


def test_our_export_comes_back_as_it_was():
    names = ["=1+1", "损失 (%)", 'a,"b"\nc', "step", "-x"]
    for run_name, worker in (("a", 0), ("a", 1), ("b; c", 0)):
        with plotcast.Publisher(run_name, worker=worker, record="runs", resume=True) as pub:
            for step, value in enumerate([0.1 + worker, math.nan, -math.inf, 1.234]):
                pub.scalars(dict.fromkeys(names, value), step)
    invoke("export", "runs", "--out", "first.csv")
    invoke("export", "first.csv", "--out", "second.csv")
    text = Path("first.csv").read_text("utf-8")
    assert len(list(csv.reader(io.StringIO(text)))) == 1 + 3 * 4 * len(names)
    assert Path("second.csv").read_text("utf-8") == text
    assert plotcast.load("first.csv").names() == sorted(names)


def test_a_directory_gives_a_run_for_each_log_and_passes_over_data_sets(caplog):
    for path in ("logs/v0/metrics.csv", "logs/v1/metrics.csv", "logs/other.tsv"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(CLEAN, "utf-8")
    Path("logs/iris.csv").write_text("length,width\n1,2\n")
    assert sorted(plotcast.load("logs").runs()) == ["other", "v0", "v1"]
    assert plotcast.Recording("logs/v0").read("loss", 1000).value == 1.234
    check = ["check", "logs/v1", "--baseline", "logs/other.tsv", "--check"]
    invoke(*check, "min(loss) > 1")
    invoke(*check, "min(loss) > 2", status=1)

    with plotcast.Publisher("new", record="logs/new") as pub:
        pub.scalar("loss", 1)
    assert plotcast.load("logs").runs() == ["new"]
    assert "passed over logs/other.tsv, logs/v0/metrics.csv, logs/v1/metrics.csv:" in caplog.text
    assert "passed over logs/iris.csv: a table needs a column such as `step`" in caplog.text
    succeed([*BRIEF_VIEW, "logs", "--headless", "--out", "out"])
    assert sorted(summary_of("out")["runs"]) == ["new", "other", "v0", "v1"]


@pytest.mark.parametrize("content", [b"step,a\x81\n1,2\n", CLEAN.encode("utf-16")[:-1]])
def test_bytes_in_no_known_encoding_are_refused(content, caplog):
    with pytest.raises(plotcast.RecordingError, match="is not text; save it as UTF-8"):
        loaded(content)
    assert caplog.messages == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_file_is_empty_text(encoding, caplog):
    assert (decoded("".encode(encoding)), caplog.messages) == ("", [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.csv", "step,loss_Δ,note\n1,2,a\n2,3,Δ"),
        ("log.jsonl", '{"step": 1, "loss_Δ": 2}\n{"step": 2, "loss_Δ": 3}\n{"step": 3, "loss_Δ'),
    ],
)
def test_a_log_that_ends_inside_a_character_keeps_its_names(name, text):
    assert loaded(text.encode()[:-1], name) == {"loss_Δ": [(1, 2), (2, 3)]}
