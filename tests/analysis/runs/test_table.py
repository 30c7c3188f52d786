import sys
from pathlib import Path

import pytest

import plotcast
from tests.actors import Actor, start_relay
from tests.support import python, succeed


def places(sweep, **options):
    return [sweep.index(each.id) for each in plotcast.runs(**options)]


def test_where(sweep):
    cases = {
        "config.lr < 1e-1 and max(val/acc) > 0.81": [2, 3, 5],
        "config.lr == 0.1 or config.lr == 0.01 and config.seed == 1": [0, 1, 3],
        "(config.lr == 0.1 OR config.lr == 0.01) and not tag('odd')": [0, 2],
        "not (config.lr >= 0.01 or tag(odd))": [4],
        "config.lr != 0.1 and summary(test/acc) >= 0.9": [2, 3],
        'config."model.kind" == "mlp" and config.model.decay < 0.001 and config.seed == 0': [
            0,
            2,
            4,
        ],
        "config.model.kind > 1": [],
        "name == 'other' and outcome == 'finished' and workers == 1": [6],
        "not finite(*)": [6],
        "last(loss) > 0 or not last(loss) > 0": [],
        "last(val/acc) < summary(test/acc) and last(*) < 0.53": [0],
        f"id == '{sweep[3][:5]}'": [3],
    }
    assert {where: places(sweep, where=where) for where in cases} == cases


def test_sort_puts_what_is_lacking_last_in_either_direction(sweep):
    assert places(sweep, sort="-max(val/acc)") == [3, 2, 5, 4, 1, 0, 6]
    assert places(sweep, sort="val/acc") == [0, 1, 4, 5, 2, 3, 6]
    assert places(sweep, sort="-seed, config.lr") == [5, 3, 1, 4, 2, 0, 6]
    assert places(sweep, sort="-last(loss), -name")[0] == 6


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (
            {"where": "config.seed == 0 and config.lrr < 1"},
            "where, column 22: .*did you mean config.lr\\?",
        ),
        ({"where": "config.kind == 'x'"}, "did you mean config.model.kind"),
        ({"where": "lr < 1"}, "column 1: 'lr' is no function; did you mean config.lr"),
        ({"where": "val/acc < 1"}, r"did you mean summary\(val/acc\)"),
        ({"where": "max(test/acc) < 1"}, r"did you mean summary\(test/acc\)"),
        ({"sort": "-max(val/ac)"}, "sort, column 2: no run logged val/ac; did you mean val/acc"),
        ({"sort": "max(*)"}, "a glob has no one value"),
    ],
)
def test_a_mistake_is_named_with_the_nearest_key(sweep, options, said):
    with pytest.raises(ValueError, match=said):
        plotcast.runs(**options)


def test_a_run_loads_alone_and_the_table_is_a_data_frame(sweep):
    table = plotcast.runs("plotcast-runs", sort="-max(val/acc)")
    best = table[0]
    assert (best.name, best.config["lr"], best.tags, best.workers) == (
        "mnist",
        0.01,
        ["odd"],
        ["0"],
    )
    assert (best.note, best.error, best.started <= best.ended) == ("", None, True)
    assert best.load().series("val/acc").values.max() == 0.92
    frame = table[:2].to_pandas()
    assert frame[["id", "config.model.kind", "test/acc"]].values.tolist() == [
        [sweep[n], "mlp", 0.9] for n in (3, 2)
    ]


def test_a_result_takes_no_other_columns_name_and_pandas_is_an_extra(monkeypatch):
    with plotcast.Publisher("job") as pub:
        pub.scalar("name", 3)
    assert plotcast.runs().to_pandas()[["name", "summary(name)"]].values.tolist() == [["job", 3]]
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="needs pandas"):
        plotcast.runs().to_pandas()


def test_live_recorded_and_imported_runs_are_one_table():
    assert plotcast.runs(where="config.any < 1") == []
    plotcast.Publisher("ended").close()
    Path("plotcast-runs/logs").mkdir()
    Path("plotcast-runs/logs/old.csv").write_text("step,x\n1,5\n")
    with (
        plotcast.Publisher("elsewhere", record="own") as elsewhere,
        plotcast.Publisher("unrecorded", record=False, config={"lr": 1}) as unrecorded,
    ):
        for pub in (elsewhere, unrecorded):
            pub.scalar("x", 7)
            pub.flush()
        table = plotcast.runs()
        assert [each.name for each in plotcast.runs("unrecorded", elsewhere.id[:6])] == [
            "elsewhere",
            "unrecorded",
        ]
    assert [(each.name, each.outcome, each.summary) for each in table] == [
        ("logs/old", "unknown", {"x": 5}),
        ("ended", "finished", {}),
        ("elsewhere", "running", {"x": 7}),
        ("unrecorded", "running", {"x": 7}),
    ]
    assert (table[-1].config, table[-1].load().status().state) == ({"lr": 1}, "live")


def test_what_cannot_be_read_is_said(sweep, caplog):
    Path("plotcast-runs/broken.plotcast").write_bytes(b"no recording")
    assert len(plotcast.runs()) == 7
    assert "broken.plotcast is not a plotcast recording" in caplog.text
    with pytest.raises(plotcast.RecordingError, match="absent does not exist, and no run has"):
        plotcast.runs("absent")


@pytest.mark.parametrize("way", ["connect=RELAY", "multicast=True"])
def test_all_of_a_run_reaches_a_late_viewer_through_a_relay(lab, way):
    relay = "tcp://10.77.0.1:7000"
    hub, trainer, desk = lab.host("hub"), lab.host("trainer"), lab.host("desk")
    options = f"config=dict(words=['word'] * 20_000), tags=['a'], record=False, {way}"
    job = Actor(trainer, f"Publisher('job', {options.replace('RELAY', repr(relay))})")
    run_id = job.ask("it.set_summary(dict(best=1)) or it.scalar('x', 2, 0) or it.id")
    start_relay(hub, "--listen", relay, "--multicast", run_id[:6])
    code = f"""
        deadline = time.monotonic() + 60
        while not any("x" in r.summary and r.config for r in plotcast.runs({relay!r})):
            assert time.monotonic() < deadline
        (r,) = plotcast.runs({relay!r})
        print(r.id, len(r.config["words"]), r.tags, r.summary, r.provenance["hosts"], r.outcome)
    """
    printed = succeed(desk.command(python(code))).stdout.strip()
    assert printed == f"{run_id} 20000 ['a'] {{'x': 2.0, 'best': 1}} ['trainer'] running"
