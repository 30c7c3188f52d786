"""Every field of a run reaches the command, Python and the viewer from the one table."""

import csv
import io
import json
import pickle
import re

import pytest

import plotcast
from plotcast.analysis.runs.run import COLUMN_FIELDS, FIELDS
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.panels import Panels
from tests.cli.running import command


@pytest.fixture
def run():
    with plotcast.Publisher("job", tags=["a", "b"], config={"sizes": [1]}) as pub:
        pub.scalar("x", 1)
        pub.alert("look")
    command("edit", "job", "--note", "kept")
    return plotcast.runs()[0]


def test_json_has_each_attribute_that_python_has(run):
    (found,) = json.loads(command("runs", "--json").stdout)
    attributes = {field.name: getattr(run, field.name) for field in FIELDS if field.is_in_json}
    attributes["findings"] = [finding.to_json() for finding in run.findings]
    assert found == json.loads(json.dumps(attributes))
    assert list(found["findings"][0]) == [
        *(
            "kind",
            "run",
            "run_id",
            "worker",
            "workers",
            "step",
            "file",
            "line",
            "source",
            "text",
            "stack",
        )
    ]
    assert {*pickle.loads(pickle.dumps(run.findings))} == {*run.findings}
    assert not hasattr(run, "absent")


def test_a_column_has_one_value_in_csv_in_expressions_and_in_a_viewer(run):
    controls = Controls(Panels(run.load()._catalog))
    controls.runs.set_columns(list(COLUMN_FIELDS))
    (listed,) = controls.panels.table.rows
    printed = command("runs", "--csv", "--columns", ",".join(COLUMN_FIELDS)).stdout
    (row,) = csv.DictReader(io.StringIO(printed))
    for name, field in COLUMN_FIELDS.items():
        value = listed.value(field)
        if field.type == "time" or name == "duration":  # a viewer works times out from ages
            assert value == pytest.approx(float(row[name]), abs=1)
            value = float(row[name])
        assert row[name] == str(value)
        assert len(plotcast.runs(where=f"{name} == {value!r}", sort=name)) == 1


def test_a_time_in_the_printed_table_says_that_it_is_past(run):
    printed = command("runs", "--columns", "started,ended").stdout.splitlines()
    assert printed[0].split() == ["id", "age", "ended"]
    assert re.fullmatch(r"\w+ +\d+ s +\d+ s ago *", printed[1])


def test_the_csv_of_all_columns_keeps_their_order(run):
    headings = command("runs", "--csv").stdout.splitlines()[0]
    assert headings == "id,name,outcome,started,ended,tags,note,config.sizes,x"


def test_changing_an_attribute_changes_no_other_run():
    for _ in range(2):
        plotcast.Publisher(config={"sizes": [1]}).close()
    first, second = plotcast.runs()
    first.config["sizes"].append(2)
    assert (first.config, second.config) == ({"sizes": [1, 2]}, {"sizes": [1]})
