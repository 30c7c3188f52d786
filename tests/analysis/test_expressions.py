import contextlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast
from plotcast.analysis.checks.rules import read_checks
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.analysis.expressions.syntax import Comparison, Constant, Predicate
from plotcast.analysis.runs.measures import Measure
from plotcast.analysis.runs.run import COLUMN_FIELDS
from tests.cli.running import result_of
from tests.recordings.samples import log

FILE = """# accuracy, café
last(val/acc) >= 0.9

  finite(*)  # all
max("a#é (%)")<1e3
workers == 4
"""


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("last(val/acc) >= 0.9", ("last", "val/acc", False, ">=", 0.9)),
        (" MEAN ( train loss )<-1e-3 ", ("mean", "train loss", False, "<", -0.001)),
        ("count(*/loss)=1_000", ("count", "*/loss", True, "==", 1000)),
        ('min("损失 (%) *")\xa0≥ −.5', ("min", "损失 (%) *", False, ">=", -0.5)),
        (r"falls('it\'s a\b')", ("falls", r"it's a\b", False, "", 0)),
        ("Finite(“x”)", ("finite", "x", False, "", 0)),
        ("workers != 4 # ranks", ("workers", "", False, "!=", 4)),
    ],
)
def test_what_people_write(text, parts):
    check = parse_condition(text)
    function, name, is_glob, operator, bound = parts
    left = Measure(function, name, is_glob) if name else COLUMN_FIELDS[function]
    assert check.condition == (
        Comparison(left, operator, Constant(bound)) if operator else Predicate(left)
    )
    assert parse_condition(check.text) == check


@pytest.mark.parametrize(
    ("text", "column", "problem"),
    [
        ("", 1, "a function is missing"),
        ("lats(x) > 1", 1, "did you mean last"),
        ("__import__('os').system('x')", 1, "is no function"),
        ("last x", 6, "a name in brackets"),
        ("last() > 1", 6, "the name is missing"),
        ("last(a (b)) > 1", 8, "needs quotes"),
        ('last("x) > 1', 6, "never closed"),
        ("last(x)", 8, "a comparison is missing"),
        ("last(x) => 1", 9, "a comparison is missing"),
        ("last(x) > nan", 11, "a finite number"),
        ("last(x) > 1e999", 11, "a finite number"),
        ("last(x) > 0,9", 12, "numbers like 0.9"),
        ("last(x) > 90%", 13, "numbers like 0.9"),
        ("last(x) > 1 last(y) > 1", 13, "join conditions with and"),
        ("last(x) > 1 and", 16, "a function is missing"),
        ("(last(x) > 1 or finite(y)", 26, r"a \) is missing"),
        ("config > 1", 8, "a key is missing"),
        ("config.opt == adam", 15, 'text needs quotes, as in config.opt == "adam"'),
        ("name == 7", 9, "text needs quotes"),
        ("outcome == 'done'", 12, "an outcome is one of running"),
        ("last(x) > baseline", 11, "given --baseline"),
        ("last(x) > last(*)", 11, "only stand on the left"),
        ("(" * 500, 52, "nested more than"),
        ("finite(x) > 1", 11, "takes no comparison"),
    ],
)
def test_a_mistake_has_its_column(text, column, problem):
    with pytest.raises(ValueError, match=f"^column {column}: .*{problem}"):
        parse_condition(text)


@given(
    st.text()
    | st.from_regex(
        r"(last|finite|workers)[(\"' \\x*)]{0,8}[<>=!]{0,2}[-0-9e._#]{0,6}", fullmatch=True
    )
)
def test_any_text_is_a_check_or_a_mistake(text):
    with contextlib.suppress(ValueError):
        check = parse_condition(text)
        assert parse_condition(check.text) == check


@given(st.text(min_size=1))
def test_any_name_can_be_quoted(name):
    quoted = name.replace("\\", "\\\\").replace('"', '\\"')
    assert parse_condition(f'finite("{quoted}")').values[0].name == name


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(encoding, newline):
    Path("checks").write_text(FILE, encoding, newline=newline)
    assert [str(check.values[0]) for check in read_checks(Path("checks"))] == [
        "last(val/acc)",
        "finite(*)",
        "max(a#é (%))",
        "workers",
    ]
    Path("checks").write_text(FILE + "\n  last(x) > high", encoding, newline=newline)
    with pytest.raises(
        ValueError, match=r"^checks, line 8, column 13: .*\n +last\(x\) > high\n {14}\^"
    ):
        read_checks(Path("checks"))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"# none\n", "has no checks"),
        (b"PK\0\3", "plain text"),
        (b"finite(\x81)", "not in UTF-8, UTF-16 or Windows-1252; save it as plain text"),
    ],
)
def test_a_file_without_readable_checks_is_a_mistake(content, said):
    Path("checks").write_bytes(content)
    with pytest.raises(ValueError, match=said):
        read_checks(Path("checks"))


def test_two_texts_that_read_as_numbers_are_compared_as_numbers():
    rates = {"lr": "1e-3", "least": "5e-5", "same": "0.001"}
    log("007", config=rates | {"version": "1.10", "a": "12e345", "b": "13e345", "opt": "adam"})
    for text in (
        "config.lr > config.least",
        "config.lr > '5e-5'",
        "config.lr == config.same",
        "config.version != '1.1'",
        "config.a != config.b",
        "config.opt < 'sgd'",
        "name != '7'",
    ):
        assert (len(plotcast.runs(where=text)), len(plotcast.runs(where=f"not {text}"))) == (1, 0)
        assert result_of("check", "--check", text).exit_code == 0, text
