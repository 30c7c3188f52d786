"""Who may reach the page."""

import hmac
import os
import re
import secrets
import socket
from urllib.parse import urlsplit

import msgspec

from plotcast.errors import PlotcastError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_TOKEN = re.compile(r"[A-Za-z0-9_-]{16,}")


class Access(msgspec.Struct, frozen=True):
    port: int
    """The port to listen on, or 0 for any free one."""
    token: str
    hosts: tuple[str, ...] = ()
    """The hosts of proxies that are let in, each a name or a name and a port."""

    def __post_init__(self) -> None:
        if not _TOKEN.fullmatch(self.token):
            raise ValueError("PLOTCAST_WEB_TOKEN needs 16 or more letters, digits, - or _")
        for host in self.hosts:
            if not re.fullmatch(r"[^/\s*]+", host) or not _name_of(host):
                raise ValueError(f"--allow-host takes NAME or NAME:PORT, not {host!r}")

    def refusal(self, token: str, host: str, origin: str | None) -> str | None:
        """Returns why a request is refused, or None if it may pass.

        Any port passes with a loopback name, since that is what an ssh tunnel looks like.
        """
        if _name_of(host) not in _LOOPBACK and not self._lists(host):
            return "This host name is not allowed. Behind a proxy, name it with --allow-host."
        if origin is not None:
            source = origin.partition("://")[2]
            if source.lower() != host.lower() and not self._lists(source):
                return "This request came from another site. If it is your proxy, use --allow-host."
        if not hmac.compare_digest(token.encode(), self.token.encode()):
            return "The token is missing or wrong. Open the address that plotcast printed."
        return None

    def _lists(self, host: str) -> bool:
        return any(allowed.lower() in (host.lower(), _name_of(host)) for allowed in self.hosts)


def new_token() -> str:
    return secrets.token_hex(16)


def listen_on(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise PlotcastError(
            f"cannot serve on port {port}: {os.strerror(error.errno or 0)}; choose another --port"
        ) from None


def _name_of(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname if "@" not in host else None
    except ValueError:
        return None
