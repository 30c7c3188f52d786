"""Publishers and viewers on test hosts, which take their orders through a pipe."""

import ast
import os
import select
import time

from tests.support import PATIENCE, PLOTCAST, complaints, python, tell

_SERVE = """
import psutil
from plotcast import Limits, Multicast, Publisher, Subscriber

def frame(step):
    return np.random.default_rng(step).random((512, 512), np.float32)  # 1 MB; does not compress

def log(pub, first, last, frames=True):
    for step in range(first, last):
        pub.scalar("secret/loss", step + 0.25, step)
        if step % 100 == 0:
            pub.histogram("secret/weights", np.ones(step + 1), step)
            time.sleep(0.02)
    if frames:
        pub.matrix("secret/frame", frame(last), last)

def exact(steps, frames=True, **who):
    series = it.board.series("secret/loss", **who)
    sizes = [each.counts.sum() for each in it.board.history("secret/weights", **who)]
    held = series.steps.tolist()  # multicast sends the newest first, so there may be gaps
    assert held == sorted(set(held)), "a point is doubled or out of order"
    assert not held or held[-1] < len(held) + series.missing, "a point is lost and not counted"
    assert (series.values == series.steps + 0.25).all()
    if frames:
        latest = it.board.latest("secret/frame", **who)
        assert (latest.data == frame(latest.step)).all(), "a frame is torn"
    whole = len(series) == steps and series.complete and sizes == list(range(1, steps + 1, 100))
    return whole and (not frames or latest.step == steps)

def eventually(condition, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        it.poll(0.1)
        try:
            if condition():
                return True
        except KeyError:
            pass
    return False

for line in sys.stdin:
    print(repr(eval(line)), flush=True)
"""


class Actor:
    """A process in which `it` is the given Publisher or Subscriber."""

    def __init__(self, host, expression, **variables):
        self.process = host.start(python(_SERVE), **variables)
        self._said = ""
        self.ask(f"(it := {expression}) and None")

    def ask(self, expression):
        tell(self.process, expression)
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return ast.literal_eval(answer)

    def log(self, first, last, **options):
        self.ask(f"log(it, {first}, {last}, **{options})")

    def sees(self, condition, seconds=2 * PATIENCE):
        return self.ask(f"eventually(lambda: {condition}, {seconds})")

    def endpoints(self, transport):
        fields = "(e.address, e.bind_seconds, e.error)"
        return self.ask(f"[{fields} for e in it.endpoints if e.transport == {transport!r}]")

    def says(self, text):
        """Waits for the text on its standard error, and returns all that it has said."""
        self._said = hear(self.process, text, self._said)
        return self._said

    def end(self):
        """Returns what it has complained of."""
        _, said = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0, said
        return "\n".join(complaints(self._said + said))


def hear(process, text, said=""):
    deadline = time.monotonic() + PATIENCE
    while text not in said:
        ready = select.select([process.stderr], [], [], max(0, deadline - time.monotonic()))[0]
        more = ready and os.read(process.stderr.fileno(), 65536)
        assert more, f"it did not say {text!r}, but {said!r}"
        said += more.decode()
    return said


def start_relay(host, *arguments):
    relay = host.start([*PLOTCAST, "relay", *arguments])
    hear(relay, "relaying through")
    return relay


def capture(host, path):
    """Writes every packet that the host sees to `path`, until its input ends."""
    recorder = host.start(
        python(f"""
        import pickle, select, socket
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        tap.bind(("eth0", 0))
        print(flush=True)
        packets = []
        while tap in select.select([tap, sys.stdin], [], [], 100)[0]:
            packets.append(tap.recv(70000))
        with open({str(path)!r}, "wb") as file:
            pickle.dump(packets, file)
        """)
    )
    recorder.stdout.readline()
    return recorder
