"""The HTTP server, on a thread of its own. It checks requests and moves bytes."""

import asyncio
import contextlib
import functools
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from importlib import resources
from types import TracebackType
from typing import Any, Protocol, TypeVar

import tornado.httpserver
import tornado.web
import tornado.websocket
from tornado.iostream import StreamClosedError

from plotcast.support import notices
from plotcast.viewer.drawing.theme import DARK, LIGHT, Theme, css
from plotcast.viewer.fronts.web.access import Access, listen_on
from plotcast.viewer.fronts.web.send_window import Send
from plotcast.viewer.state.view import PanelKey

VIEWER_ENDED = 4000  # a websocket close code
_LARGEST_MESSAGE = 1 << 20
_MOST_WAITING = 64  # messages of one page that the main loop has not dealt with
_CLOSE_SECONDS = 1.0
_TYPES = {
    "html": "text/html; charset=utf-8",
    "css": "text/css; charset=utf-8",
    "js": "text/javascript; charset=utf-8",
    "csv": "text/csv; charset=utf-8",
    "svg": "image/svg+xml",
    "png": "image/png",
    "pdf": "application/pdf",
    "jpeg": "image/jpeg",
    "webp": "image/webp",
    "wav": "audio/wav",
    "bin": "application/octet-stream",
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; media-src blob:; base-uri 'none'; form-action 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_Result = TypeVar("_Result")


class Tabs(Protocol):
    """What the server needs of the front. Each method hands its work to the main loop."""

    def open_tab(self, name: str, send: Send, has_origin: bool) -> "Future[None]": ...
    def close_tab(self, name: str) -> "Future[Any]": ...
    def receive(self, name: str, text: str | bytes) -> "Future[None]": ...
    def download(
        self, name: str, key: PanelKey | None, suffix: str
    ) -> "Future[tuple[str, Iterator[bytes]]]": ...
    def media(self, media_id: str, part: str) -> "Future[tuple[str, Iterator[bytes]]]": ...
    def run(self, work: Callable[[], _Result]) -> "Future[_Result]": ...


class _Guarded(tornado.web.RequestHandler):
    """The base of every route. It checks the token, the host and the origin."""

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        headers = self.request.headers
        # Scripts import each other by relative addresses, so their token is in the path.
        token = self.path_kwargs.get("token") or self.get_query_argument("token", "")
        access: Access = self.settings["access"]
        if refusal := access.refusal(token, headers.get("Host", ""), headers.get("Origin")):
            self.refuse(403, refusal)

    def log_exception(
        self,
        typ: type[BaseException] | None,
        value: BaseException | None,
        tb: TracebackType | None,
    ) -> None:
        """Warns without the address, which holds the token and which Tornado would print."""
        if isinstance(value, Exception) and not isinstance(value, tornado.web.HTTPError):
            notices.warn(f"the page's request failed: {notices.describe(value)}")

    def refuse(self, status: int, reason: str) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(f"{reason}\n")


class _Index(_Guarded):
    def get(self) -> None:
        token = self.settings["access"].token
        if not self.request.path.endswith("/"):  # relative addresses would lose the prefix
            self.redirect(f"./{self.request.path.rpartition('/')[2]}/?token={token}")
            return
        self.set_header("Content-Type", _TYPES["html"])
        self.finish(_assets()["index.html"].replace(b"{token}", token.encode()))


class _Asset(_Guarded):
    def get(self, token: str, name: str) -> None:
        if name not in _assets():
            self.refuse(404, "There is no such file.")
            return
        self.set_header("Content-Type", _TYPES[name.rpartition(".")[2]])
        self.finish(_assets()[name])


class _Stream(_Guarded):
    async def send(self, suffix: str, parts: Iterator[bytes]) -> None:
        """Streams a file, and has the main loop make each of its parts."""
        front: Tabs = self.settings["front"]
        self.set_header("Content-Type", _TYPES[suffix])
        self.settings["downloads"].add(self)
        try:
            while (
                part := await asyncio.wrap_future(front.run(lambda: next(parts, None)))
            ) is not None:
                self.write(part)
                await self.flush()
        except StreamClosedError:
            pass
        except Exception as error:  # noqa: BLE001 (one file must not end the viewer)
            # Only a broken connection keeps the browser from taking a part for the whole file.
            self.log_exception(type(error), error, None)
            self.on_finish()
            self.detach().close()

    def on_finish(self) -> None:
        self.settings["downloads"].discard(self)


class _Media(_Stream):
    async def get(self, token: str, media_id: str, part: str) -> None:
        try:
            content = await asyncio.wrap_future(self.settings["front"].media(media_id, part))
        except LookupError:
            self.refuse(404, "The viewer no longer shows this.")
            return
        await self.send(*content)


class _Download(_Stream):
    async def get(self) -> None:
        front: Tabs = self.settings["front"]
        # Tornado's own accessors replace control characters, which a name may have.
        query = {k: v[0].decode(errors="replace") for k, v in self.request.query_arguments.items()}
        try:
            key = PanelKey(query["name"], query["kind"]) if "kind" in query else None
            file, parts = await asyncio.wrap_future(front.download(query["tab"], key, query["as"]))
        except LookupError:
            self.refuse(404, "There is no such plot to save. Reload the page.")
            return
        self.set_header("Content-Disposition", f'attachment; filename="{file}"')
        await self.send(query["as"], parts)


class _Socket(_Guarded, tornado.websocket.WebSocketHandler):
    _name = ""
    _received = 0

    def check_origin(self, origin: str) -> bool:
        return True  # `prepare` has checked it, as for every route

    def open(self, *_: str, **__: str) -> None:
        self._name = secrets.token_hex(8)
        self.set_nodelay(True)
        self.settings["sockets"].add(self)
        loop = asyncio.get_running_loop()
        self.settings["front"].open_tab(
            self._name,
            lambda messages: loop.call_soon_threadsafe(self._send, messages),
            "Origin" in self.request.headers,
        )

    async def on_message(self, message: str | bytes) -> None:
        done: Future[None] = self.settings["front"].receive(self._name, message)
        self._received += 1
        if self._received % _MOST_WAITING == 0:  # until then, nothing more is read from it
            await asyncio.wrap_future(done)

    def on_close(self) -> None:
        if self._name:
            self.settings["sockets"].discard(self)
            self.settings["front"].close_tab(self._name)

    def _send(self, messages: list[tuple[bytes, bool]]) -> None:
        with contextlib.suppress(tornado.websocket.WebSocketClosedError):
            for message, binary in messages:
                # A page that is gone needs no report.
                self.write_message(message, binary).add_done_callback(
                    lambda done: done.cancelled() or done.exception()
                )


class Server:
    def __init__(self, access: Access, front: Tabs) -> None:
        self._listener = listen_on(access.port)
        self._listener.setblocking(False)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/?token={access.token}"
        self.downloads: set[_Stream] = set()
        self._sockets: set[_Socket] = set()
        # Any prefix passes, so that a proxy may strip its own or leave it.
        routes: list[Any] = [
            (r".*/static/(?P<token>[^/]*)/(?P<name>[^/]+)", _Asset),
            (r".*/static/(?P<token>[^/]*)/media/(?P<media_id>[\w-]+)/(?P<part>\w{1,9})", _Media),
            (r".*/socket", _Socket),
            (r".*/save", _Download),
            (r".*", _Index),
        ]
        self._application = tornado.web.Application(
            routes,
            access=access,
            front=front,
            sockets=self._sockets,
            downloads=self.downloads,
            websocket_max_message_size=_LARGEST_MESSAGE,
            log_function=lambda _: None,  # addresses hold the token
        )
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve()), name="plotcast-web", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._stop.set_result(None)
        self._thread.join(2 * _CLOSE_SECONDS)

    async def _serve(self) -> None:
        server = tornado.httpserver.HTTPServer(self._application, max_body_size=0)
        server.add_socket(self._listener)
        await asyncio.wrap_future(self._stop)
        server.stop()
        for connection in list(self._sockets):
            connection.close(VIEWER_ENDED)
        deadline = asyncio.get_running_loop().time() + _CLOSE_SECONDS
        while self._sockets and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.01)
        await server.close_all_connections()


@functools.cache
def _assets() -> dict[str, bytes]:
    folder = resources.files(__package__) / "static"
    files = {file.name: file.read_bytes() for file in folder.iterdir()}
    dark = f"{_variables(DARK)} color-scheme: dark;"
    files["theme.css"] = (
        f":root {{{_variables(LIGHT)}}} :root.dark {{{dark}}}"
        f"@media (prefers-color-scheme: dark) {{ :root:not(.light) {{{dark}}} }}"
    ).encode()
    return files


def _variables(theme: Theme) -> str:
    colours: dict[str, Any] = theme._asdict()
    colours |= {f"hue-{number}": hue for number, hue in enumerate(colours.pop("hues"))}
    return "".join(f"--{name}: {css(colour)}; " for name, colour in colours.items())
