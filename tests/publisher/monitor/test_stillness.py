"""What the monitor learns of a pause, and that its own looking does not change that."""

import queue
import threading

from plotcast.publisher.monitor import kernel
from plotcast.publisher.monitor.samples import sample_of
from plotcast.publisher.monitor.stillness import Outlook, Stillness


def test_the_wait_of_a_handler_that_has_just_begun_is_not_that_of_the_pause(monkeypatch):
    to_job, from_job, threads = queue.SimpleQueue(), queue.SimpleQueue(), []

    def job():
        threads.append(kernel.Thread(threading.get_ident(), threading.get_native_id(), "job"))
        from_job.put(None) or to_job.get()
        from_job.put(None) or to_job.get()

    def look_round(*_):
        if not stillness.is_told:
            return Outlook("lock")
        to_job.put(None)
        from_job.get(timeout=30)
        return Outlook("timed")

    (running := threading.Thread(target=job)).start()
    try:
        from_job.get(timeout=30)
        stillness = Stillness(3.0, lambda _: [])
        monkeypatch.setattr(stillness, "_look_round", look_round)
        stillness.start_over(sample_of(running.ident), 0.0)
        reports = 0
        for _ in range(1000):
            if (reports := reports + stillness.go_on(0.1, threads[0], True)) == 2:
                break
        assert (reports, stillness.outlook.wait) == (2, "lock")
    finally:
        to_job.put(None)
        to_job.put(None)
        running.join()


def test_what_the_monitor_reads_itself_is_not_the_jobs_work():
    def read(megabytes):
        with open("/dev/zero", "rb", buffering=0) as zeros:
            for _ in range(megabytes):
                zeros.read(2**20)

    before = kernel.bytes_moved()
    read(200)
    (job := threading.Thread(target=read, args=(100,))).start()
    job.join()
    assert 99 < (kernel.bytes_moved() - before) / 2**20 < 200
