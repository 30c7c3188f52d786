"""The page's server, without a browser."""

import asyncio
import http.client
import itertools
import json
import os
import pty
import re
import signal
import socket
import struct
import zlib
from urllib.parse import urlsplit

import numpy as np
import psutil
import pypdf
import pytest
from tornado.httpclient import HTTPRequest
from tornado.websocket import websocket_connect

import plotcast
import screens
from tests.support import PLOTCAST, python, run, succeed, summary_of, wait_until

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGVzdCB0ZXN0IHRlc3QgdA==",
}
# Each route, and its status with the right token.
ROUTES = {
    "/?token={}": 200,
    "/static/{}/main.js": 200,
    "/static/{}/..%2Fserver.py": 404,
    "/save?token={}&tab=none&as=pdf": 404,
    "/socket?token={}": 101,
    "/other?token={}": 302,
}


def status_of(url, route, token=None, **headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection("127.0.0.1", address.port, timeout=30)
    path = route.format(address.query.partition("=")[2] if token is None else token)
    try:
        connection.request("GET", path, headers=headers | (UPGRADE if "socket" in route else {}))
        with connection.getresponse() as response:
            return response.status
    finally:
        connection.close()


def test_every_route_checks_the_token_the_host_and_the_origin(serve):
    viewer = serve("--allow-host", "hub.example")
    url = viewer.url
    for route, status in ROUTES.items():
        assert status_of(url, route) == status, route
        assert status_of(url, route, Host="localhost:9", Origin="http://localhost:9") == status
        assert status_of(url, route, Host="hub.example:8") == status
        assert status_of(url, route, Origin="https://hub.example") == status
        for token in ("", "wrong", "%C3%A9"):
            assert status_of(url, route, token) == 403, route
        for host in ("other.example", "localhost.other.example", "hub.example.org"):
            assert status_of(url, route, Host=host) == 403
        for origin in ("http://other.example", "http://127.0.0.1:9", "null"):
            assert status_of(url, route, Origin=origin) == 403
    listening = [c for c in psutil.Process(viewer.pid).net_connections() if c.status == "LISTEN"]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    assert serve().url.partition("?")[2] != url.partition("?")[2]


async def open_tab(url):
    tab = await websocket_connect(url.replace("http", "ws").replace("/?", "/socket?"))
    viewport = {"type": "viewport", "panels": [[["noise", "image"], 600, 400]], "scale": 1}
    for message in ({"type": "open", "view": "", "prefers_dark": False}, viewport):
        await tab.write_message(json.dumps(message))
    tab.count = 0
    return tab


async def next_tile(tab):
    """Its summary. All that came up to it is confirmed."""
    while True:
        message = await asyncio.wait_for(tab.read_message(), 30)
        tab.count += 1
        await tab.write_message(json.dumps({"type": "seen", "count": tab.count}))
        if isinstance(message, bytes):
            message = zlib.decompress(message[1:], -zlib.MAX_WBITS)
            return json.loads(message[4 : 4 + struct.unpack_from("<I", message)[0]])["summary"]


def quit_page(url):
    async def scenario():
        tab = await open_tab(url)
        await tab.write_message('{"type": "quit"}')
        while await tab.read_message() is not None:
            pass
        tab.close()

    asyncio.run(scenario())


@pytest.mark.slow
def test_a_tab_that_does_not_read_slows_nobody_and_then_gets_the_newest(pub, viewer):
    async def scenario():
        slow, quick = await open_tab(viewer.url), await open_tab(viewer.url)
        for step in range(10):
            pub.image("noise", np.random.default_rng(step).random((300, 300, 3)))
            while f"step {step}" not in await next_tile(quick):
                pass
        assert "step 9" in [await next_tile(slow) for _ in range(2)][1]
        for tab in (slow, quick):
            tab.close()
            while await tab.read_message() is not None:
                pass

    asyncio.run(scenario())


@pytest.mark.slow
def test_nonsense_from_a_tab_harms_nothing(pub, viewer):
    panel = ["noise", "image"]
    flat = [[0, 0, 0, 0], [0, 0, True], [0, 0, True], False, False, 0]
    nonsense = [
        "{",
        "[" * 100_000,
        {"type": "unheard of"},
        {"type": "switch", "option": "filter", "on": True},
        {"type": "seen", "count": 10**30},
        {"type": "viewport", "panels": [[panel, 10**6, 1]], "scale": 1},
        {
            "type": "drag",
            "panel": panel,
            "axes": flat,
            "start": [0, 0],
            "end": [50, 50],
            "pans": True,
        },
        {"type": "restyle", "panel": panel, "options": {"__class__": 1}},
        {"type": "turn", "panel": panel, "place": -(10**30)},
        {"type": "key", "key": "9" * 999},
        {"type": "enlarge", "panel": ["absent", "scalar"]},
        {"type": "key", "key": " "},
    ]

    async def scenario():
        tab = await open_tab(viewer.url)
        pub.image("noise", [[0]])
        await next_tile(tab)
        for message in nonsense:
            await tab.write_message(message if isinstance(message, str) else json.dumps(message))
        pub.image("noise", [[0]], step=5)
        while "step 5" not in await next_tile(tab):
            pass
        tab.close()
        while await tab.read_message() is not None:
            pass

    asyncio.run(scenario())
    quit_page(viewer.url)
    assert viewer.wait(30) == 0


@pytest.mark.slow
def test_an_edit_needs_the_pages_own_origin(pub, viewer):
    pub.scalar("x", 1)
    assert pub.flush(30)
    address = viewer.url.replace("http", "ws").replace("/?", "/socket?")

    async def hear(tab, wanted):
        for count in itertools.count(tab.count + 1):
            message, tab.count = await asyncio.wait_for(tab.read_message(), 30), count
            await tab.write_message(json.dumps({"type": "seen", "count": count}))
            if wanted in str(message):
                return

    async def scenario(has_origin):
        headers = {"Origin": viewer.url.partition("/?")[0]} if has_origin else {}
        tab = await websocket_connect(HTTPRequest(address, headers=headers))
        tab.count = 0
        await tab.write_message(json.dumps({"type": "open", "view": "", "prefers_dark": False}))
        await hear(tab, pub.id)
        request = {"do": "edit", "run": pub.id, "name": "renamed"}
        await tab.write_message(json.dumps({"type": "runs", "request": request}))
        await hear(tab, "renamed" if has_origin else "only the page itself can edit")
        tab.close()
        while await tab.read_message() is not None:
            pass

    for has_origin, name in ((False, "test"), (True, "renamed")):
        asyncio.run(scenario(has_origin))
        assert [each.name for each in plotcast.runs()] == [name]


@pytest.mark.slow
def test_wrong_options_are_named_before_the_job_starts(monkeypatch):
    def refusal(*options):
        result = run([*PLOTCAST, "run", "--web", *options, "--", "touch", "started"])
        assert result.returncode
        assert not os.path.exists("started")
        return result.stderr

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another --port" in refusal("--port", str(taken.getsockname()[1]))
    assert "NAME or NAME:PORT" in refusal("--allow-host", "https://hub.example")
    assert "choose one of" in refusal("--window")
    monkeypatch.setenv("PLOTCAST_WEB_TOKEN", "short")
    assert "16 or more" in refusal()


@pytest.mark.slow
def test_without_a_display_there_is_a_page_and_files_too(monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    said = succeed([*PLOTCAST, "run", "--", *python("plotcast.Publisher().scalar('x', 1)")]).stderr
    assert re.search(r"no window: .* page instead.*\n.*http://127.0.0.1", said)
    assert list(summary_of("plotcast-out")["plots"]) == ["x"]


@pytest.mark.slow
def test_from_a_terminal_the_page_stays_after_the_job(start):
    job = python("plotcast.Publisher().scalar('x', 1); sys.exit(9)")
    ours, theirs = pty.openpty()
    process = start([*PLOTCAST, "run", "--web", "--", *job], stderr=theirs)
    with open(ours) as terminal:
        url = screens.printed_url(terminal)
        assert any("the job has ended" in line for line in terminal)
        assert status_of(url, "/?token={}") == 200
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 9
    os.close(theirs)


def test_a_job_can_serve_the_page_itself(start):
    job = start(python("p = plotcast.Publisher(viewer='web'); p.scalar('x', 1); input()"))
    assert status_of(screens.printed_url(job.stderr), "/?token={}") == 200
    job.communicate("\n", timeout=60)


@pytest.mark.slow
def test_sigusr2_saves_all_plots_and_overwrites_nothing(pub, viewer, tmp_path):
    pub.scalars({"a": 1, "b": 2})
    pub.plot("c", lambda ax: ax.plot([1, 2]))
    assert pub.flush(30)
    for count in (1, 2):
        viewer.send_signal(signal.SIGUSR2)
        wait_until(lambda count=count: len(list(tmp_path.glob("plotcast-out/*.pdf"))) == count)
    for path in tmp_path.glob("plotcast-out/*.pdf"):
        assert len(pypdf.PdfReader(path).pages) == 4
