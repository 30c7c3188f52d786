"""Draws docs/gallery/ from examples/gallery.py, two pages, and the tutorial's dashboard.

With an example's path, it draws only that example's panels, as for examples/pretrained.py.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import PIL.Image

import screens
from doc_examples import blocks_of, patched
from plotcast.store.identity import Selection
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import ViewerEntry
from plotcast.transport.network import Network
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing.raster import Raster
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.subscriber import FrontSubscriber

DOCS = Path("docs")
SIZE, SCALE = (400, 270), 1.5


def gallery(example: str = "examples/gallery.py", *, has_workers: bool = True) -> None:
    (DOCS / "gallery").mkdir(exist_ok=True)
    unrecorded = os.environ | {"PLOTCAST_AUTO_RECORD": "0"}
    with FrontSubscriber(
        ViewerEntry(id=new_id(), selection=Selection()), None, Network(), False
    ) as sub:
        subprocess.run([sys.executable, example], check=True, env=unrecorded)
        sub.poll()
        panels = Panels(sub.catalog)
        panels.refresh()
        for key in (key for key in panels.keys if has_workers or key.name):
            painter = Raster(round(SIZE[0] * SCALE), round(SIZE[1] * SCALE), SCALE)
            if error := draw_card(panels, painter, key).error:
                sys.exit(f"{key.title}: {error}")
            PIL.Image.fromarray(painter.pixels).convert("RGB").save(
                DOCS / "gallery" / f"{key.title}.png", optimize=True
            )


def page() -> None:
    command = [sys.executable, "-m", "plotcast", "demo", "--web"]
    with screens.chromium() as browser:
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as demo:
            assert demo.stderr is not None
            size = {"width": 1480, "height": 940}
            tab = browser.new_page(viewport=size, device_scale_factor=SCALE)
            tab.goto(screens.printed_url(demo.stderr))
            tab.locator('[aria-label^="train/loss"][aria-label*="step 1,3"]').wait_for(
                timeout=120_000
            )
            tab.screenshot(path=DOCS / "dashboard.png")
            demo.communicate()


def sweep(directory: Path) -> None:
    job = [sys.executable, Path("examples/sweep.py").absolute()]
    subprocess.run(job, cwd=directory, check=True)
    command = [sys.executable, "-m", "plotcast", "view", "--web"]
    view = '{"runs":{"group_by":["config.lr"],"sort":"-val/acc"},"style":{"outliers":"ignore"}}'
    with screens.chromium() as browser:
        with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as viewer:
            assert viewer.stderr is not None
            size = {"width": 1480, "height": 860}
            tab = browser.new_page(viewport=size, device_scale_factor=SCALE)
            tab.goto(f"{screens.printed_url(viewer.stderr)}#{view}")
            tab.locator('.painted[data-title="val/acc"]').hover(position={"x": 120, "y": 200})
            tab.locator(".reading .entry").nth(4).wait_for()
            tab.screenshot(path=DOCS / "sweep.png")
            viewer.terminate()


def tutorial(directory: Path) -> None:
    blocks = blocks_of(DOCS / "tutorial.md")
    script = next(block.text for block in blocks if block.file == "train.py")
    diff = next(block.text for block in blocks if block.language == "diff")
    (directory / "train.py").write_text(patched(script, diff))
    run = [sys.executable, "-m", "plotcast", "run", "--headless", "--", sys.executable, "train.py"]
    subprocess.run(run, cwd=directory, check=True)
    shutil.copy(directory / "plotcast-out" / "dashboard.png", DOCS / "tutorial.png")


def analysis(directory: Path) -> None:
    script, commands, *_ = blocks_of(DOCS / "analysis.md")
    (folder := directory / "analysis").mkdir()
    subprocess.run([sys.executable, "-c", script.text], cwd=folder, check=True)
    (folder / "matplotlibrc").write_text("figure.figsize: 6, 3.8\nsavefig.dpi: 130\n")
    words = [*shlex.split(commands.commands[-1])[:-1], (DOCS / "analysis.png").absolute()]
    subprocess.run([sys.executable, "-m", *words], cwd=folder, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.environ["PLOTCAST_DIR"] = directory
        if sys.argv[1:]:
            gallery(sys.argv[1], has_workers=False)
            sys.exit()
        gallery()
        page()
        sweep(Path(directory))
        tutorial(Path(directory))
        analysis(Path(directory))
