import pickle
import struct

import msgspec
import numpy as np
import pytest
import zmq

import plotcast
from plotcast.store.identity import Selection
from plotcast.store.tally import Tally
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import PublisherEntry, Registry, ViewerEntry
from plotcast.transport.network import Network
from plotcast.viewer.subscriber import FrontSubscriber
from tests.protocol.test_delivery import ID, IDENTITY
from tests.protocol.test_envelope import packed_by_hand
from tests.support import poll_until, python, succeed, wait_until

HELLO = msgspec.msgpack.encode({"type": "hello"})


def test_it_uses_inproc_in_its_own_process_and_ipc_for_others(sub, board):
    succeed(python("plotcast.Publisher('other').scalar('x', 1)"))
    transports = [board().status(run=run).transport for run in ("test", "other")]
    assert transports == ["inproc", "ipc"]


def test_sources_select_by_run_name_or_address():
    with plotcast.Publisher("a") as a, plotcast.Publisher("b") as b, plotcast.Publisher("c") as c:
        with plotcast.Subscriber("a", b.endpoints[1].address) as sub:
            assert all(pub.flush() for pub in (a, b, c))
            sub.poll()
    assert sorted(sub.board.runs()) == ["a", "b"]
    with pytest.raises(plotcast.PlotcastError, match="closed"):
        sub.poll()


@pytest.mark.parametrize("source", ["", 3, "http://x", "ipc://", "ipc://" + "x" * 200])
def test_a_wrong_source_raises(source):
    with pytest.raises(ValueError, match=r"source|ipc://"):
        plotcast.Subscriber(source)


@pytest.mark.parametrize("allow_code", [False, True])
def test_an_address_outside_the_runtime_directory_gets_no_trust(monkeypatch, tmp_path, allow_code):
    with plotcast.Publisher() as pub:
        pub.plot("p", print)
        pub.matrix("m", np.ones((600, 600)))
        with monkeypatch.context() as elsewhere:
            elsewhere.setenv("PLOTCAST_DIR", str(tmp_path))
            sub = plotcast.Subscriber(pub.endpoints[1].address, allow_code=allow_code)
        with sub:
            board = poll_until(sub, lambda board: board.latest("m") and board.latest("p"))
    assert sub.stats().shared_frames == 0
    if allow_code:
        assert board.latest("p").load() is print
    else:
        with pytest.raises(plotcast.PlotcastError, match="--allow-code"):
            board.latest("p").load()


def test_a_frame_over_the_viewers_limit_is_dropped_alone(caplog):
    with plotcast.Subscriber(limits=plotcast.Limits(frame_bytes=1000)) as sub:
        with plotcast.Publisher() as pub:
            pub.matrix("large", np.ones((600, 600)))
            pub.matrix("small", [[1]])
            assert pub.flush()
        sub.poll()
    assert sub.board.history("large") == []
    assert sub.board.missing("large") == sub.stats().rejected == 1
    assert sub.board.latest("small").data == 1
    assert "raise Limits.frame_bytes" in caplog.text


class Impostor:
    """A publisher written from docs/wire.md, which can also misbehave."""

    def __init__(self, socket):
        self.socket = socket
        self.points = 0

    def accept(self):
        while (message := self.receive())[0] != 1:
            pass
        self.topic = message[1:]
        self.send(packed_by_hand(HELLO))
        self.await_resume()

    def receive(self):
        assert self.socket.poll(30_000)
        return self.socket.recv()

    def await_resume(self):
        resume = msgspec.msgpack.decode(self.receive()[32:])
        assert resume["type"] == "resume"
        self.epoch, self.sequence = resume["epoch"], 0

    def send(self, message):
        self.socket.send(self.topic + message[16:])

    def update(self, item, body):
        self.sequence += 1
        report = {"publisher": ID, "identity": IDENTITY, "items": [item]}
        header = {"type": "update", "epoch": self.epoch, "sequence": self.sequence}
        self.send(packed_by_hand(msgspec.msgpack.encode(header | {"reports": [report]}), body))

    def point(self, value):
        self.points += 1
        stretch = {"type": "stretch", "start": self.points - 1, "end": self.points, "rows": 1}
        self.update([["x", "scalar", self.points], stretch], struct.pack("<qdd", 0, value, 1))

    def object(self, kind, arrays, body, fields=None, **overrides):
        description = msgspec.msgpack.encode({"arrays": arrays, "fields": fields or {}})
        piece = {"type": "piece", "index": 0, "step": 0, "time": 0.0, "description": description}
        piece |= {"size": len(body), "length": len(body)} | overrides
        self.update([["object", kind, 1], piece], body)


@pytest.fixture
def impostor(runtime):
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger = 0
        impostor = Impostor(socket)
        impostor.address = f"ipc://{runtime}/impostor"
        socket.bind(impostor.address)
        yield impostor


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (packed_by_hand()[:-3], "truncated"),
        (packed_by_hand()[:-1] + b"?", "corrupt"),
        (packed_by_hand(HELLO, b"\xff\xff\xff\xff\x0f\x00a", codec=1), "oversized"),
        (packed_by_hand(version=7), "upgrade plotcast"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_counted_said_and_recovered_from(impostor, caplog, message, cause):
    with plotcast.Subscriber(impostor.address) as sub:
        impostor.accept()
        impostor.point(1)
        impostor.send(message)
        impostor.await_resume()
        impostor.point(2)
        poll_until(sub, lambda board: board.series("x").values.tolist() == [1, 2])
    assert sub.stats().rejected == 1
    (line,) = caplog.messages
    assert cause in line


def test_a_message_too_large_for_the_socket_is_counted_and_recovered_from(impostor, caplog):
    entry = PublisherEntry(
        identity=IDENTITY, addresses=(impostor.address,), shared_memory="", invented_launch=False
    )
    claim = Registry().claim(entry)
    with plotcast.Subscriber() as sub:
        impostor.accept()
        impostor.send(packed_by_hand(body=bytes(20_000_000)))
        impostor.accept()
        impostor.point(1)
        poll_until(sub, lambda board: board.series("x"))
    claim.release()
    assert sub.stats().rejected == 1
    assert "oversized" in caplog.text


MATRIX = {"data": ["<f8", [1, 1], 0]}


@pytest.mark.parametrize(
    ("kind", "arrays", "overrides", "cause"),
    [
        ("matrix", MATRIX, {"size": 2**40}, "oversized"),
        ("matrix", MATRIX, {"slot": {"number": 1, "generation": 1}}, "only a local publisher"),
        ("matrix", {"data": ["|O", [1, 1], 0]}, {}, "not a valid matrix"),
        ("matrix", {"data": ["<f8", [2**40, 2**40], 0]}, {}, "not a valid matrix"),
        ("matrix", {"data": ["<f8", [1], 0]}, {}, "2 dimensions"),
        ("matrix", {}, {"fields": {"data": [[1]]}}, "not a valid matrix"),
        ("hologram", MATRIX, {}, "upgrade plotcast"),
    ],
)
def test_a_bad_plot_is_dropped_alone(impostor, caplog, kind, arrays, overrides, cause):
    with plotcast.Subscriber(impostor.address) as sub:
        impostor.accept()
        impostor.object(kind, arrays, bytes(8), **overrides)
        impostor.point(1)
        poll_until(sub, lambda board: board.series("x"))
    assert sub.stats().rejected == 1
    assert cause in caplog.text
    with pytest.raises(KeyError):
        sub.board.latest("object")


def test_a_header_cannot_claim_trust(impostor):
    code = pickle.dumps(print)
    with plotcast.Subscriber(impostor.address) as sub:
        impostor.accept()
        impostor.object("plot", {"pickled": ["|u1", [len(code)], 0]}, code, {"trusted": True})
        poll_until(sub, lambda board: board.latest("object"))
    with pytest.raises(plotcast.PlotcastError, match="--allow-code"):
        sub.board.latest("object").load()


def test_a_publisher_survives_bad_requests(pub, board, caplog):
    with zmq.Context() as context, context.socket(zmq.XSUB) as socket:
        socket.connect(pub.endpoints[1].address)
        for message in (b"junk", b"\x01short", packed_by_hand(version=2)):
            socket.send(message)
        wait_until(lambda: "newer format" in caplog.text)
    pub.scalar("x", 1)
    assert board().latest("x").value == 1


def test_a_plot_that_comes_with_system_metrics_is_still_news():
    front = FrontSubscriber(ViewerEntry(id=new_id(), selection=Selection()), None, Network(), None)
    with front, plotcast.Publisher(system=False) as pub:
        for step in range(3):
            revision = front.catalog.revision
            front_store = front._receiver.sink.store
            with front._receiver.lock:
                for publisher in front_store.liveness.presences:
                    front_store.note(publisher, Tally("\0system/cpu", "scalar", step + 1, 0, 0))
            pub.scalar("x", 1, step)
            assert pub.flush(30)
            assert front.poll()
            assert front.catalog.revisions["x"] > revision
