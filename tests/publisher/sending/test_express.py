"""Points that a call drops into the viewer's chute, ahead of the sender thread."""

import os
import signal

from hypothesis import given
from hypothesis import strategies as st

import plotcast
from plotcast.publisher.sending.outbox import Outbox, pack_point
from plotcast.store.store import Store
from plotcast.transport.local.chute import pack_note, unpack_notes
from tests.protocol.test_delivery import ID, IDENTITY
from tests.support import poll_until, python, tell, wait_until


def test_a_slow_jobs_last_points_outlive_it(sub, start):
    job = start(
        python("""
        pub = plotcast.Publisher()
        pub.scalars({"counted": 0, "损失": 0})
        while not (pub.flush() and pub._core.outbox._is_express):
            pass
        pub._core.outbox._wake = lambda: None  # so that the sender thread cannot be quicker
        for step in (1, 2):
            pub.scalar("counted", step)
            pub.scalar("损失", step, 10 * step)
        os.kill(os.getpid(), 9)
        """)
    )
    assert job.wait(30) == -signal.SIGKILL
    board = poll_until(sub, lambda board: board.status().state == "dead")
    assert board.series("counted").steps.tolist() == [0, 1, 2]
    assert board.series("损失").steps.tolist() == [0, 10, 20]
    assert (board.series("counted").times > 0).all()


def test_a_full_chute_neither_stops_the_job_nor_costs_a_point(runtime, start):
    viewer = start(
        python(
            "sub = plotcast.Subscriber(); input(); sub.poll(); print(len(sub.board.series('x')))"
        )
    )
    (path,) = wait_until(lambda: list(runtime.glob("*.chute")))
    with plotcast.Publisher() as pub:
        pub.scalar("x", 0)
        assert pub.flush(30)
        viewer.send_signal(signal.SIGSTOP)
        with open(path, "r+b", buffering=0) as chute:
            os.set_blocking(chute.fileno(), False)
            wait_until(lambda: chute.write(b"\xff" * 4096) is None)
        for value in range(1, 50):
            pub.scalar("x", value)
        viewer.send_signal(signal.SIGCONT)
        assert pub.flush(30)
    tell(viewer)
    assert viewer.stdout.readline() == "50\n"


class Notes(list):
    def admits(self):
        return True

    def send(self, name, index, point):
        self.append(pack_note(ID.encode(), name, index, point))


ACTIONS = st.sampled_from(["take", "deliver", "collect", "lose", None, None]) | st.integers(-9, 9)


@given(st.lists(ACTIONS, max_size=60))
def test_in_any_order_with_the_socket_the_viewer_ends_like_the_publisher(actions):
    notes, sent = Notes(), []
    outbox = Outbox(plotcast.Limits(), lambda: None, express=notes)
    source, viewer = stores = [Store(plotcast.Limits(), 1) for _ in range(2)]
    for store in stores:
        store.liveness.greet(IDENTITY, "test")

    def store_in(store, parcel):
        start = parcel.tally.logged - len(parcel.content) // 24
        store.add_points(ID, parcel.tally, parcel.content, start, parcel.tally.logged, None)

    for number, action in enumerate([None, "take", "deliver", *actions, "take", "deliver"]):
        if action == "take":
            outbox.wake_on_next()
            for parcel in outbox.take():
                store_in(source, parcel)
                sent.append(parcel)
        elif action == "deliver":
            while sent:
                store_in(viewer, sent.pop(0))
        elif action == "collect":
            for note in unpack_notes(b"".join(notes)):
                viewer.add_next_point(*note)
        elif action == "lose":
            del notes[-1:]
        else:
            outbox.put_point(
                "x", pack_point(action or 0, number, -1 if action is None else 1), action
            )
    ours, theirs = (store.tracks[ID, "x"] for store in stores)
    assert ours.snapshot().points.tolist() == theirs.snapshot().points.tolist()
    assert ours.tally == theirs.tally
