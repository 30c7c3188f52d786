"""A watched job's workers and output, in the fronts that are files."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pypdf
import pytest

from plotcast.analysis.output import output_of
from plotcast.sources.archive import Archive
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.panels import KINDS
from plotcast.viewer.state.output import ShownOutput, has_only_output
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import WORKERS_PANEL
from tests.cli.running import command
from tests.support import PLOTCAST, run, succeed, wait_until
from tests.viewer.pictures import Picture
from tests.viewer.watched import ranks

pytestmark = pytest.mark.slow
RECORDINGS = "plotcast-out/recordings"


def recorded_panels():
    panels = Panels(Archive([RECORDINGS]).catalog(for_drawing=True))
    panels.refresh()
    return panels


def test_a_job_that_logs_nothing_has_the_workers_panel():
    succeed([*PLOTCAST, "run", "--headless", "--", *ranks(2, "if rank: raise OSError('boom')")])
    panels = recorded_panels()
    assert (panels.keys, has_only_output(panels)) == ([WORKERS_PANEL], True)
    heading, *rows = KINDS[WORKERS_PANEL.kind].records(panels.scene(WORKERS_PANEL, panels.theme))
    assert heading == ("run", "worker", "state", "host", "pid")
    assert [row[1:3] for row in rows] == [("1", "failed at train.py:8"), ("0", "finished")]


def test_the_fronts_have_the_lines_that_logs_has_when_a_publisher_comes_and_goes(sub, start):
    job = """
        import plotcast
        for turn in "before", "during", "after":
            if (rank, turn) == (0, "during"):
                pub = plotcast.Publisher("job")
            if (rank, turn) == (0, "after"):
                pub.close()
            for n in range(300):
                print(turn, n, flush=True)
                time.sleep(0.002)
        wait_for("end")
    """
    process = start([*PLOTCAST, "run", "--headless", "--", *ranks(2, job)])
    panels = Panels(sub._catalog)
    shown = ShownOutput(panels)

    def count_text():
        sub.poll()
        panels.refresh()
        shown.refresh()
        return shown.count_text

    try:
        wait_until(lambda: count_text() == "1,800 lines")
    finally:
        Path("end").touch()
        process.communicate(timeout=60)
    lines = [line for _, line in shown.excerpt(None, 2000, 0).lines]
    assert lines == output_of(panels.catalog, shown.run)


def test_each_row_keeps_its_own_line_in_a_narrow_picture():
    job = """
        if rank == 0:
            import plotcast
            plotcast.Publisher("job").scalar("loss", 1)
            open("logged", "w")
            raise OSError("first")
        wait_for("logged")
        raise OSError("second")
    """
    succeed([*PLOTCAST, "run", "--headless", "--", *ranks(2, job)])
    picture = Picture(400, 1)
    draw_card(recorded_panels(), picture, WORKERS_PANEL)
    assert {"failed at train.py:13", "failed at train.py:15"} <= set(picture.texts)


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response(200)
        self.end_headers()


def test_output_stays_out_of_files_exports_and_posts():
    job = """
        import plotcast
        print("confidential".upper())
        for n in range(2000):
            print("line", n)
        plotcast.Publisher("job").scalar("loss", 1)
        raise OSError("boom")
    """
    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        hook.posts = []
        threading.Thread(target=hook.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{hook.server_port}/"
            run([*PLOTCAST, "run", "--headless", "--notify", url, "--", *ranks(1, job)])
        finally:
            hook.shutdown()
    assert "CONFIDENTIAL" in command("logs").stdout
    for suffix in ("csv", "json", "npz", "svg", "html", "pdf"):
        command("export", RECORDINGS, "--out", f"all.{suffix}")
    texts = {
        "posts": "".join(hook.posts),
        "summary": Path("plotcast-out/summary.json").read_text(),
        "pdf": "".join(page.extract_text() for page in pypdf.PdfReader("all.pdf").pages),
        **{kind: Path(f"all.{kind}").read_text() for kind in ("csv", "json", "svg", "html")},
    }
    with np.load("all.npz") as arrays:
        texts["npz"] = str(dict(arrays))
    assert [name for name, text in texts.items() if "CONFIDENTIAL" in text] == []
    assert "boom" in texts.pop("posts")
    assert all("loss" in text for text in texts.values())
    assert [plot["name"] for plot in json.loads(texts["summary"])["plots"]] == ["loss"]
