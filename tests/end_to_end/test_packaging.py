"""The committed tree installs, and works away from the checkout."""

import os
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, succeed, summary_of

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(900)]


def wheel():
    succeed(["git", "clone", ROOT, "clone"])
    succeed([sys.executable, "-m", "build", "--outdir", "dist", "clone"], timeout=600)
    return next(Path("dist").glob("*.whl"))  # built from the sdist, so that is tested too


@pytest.mark.parametrize("source", [wheel, lambda: f"git+file://{ROOT}"], ids=["wheel", "git"])
def test_an_install_runs_the_demo(source):
    succeed([sys.executable, "-m", "venv", "env"])
    succeed(["env/bin/pip", "install", "--no-compile", source()], timeout=600)
    for name in ("viewer", "publisher", "transport"):
        Path(f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    succeed(["env/bin/plotcast", "demo", "--headless", "--out", "out"])
    assert [plot["error"] for plot in summary_of("out")["plots"].values()] == [None] * 12
    (static,) = Path("env/lib").glob("*/site-packages/plotcast/viewer/fronts/web/static")
    assert set(os.listdir(static)) == set(os.listdir(ROOT / "viewer/fronts/web/static"))
    installed = {path.name for path in Path("env/lib").glob("*/site-packages/*")}
    assert "plotcast" in installed
    assert not installed & {"viewer", "publisher", "transport", "tests"}
