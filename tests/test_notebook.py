"""`plotcast.show`, in a real kernel."""

import base64
import io
import re
import time

import nbclient
import nbformat
import numpy as np
import PIL.Image
import psutil
import pytest
from jupyter_client.manager import start_new_kernel

import plotcast
from plotcast.transport.local.discovery import Registry
from tests.support import poll_until, wait_until
from tests.viewer.fronts.web.test_server import status_of

SETUP = "import numpy as np, plotcast, sys; pub = plotcast.Publisher('book')"
RED, GREEN = (255, 0, 0), (0, 255, 0)


def paint(colour, name="picture"):
    return f"pub.image({name!r}, np.full((8, 8, 3), {colour}, np.uint8))"


def area_of(output, colour):
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(output["data"]["image/png"])))
    return int((np.asarray(picture) == colour).all(axis=2).sum())


@pytest.fixture(autouse=True)
def private_settings(monkeypatch, tmp_path):
    for variable in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))


def test_the_saved_notebook_has_the_final_picture(runtime):
    cells = [
        SETUP,
        "plotcast.show('book', only='pict')",
        f"{paint(RED, 'other')}\nfor _ in range(50): {paint(RED)}\n{paint(GREEN)}",
        "assert 'matplotlib' not in sys.modules",
    ]
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(each) for each in cells])
    nbclient.execute(book, timeout=100)
    (output,) = book.cells[1].outputs
    assert area_of(output, GREEN) > 100_000
    assert area_of(output, RED) == 0
    assert not book.cells[2].outputs
    wait_until(lambda: not Registry().viewers())


@pytest.mark.slow
def test_it_is_live_while_another_cell_runs_and_a_rerun_replaces_it():
    manager, client = start_new_kernel()

    def outputs(kind):
        while True:
            if (message := client.get_iopub_msg(timeout=60))["msg_type"] == kind:
                yield message["content"]

    try:
        for _ in range(2):
            client.execute(f"{SETUP}; shown = plotcast.show(web=True)")
            picture, link = next(outputs("display_data")), next(outputs("display_data"))
        assert len(psutil.Process(manager.provisioner.pid).children()) == 1
        assert (
            status_of(re.search(r"\((.*)\)", link["data"]["text/markdown"])[1], "/?token={}") == 200
        )
        client.execute(f"{paint(RED)}; input(); {paint(GREEN)}; input()", allow_stdin=True)
        for colour in (RED, GREEN):
            update = next(u for u in outputs("update_display_data") if area_of(u, colour) > 50_000)
            assert update["transient"] == picture["transient"]
            client.get_stdin_msg(timeout=60)  # the cell is still running
            client.input("")
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


@pytest.mark.slow
def test_an_idle_notebook_is_no_hang_and_an_error_is_no_failure_but_a_stuck_cell_hangs(
    sub, monkeypatch
):
    monkeypatch.setenv("PLOTCAST_HANG_AFTER", "1")
    manager, client = start_new_kernel()
    try:
        client.execute(f"{SETUP}; pub.scalar('x', 1); 1 / 0", reply=True, timeout=60)
        board = poll_until(sub, lambda board: board.names())
        idle_since = time.time()
        poll_until(sub, lambda _: board.findings() or board.status().last_heard > idle_since + 4)
        assert (board.findings(), board.status().outcome) == ([], "running")
        client.execute("import time\ntime.sleep(100)")
        (hang,) = poll_until(sub, lambda board: board.findings()).findings()
        assert (hang.kind, hang.line) == ("hang", 2)
        manager.interrupt_kernel()
        poll_until(sub, lambda board: not board.findings())
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    assert poll_until(sub, lambda board: board.status().ended).status().outcome == "finished"


def test_outside_a_notebook_it_says_what_to_use():
    with pytest.raises(plotcast.PlotcastError, match=r"needs a notebook.*plotcast view"):
        plotcast.show()
