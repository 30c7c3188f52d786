import numpy as np
import psutil

import plotcast
from plotcast import Limits
from plotcast.publisher.sending.sender import Sender
from tests.support import poll_until, wait_until


def test_a_full_queue_drops_new_values_and_says_so(sub, caplog):
    with plotcast.Publisher(limits=Limits(queue_bytes=24_000)) as pub:
        with pub._core.outbox.lock:  # stalls the sender, but not this thread
            for value in range(5000):
                pub.scalar("x", value)
        assert pub.flush(30)
        pub.scalar("x", -1)
    stats = pub.stats()["scalar"]
    sub.poll()
    series = sub.board.series("x")
    assert 800 < len(series) < 1100
    assert series.values.tolist() == [*range(len(series) - 1), -1]
    assert series.missing == stats.dropped == 5001 - stats.count
    assert not series.complete
    assert caplog.text.count("the queue is full") == 1


def test_histograms_larger_than_the_queue_are_binned_at_once(sub):
    with plotcast.Publisher(limits=Limits(queue_bytes=100_000)) as pub:
        pub.histogram("h", np.zeros(1_000_000))
    sub.poll()
    assert sub.board.latest("h").counts.sum() == 1_000_000


def test_history_is_thinned_keeping_spikes_and_marks(caplog):
    values = np.random.default_rng(0).random(200_000)
    values[[777, 5000, 9000, 9001]] = 50, -50, np.nan, np.inf
    with plotcast.Publisher(limits=Limits(history_bytes=240_000)) as pub:
        pub.scalar("short", 1)
        for value in values.tolist():
            pub.scalar("x", value)
        assert pub.flush(30)
        assert pub._core.sender.store.history_bytes <= 240_000
        with plotcast.Subscriber() as late:
            assert pub.flush(30)
            late.poll()
    series = late.board.series("x")
    assert {0, 777, 5000, 9000, 9001, 199_999} <= set(series.steps.tolist())
    np.testing.assert_array_equal(series.values, values[series.steps])
    assert (np.diff(series.steps) > 0).all()
    assert series.missing == 200_000 - len(series) > 0
    assert late.board.series("short").complete
    assert "raise Limits.history_bytes" in caplog.text


def test_the_oldest_histograms_go_past_a_viewers_cap():
    with plotcast.Subscriber(limits=Limits(history_bytes=50_000)) as sub:
        with plotcast.Publisher() as pub:
            for _ in range(1000):
                pub.histogram("h", [1.0, 2.0])
            assert pub.flush(30)
        sub.poll()
    steps = [each.step for each in sub.board.history("h")]
    assert 10 < len(steps) < 100
    assert steps == list(range(1000 - len(steps), 1000))
    assert sub.board.missing("h") == 1000 - len(steps)


def test_older_frames_are_bounded_and_the_newest_stay():
    with plotcast.Subscriber(limits=Limits(frame_cache_bytes=8_000_000)) as sub:
        with plotcast.Publisher() as pub:
            pub.matrix("once", np.ones((100, 100)))
            for _ in range(50):
                pub.matrix("often", np.ones((100, 100)))
                assert pub.flush(30)
        sub.poll()
    assert [each.step for each in sub.board.history("often")] == list(range(39, 50))
    assert sub.board.latest("once").step == sub.board.missing("often") == 0


def test_the_stalest_frames_go_when_even_the_newest_do_not_fit(sub, caplog):
    with plotcast.Publisher(limits=Limits(frame_cache_bytes=250_000)) as pub:
        for name in "abcde":
            pub.matrix(name, np.ones((100, 100)))
            assert pub.flush(30)
        with plotcast.Subscriber() as late:
            assert pub.flush(30)
            late.poll()
    assert [len(late.board.history(name)) for name in "abcde"] == [0, 0, 1, 1, 1]
    assert late.board.missing("a") == 1
    assert "raise Limits.frame_cache_bytes" in caplog.text


def test_too_many_plots_and_too_large_frames_are_rejected(monkeypatch, sub, caplog):
    monkeypatch.setenv("PLOTCAST_LIMITS", "plots=2, frame_bytes=1e3")
    with plotcast.Publisher() as pub:
        pub.matrix("large", np.ones((20, 20)))
        pub.scalars({"a": 1, "b": 2, "c": 3})
    sub.poll()
    assert sub.board.names() == ["a", "b"]
    assert "raise Limits.plots" in caplog.text
    assert "raise Limits.frame_bytes" in caplog.text


def test_stats_count_each_kind(pub, board):
    pub.scalars({"a": 1, "b": 2})
    with pub._core.outbox.lock:
        for _ in range(3):
            pub.matrix("m", np.ones((10, 10)))
    assert pub.stats()["scalar"].count == 2
    assert board().missing("m") == 2
    scalars, matrices = pub.stats()["scalar"], pub.stats()["matrix"]
    assert (scalars.count, scalars.bytes, matrices.count, matrices.skipped) == (2, 48, 3, 2)
    assert matrices.bytes >= 2400
    assert matrices.seconds > 0


def test_a_failed_sender_reports_once_and_flush_says_false(monkeypatch, pub, sub, board, caplog):
    board()
    monkeypatch.setattr(Sender, "_collect", lambda *_: 1 / 0)
    pub.scalar("x", 1)
    assert not pub.flush()
    pub.scalar("x", 2)
    pub.matrix("m", [[1]])
    assert not pub.flush()
    (report,) = caplog.records
    assert "sender thread failed" in report.message
    assert report.exc_info[0] is ZeroDivisionError
    poll_until(sub, lambda board: board.status().state == "dead")


def test_logging_after_close_is_counted_and_said_once(pub, caplog):
    pub.scalar("x", 1)
    pub.close()
    pub.close()
    assert pub.flush(30)
    pub.scalar("x", 2)
    pub.scalar("y", 2)
    assert pub.stats()["scalar"].dropped == 2
    assert caplog.text.count("is closed") == 1


def test_a_forgotten_publisher_closes_itself(sub):
    plotcast.Publisher().scalar("x", 1)
    poll_until(sub, lambda board: board.status().state == "finished")
    assert sub.board.latest("x").value == 1


def test_descriptors_stay_flat_over_many_publishers(sub):
    def publish():
        with plotcast.Publisher() as pub:
            pub.matrix("m", np.ones((300, 300)))

    publish()
    before = psutil.Process().num_fds()
    for _ in range(30):
        publish()
    wait_until(lambda: psutil.Process().num_fds() <= before)
    sub.poll()
    assert len(sub.board.runs()) == 31
