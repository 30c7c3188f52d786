"""No part of a panel speaks only for its first run."""

import numpy as np
import pytest

from tests.viewer import unlike


@pytest.fixture
def both(pub, worker):
    unlike.log_first(pub)
    unlike.log_second(worker(0, "second"))


def test_one_legend_has_the_labels_of_all_clouds_in_colours_of_their_own(both, draw):
    picture = draw("points")
    assert {"cat", "dog", "owl", "30 points"} <= set(picture.texts)
    (cat, dog), (also_dog, owl) = (
        map(bytes, dots.palette) for dots in picture.scene.media.values()
    )
    assert dog == also_dog
    assert len({cat, dog, owl}) == 3


def test_a_class_and_a_layer_of_boxes_look_the_same_in_all_runs(both, draw):
    picture = draw("boxes")
    assert "solid: truth    dashed: found" in picture.texts
    boxes = [(colour, options["dashed"]) for _, _, colour, options in picture.lines]
    (cat, _), (dog, _), (also_cat, _), (owl, _) = boxes
    assert [is_dashed for _, is_dashed in boxes] == [False, True, False, True]
    assert cat == also_cat
    assert len({cat, dog, owl}) == 3


def test_images_share_a_colour_bar_only_if_it_holds_for_all(pub, worker, draw):
    other = worker(0, "second")
    for publisher in (pub, other):
        publisher.image("x", np.array([[0.0, 4000.0]]), cmap="magma")
    assert {"0", "2,000", "4,000"} <= set((picture := draw("x")).texts)
    assert picture.scene.captions == []
    other.image("x", np.array([[0.0, 7000.0]]), 0, cmap="viridis")
    assert draw("x").scene.captions == ["test: 0 to 4,000 · magma", "second: 0 to 7,000 · viridis"]


def test_workers_histograms_are_merged_only_where_their_rows_have_the_same_names(pub, worker, draw):
    pub.histograms("h", np.eye(2), rows=["query", "key"])
    worker(1).histograms("h", np.eye(2), rows=["up", "down"])
    assert {"query", "key", "up", "down"} <= set(draw("h").texts)


def test_a_label_that_one_run_repeats_keeps_both_bars(both, draw):
    picture = draw("bars")
    assert [picture.read(x, 1) for x in (2.5, 3.5)] == ["owl | 3", "owl | 5"]


def test_a_table_that_two_runs_share_says_so(pub, worker, draw):
    for publisher in (pub, worker(0, "second")):
        publisher.table("t", {"a": [1]})
    assert draw("t").scene.counts == ["same for 2 runs"]
