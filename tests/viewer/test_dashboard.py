"""Findings and system metrics in the picture that the window, the notebook and files share."""

import contextlib

import numpy as np

from plotcast.viewer.dashboard.grid import HEADER_HEIGHT, Dashboard
from plotcast.viewer.dashboard.header import banner_lines
from plotcast.viewer.drawing.painter import to_bytes
from plotcast.viewer.state import shortcuts
from tests.support import poll_until, wait_until


def test_findings_head_the_picture_and_cover_no_panel(pub, worker, panels, controls):
    pub.scalar("x", 1, 5)
    dashboard = Dashboard(panels(), "")
    before = dashboard.render_overview(9, 1, "").copy()
    for number in range(6):
        pub.alert(f"note {number}")
    other = worker(0, "other")
    other.scalar("x", 1, 5)
    with contextlib.suppress(ValueError), other:
        raise ValueError("$boom$")
    wait_until(lambda: len(panels().findings()) == 7)
    texts = [line.text for line in banner_lines(panels())]
    assert (texts[0], texts[1][-23:]) == ("other: failed at step 5", "with ValueError: $boom$")
    assert texts[-1] == "and 3 more; see plotcast why"
    after, height = dashboard.render_overview(9, 1, ""), dashboard.banner_height
    assert len(after) == len(before) + height
    screen = Dashboard(panels(), "")
    screen.render(panels().keys, after.shape[1::-1], (2, 1), 1)
    assert min(cell.top for cell, _ in screen.scenes.values()) == HEADER_HEIGHT + height
    banner = after[HEADER_HEIGHT : HEADER_HEIGHT + height].astype(int)
    assert (np.abs(banner - to_bytes(panels().theme.alert)).max(axis=2) < 40).sum() > 50
    controls.runs.set_shown([other.id], False)
    assert len(panels().findings()) == 6


def test_system_panels_are_folded_until_asked_for(pub, sub, panels, controls, draw):
    pub.scalar("system/memory (bytes)", 1)
    poll_until(sub, lambda board: board.system())
    assert [key.title for key in panels().keys] == ["system/memory (bytes)", "workers"]
    shortcuts.press(controls, "y", None, None)
    assert "system/memory (bytes) (2)" in [key.title for key in panels().keys]
    picture = draw("system/cpu (% of a core)")
    assert (picture.error, picture.scene.style.x) == (None, "time")
    version = panels().version(picture.key)
    wait_until(lambda: panels().version(picture.key) != version)
