import contextlib

import pytest

import plotcast
from plotcast.publisher.lifecycle import flush_all
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import WORKERS_PANEL
from tests.viewer.pictures import Picture


@pytest.fixture
def worker(sub):
    """Call it for one more publisher."""

    def make(rank, run="test"):
        flush_all(30)  # Runs are shown in the order of their arrival.
        return stack.enter_context(plotcast.Publisher(run, worker=rank))

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def controls(sub):
    panels = Panels(sub._catalog)
    yield Controls(panels)
    panels.custom_plots.helper.stop()


@pytest.fixture
def panels(sub, controls):
    """Call it for the panels with all that has been logged."""

    def current():
        flush_all(30)
        sub.poll()
        controls.panels.refresh()
        return controls.panels

    return current


@pytest.fixture
def draw(pub, panels):
    def draw_panel(title, width=400, scale=1):
        picture = Picture(width, scale)
        keys = [WORKERS_PANEL, *panels().arrangement.members]
        picture.key = next(key for key in keys if key.title == title)
        picture.scene = draw_card(panels(), picture, picture.key)
        picture.error = picture.scene.error
        return picture

    return draw_panel
