"""What videos, sound, masks and points cost the job, the disk and the page."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter, sleep

import numpy as np
import PIL.Image
from matplotlib import cbook

import plotcast
import screens
from benchmarks.harness import Result, confirm, viewed_publisher

WARM_UP, ROUNDS = 8, 15
_DRAG = """async (panel) => {
  const { x, y, width, height } = panel.getBoundingClientRect();
  const times = [];
  for (let n = 0; n < 120; n++) {
    const at = { clientX: x + width / 2 + 3 * n, clientY: y + height / 2 + n, bubbles: true };
    if (drags) panel.dispatchEvent(new PointerEvent("pointermove", at));
    times.push(await new Promise(requestAnimationFrame));
  }
  return (times.at(-1) - times[0]) / (times.length - 1) / 1000;
}"""


def calls() -> Iterator[Result]:
    random = np.random.default_rng(0)
    video, sound = _moving_sprite(), random.random(480_000, np.float32)
    image, mask = video[0].repeat(2, 0).repeat(2, 1), random.integers(20, size=(512, 512))
    points, labels = random.random((100_000, 3), np.float32), random.integers(10, size=100_000)
    boxes = np.sort(random.random((100, 2, 2)) * 512, axis=1).reshape(-1, 4)
    with viewed_publisher() as pub:
        works: dict[str, tuple[Callable[[], None], list[np.ndarray]]] = {
            "`video` of 64 × 256² × 3": (lambda: pub.video("v", video), [video]),
            "`audio` of 30 s": (lambda: pub.audio("a", sound), [sound]),
            "`points`, 100,000": (lambda: pub.points("p", points), [points]),
            "the same with labels": (
                lambda: pub.points("q", points, labels=labels),
                [points, labels],
            ),
            "512² `image` with a mask and 100 boxes": (
                lambda: pub.image("i", image, masks=mask, boxes=boxes),
                [image, mask, boxes],
            ),
        }
        for work, (call, arrays) in works.items():
            targets, ours, copies = list(map(np.empty_like, arrays)), [], []
            for _ in range(WARM_UP + ROUNDS):
                copies.append(_timed(lambda a=arrays, t=targets: list(map(np.copyto, t, a))))
                ours.append(_timed(call))
                confirm(pub)
            yield Result(f"{work}: call against copy", ours[WARM_UP:], copies[WARM_UP:])


def size() -> Iterator[Result]:
    photo, noise = _photo(), np.random.default_rng(0).normal(0, 2, (64, 256, 256, 3))
    panning = np.stack([photo[n : n + 256, n : n + 256] for n in range(64)])
    filmed = (panning + noise).clip(0, 255).astype(np.uint8)
    for work, video in (("a sprite on a photo", _moving_sprite()), ("a noisy pan", filmed)):
        with tempfile.TemporaryDirectory() as directory:
            with plotcast.Publisher("bench", record=directory) as pub:
                pub.video("v", video)
            stored = sum(file.stat().st_size for file in Path(directory).rglob("*.plotcast"))
        yield Result(
            f"video of {work}: recorded against raw", [stored], [video.nbytes], unit="bytes"
        )


def turning() -> Iterator[Result]:
    command = [sys.executable, "-m", "plotcast", "view", "bench", "--web"]
    viewer = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    with viewer, plotcast.Publisher("bench") as pub, screens.chromium() as browser:
        try:
            points = np.random.default_rng(0).normal(size=(100_000, 3))
            pub.points("p", points, labels=points.argmax(axis=1))
            page = browser.new_page(viewport={"width": 1600, "height": 1000})
            page.goto(screens.printed_url(viewer.stderr))
            page.locator('.painted[data-title="p"]').press("Enter")
            panel = page.locator("#stage .painted")
            with page.expect_request_finished(lambda request: request.url.endswith("/dots")):
                panel.hover()
            page.mouse.down()
            scripts = [_DRAG.replace("drags", flag) for flag in ("true", "false")]
            ours, idle = zip(*([*map(panel.evaluate, scripts)] for _ in range(3)), strict=True)
            if not panel.locator(".cloud").is_visible():
                raise RuntimeError("the page did not turn the cloud")
        finally:
            viewer.terminate()
    yield Result("a frame of turning 100,000 points, against an idle one", [*ours], [*idle], 2)


def _timed(work: Callable[[], object]) -> float:
    sleep(0.05)
    started = perf_counter()
    work()
    return perf_counter() - started


def _photo() -> np.ndarray:
    return np.asarray(PIL.Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))


def _moving_sprite() -> np.ndarray:
    video = np.tile(_photo()[100:356, 100:356], (64, 1, 1, 1))
    for number, frame in enumerate(video):
        frame[100:132, 3 * number : 3 * number + 32] = 255
    return video
