"""Serves a sweep with one tool, and opens its page twice. It runs inside a namespace.

python first_screen_role.py plotcast|TensorBoard|trackio PYTHON DIRECTORY [PICTURE]

Prints the seconds from the command to the first screen, those for a second tab with an empty
cache, and the bytes that this tab moved.
"""

import contextlib
import io
import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import PIL.Image
from playwright.sync_api import Browser

import screens

PORT, TOKEN = 7000, "a-token-for-the-benchmark"
_PATIENCE_SECONDS, _QUIET_SECONDS = 120, 3
_PLOTS = (660, 130, 1440, 900)  # in every tool's page, this part has plots and no list of runs
_LINE_PIXELS = 3000


def main(tool: str, python: str, directory: str, picture: str | None = None) -> None:
    options = f"server_port={PORT}, open_browser=False, block_thread=True"
    show = f"import trackio; trackio.show('sweep', {options})"
    command, path = {
        "plotcast": (
            ["-m", "plotcast", "view", directory, "--web", f"--port={PORT}"],
            f"?token={TOKEN}",
        ),
        "TensorBoard": (
            ["-m", "tensorboard.main", f"--logdir={directory}", f"--port={PORT}"],
            "#timeseries",
        ),
        "trackio": (["-c", show], "?project=sweep"),
    }[tool]
    variables = {"PLOTCAST_WEB_TOKEN": TOKEN, "TRACKIO_DIR": directory, "HF_HUB_OFFLINE": "1"}
    rules = f"tcp sport {PORT} counter; tcp dport {PORT} counter;"
    table = f"table ip pages {{ chain out {{ type filter hook output priority 0; {rules} }}; }}"
    subprocess.run(["nft", f"flush ruleset; {table}"], check=True)
    with screens.chromium() as browser:
        started = time.monotonic()
        server = subprocess.Popen(
            [python, *command],
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            _wait_for_port(started)
            url = f"http://127.0.0.1:{PORT}/{path}"
            first = _visit(browser, url, None)[0] - started
            started = time.monotonic()
            drawn_at, moved = _visit(browser, url, picture)
        finally:
            os.killpg(server.pid, signal.SIGKILL)
    print(json.dumps([first, drawn_at - started, moved]))


def _wait_for_port(started: float) -> None:
    while time.monotonic() < started + _PATIENCE_SECONDS:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", PORT)):
            return
        time.sleep(0.02)
    raise TimeoutError("the server did not start")


def _visit(browser: Browser, url: str, picture: str | None) -> tuple[float, int]:
    """When the screen first had nearly all the coloured pixels that it came to have, and the
    bytes until then.
    """
    before, seen = _bytes_moved(), []
    with contextlib.closing(browser.new_page(viewport={"width": 1440, "height": 900})) as page:
        page.goto(url, wait_until="commit")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            shot = page.screenshot(type="jpeg", timeout=1000 * _PATIENCE_SECONDS)
            pixels = np.asarray(PIL.Image.open(io.BytesIO(shot)).crop(_PLOTS))
            coloured = int((np.ptp(pixels, axis=2) > 50).sum())
            seen.append((time.monotonic(), _bytes_moved() - before, coloured))
            most = max(count for _, _, count in seen)
            drawn_at, moved, _ = next(shot for shot in seen if shot[2] >= 0.95 * most)
            if most > _LINE_PIXELS and time.monotonic() > drawn_at + _QUIET_SECONDS:
                if picture:
                    page.screenshot(path=picture)
                return drawn_at, moved
            time.sleep(0.1)
    raise TimeoutError("the page drew no plots")


def _bytes_moved() -> int:
    """Between the page and its server. TensorBoard's processes also talk to each other."""
    counters = subprocess.check_output(["nft", "list", "ruleset"], text=True)
    return sum(int(part.split()[0]) for part in counters.split(" bytes ")[1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
