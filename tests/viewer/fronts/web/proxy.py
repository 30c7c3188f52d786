"""A port forward on loopback, as ssh makes one. It can be cut, and can strip a path prefix."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, url, strip=""):
        self.is_cut = False
        self.paths = []
        self.received = 0
        """Bytes, in both directions."""
        self._target = ("127.0.0.1", urlsplit(url).port)
        self._strip = strip.encode()
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.is_cut = True
        while self._sockets:
            _close(self._sockets.pop())

    def close(self):
        _close(self._listener)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                if self.is_cut:
                    _close(client)
                    continue
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                for pair in ((client, server), (server, client)):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if data.startswith(b"GET "):
                    self.paths.append(data.split()[1].decode())
                    data = data.replace(b"GET " + self._strip, b"GET ", 1)
                self.received += len(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def _close(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
