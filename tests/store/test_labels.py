import plotcast
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import View
from tests.recordings.samples import publishing
from tests.support import poll_until


def log(**config):
    with publishing("mnist", config=config) as pub:
        pub.scalar("x", 1)
    return pub.id


def test_runs_of_one_name_are_labelled_by_what_differs_and_numbered_names_resolve():
    ids = [log(lr=lr, depth=4) for lr in (0.1, 0.01, 0.01)]
    board = plotcast.load("plotcast-runs")
    assert board.runs() == ["mnist lr=0.1", "mnist lr=0.01", "mnist lr=0.01 (2)"]
    for run in ("mnist (2)", "mnist lr=0.01", ids[1], ids[1][:4]):
        assert board.status(run=run).run_id == ids[1]
        assert [e.run for e in plotcast.Recording("plotcast-runs").seek("x", run=run)] == [
            "mnist lr=0.01"
        ]


def test_of_many_differences_the_short_and_telling_ones_are_taken():
    for n in range(4):
        log(out=f"/runs/{n}", opt={"lr": n // 2}, warmup=n // 2, seed=n % 2, note=n // 2)
    assert plotcast.load("plotcast-runs").runs()[3] == "mnist opt.lr=1 seed=1"


def test_label_and_colour_stay_as_others_come_and_go():
    seen = {}
    with plotcast.Subscriber(limits=plotcast.Limits(plots=3)) as sub:
        panels = Panels(sub._catalog)
        log(lr=9, seed=0)
        for number in range(6):
            newest = log(lr=number % 2, seed=number // 2)
            poll_until(sub, lambda board, run=newest: board.status(run=run).state == "finished")
            panels.refresh()
            for (run, _), tag in panels.labels.workers.items():
                assert seen.setdefault(run, tag) == tag
            assert len({tag.hue for tag in panels.labels.workers.values()}) == min(3, number + 2)
    assert [tag.label for tag in seen.values()][:4] == [
        *("mnist lr=9", "mnist lr=0", "mnist lr=1", "mnist lr=0 seed=1")
    ]


def test_a_choice_follows_the_id_through_a_restart_of_the_viewer(sub):
    finished = log()
    with plotcast.Publisher("mnist") as live:
        live.scalar("x", 2)
        assert live.flush(30)
        sub.poll()
        controls = Controls(Panels(sub._catalog, View(hidden_runs=(finished,))))
        controls.change()
        assert controls.panels.view.hidden_runs == (finished,)
        with plotcast.Subscriber() as restarted:
            assert poll_until(restarted, lambda board: board.latest("x")).runs() == ["mnist"]
            panels = Panels(restarted._catalog, controls.panels.view)
            panels.refresh()
            assert [trace.run_id for _, trace in panels.traces(panels.keys[0])] == [live.id]
