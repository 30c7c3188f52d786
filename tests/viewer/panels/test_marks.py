"""Findings, warnings and resumes are marked at their step."""

import msgspec
import pytest

import plotcast
from plotcast.plots.style import Style
from plotcast.viewer.drawing.theme import LIGHT
from plotcast.viewer.panels.chart import Chart
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey
from tests.recordings.samples import publishing

KEY = PanelKey("loss", "scalar")


@pytest.fixture
def panels():
    for first, last in ((0, 40), (20, 100)):
        with publishing("job", id="abc123", resume=bool(first)) as pub:
            for step in range(first, last):
                pub.scalars({"loss": 1 if step < 60 else 50, "tokens": 1000 * step}, step)
                if step == 80:
                    pub.alert("look")
    panels = Panels(plotcast.runs()[0].load()._catalog)
    panels.refresh()
    return panels


def marks(panels):
    found = Chart(panels.scene(KEY, LIGHT)).step_marks()
    return {mark.label: x for x, mark in found}


def test_a_mark_stands_at_its_step_whatever_is_on_x(panels):
    assert marks(panels) == {"resumed": 20, "divergence": 60, "alert": 80}
    panels.view = msgspec.structs.replace(panels.view, styles={"loss": Style(x="tokens")})
    panels.refresh()
    assert marks(panels) == {"resumed": 20_000, "divergence": 60_000, "alert": 80_000}
