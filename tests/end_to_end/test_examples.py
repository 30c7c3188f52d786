import re
import sys
from pathlib import Path

import pytest

from plotcast.plots import KINDS
from tests.support import PLOTCAST, ROOT, succeed, summary_of


def plots_of(script):
    succeed([*PLOTCAST, "run", "--headless", "--out", "out", "--", sys.executable, script])
    plots = summary_of("out")["plots"]
    assert all(plot["error"] is None for plot in plots.values())
    return plots


@pytest.mark.slow
def test_digits():
    plots = plots_of(ROOT / "examples" / "digits.py")
    assert plots["val/acc"]["workers"][0]["last"] > 0.95
    assert len(plots) == 10


@pytest.mark.slow
def test_the_gallery_has_every_kind():
    plots = plots_of(ROOT / "examples" / "gallery.py")
    assert {plot["kind"] for plot in plots.values()} == set(KINDS) - {"style"}


def test_the_readme_example():
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    Path("train.py").write_text(example[1])
    assert plots_of("train.py")["train/loss"]["workers"][0]["count"] == 1000
