import pytest

import plotcast
from plotcast.viewer.state.arrangement import matches


def sections(panels):
    return [(title, [key.title for key in keys]) for title, keys in panels.arrangement.sections()]


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ("", True),
        ("LOSS", True),
        ("acc, loss", True),
        ("train/*", True),
        ("*/acc", False),
        ("[", False),
    ],
)
def test_the_filter(wanted, found):
    assert matches("Train/loss", wanted) == found


def test_panels_are_grouped_by_prefix_and_loss_stays_on_the_first_screen(pub, panels):
    pub.scalars({"lr": 1, "val": {"acc": 1, "loss": 1}, "train": {"loss": 1}})
    assert sections(panels()) == [
        ("train", ["train/loss"]),
        ("val", ["val/loss", "val/acc"]),
        ("", ["lr"]),
        ("workers", ["workers"]),
    ]
    pub.scalars({f"train/norm {n}": 1 for n in range(50)})
    assert sections(panels())[0] == ("loss", ["train/loss", "val/loss"])


def test_a_kind_that_a_resumed_worker_replaced_has_no_panel(pub, panels):
    pub.scalar("x", 1)
    panels()
    pub.close()
    with plotcast.Publisher("test", resume=True) as again:
        again.text("x", "words")
    assert [key.kind for key in panels().keys] == ["text", "workers"]


def test_sorting_runs_redraws_panels_only_if_it_changes_which_are_shown(panels, controls, sweep):
    key = next(key for key in panels().keys if key.name == "val/acc")
    before = panels().version(key)
    controls.runs.sort_by("val/acc")
    assert panels().version(key) == before
    controls.runs.show_top(1)
    top = panels().version(key)
    controls.runs.sort_by("val/acc")
    assert before[1] != top[1] != panels().version(key)[1]
