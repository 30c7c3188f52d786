"""What a job prints is kept: whole, masked, inert, within its budget, and through a kill."""

import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import plotcast
from plotcast.journal.output import LogReader, last_words
from plotcast.store.output import END_BYTES, START_BYTES
from tests.cli.running import command
from tests.inputs.test_secrets import drawn
from tests.support import PLOTCAST, python, run, succeed, tell, wait_until

RUN = [*PLOTCAST, "run", "--headless", "--out", "out", "--"]


def log_of(*writes):
    Path("log").write_bytes(b"".join(b"\0o%d%b" % (2 * 10**18, text.encode()) for text in writes))
    return open("log", "rb")


def lines_of(*writes, most=2**20):
    with log_of(*writes) as log:
        reader, lines = LogReader(log.fileno(), 0, {}), []
        while reader.offset < reader.size:
            lines += reader.read(most)
        return [line.text for line in (*lines, *reader.open_lines())]


@pytest.mark.parametrize(
    ("writes", "lines"),
    [
        (["a\n", "\n", "b\tc\r\n", "d"], ["a", "", "b\tc", "d"]),
        (["\r 10%", "\r 50%", "\r100%", "\n", "next\n"], ["100%", "next"]),
        (["1%\r", "2%\r"], ["2%"]),
        (
            ["\x1b[31mred\x1b[0m \x1b]0;title\x07\x1b]8;;http://x\x1b\\link\x07\n"],
            ["red link\\x07"],
        ),
        (["\x9b2J \u202eevil\n"], ["\\x9b2J \\u202eevil"]),
        (["\router 1", "\n", "\rin 1", "\x1b[A", "\n", "\rin 2", "\x1b[A", "\router 2"], None),
        (["a\nb\n", *["\x1b[2A\x1b[2Ka\n\x1b[2Kc\n"] * 50], None),
        (["x" * 30_000 + "\n"], ["x" * 10_000 + " …"]),
    ],
)
def test_lines_are_as_a_terminal_leaves_them_with_no_code_that_acts(writes, lines):
    found = lines_of(*writes)
    if (
        lines is None
    ):  # A display of several rows is stored at most twice, however often it is drawn.
        assert found[-2:] in (["outer 2", "in 2"], ["a", "c"])
        assert len(found) <= 4
    else:
        assert found == lines


def test_any_writes_give_printable_lines_however_the_log_is_read():
    chance = random.Random(0)
    parts = ["a", "é", "日本", "\n", "\r", "\x1b[A", "\x1b[2K", "\x1b[1m", "\x1b", "\x07", "\t"]
    for _ in range(200):
        writes = ["".join(chance.choices(parts, k=chance.randrange(1, 6))) for _ in range(30)]
        lines = lines_of(*writes)
        assert lines == lines_of(*writes, most=chance.randrange(100, 300))
        assert all(line.replace("\t", "").isprintable() for line in lines)


def test_a_write_that_crosses_a_page_is_never_read_in_part(start):
    path = Path(os.environ["PLOTCAST_SHM_DIR"], "log")
    writing = f"""
        with open({str(path)!r}, "ab", buffering=0) as log:
            for _ in range(100_000):
                log.write(b"x" * 97)
    """
    with open(path, "w+b") as log:
        writer, reader, rests = start(python(writing)), LogReader(log.fileno(), 0, {}), set()
        wait_until(lambda: reader.size)
        while writer.poll() is None:
            rests |= {reader.size % 97 for _ in range(1000)}
        path.unlink()
        assert (reader.size, rests - {0}) == (9_700_000, set())


def test_the_clues_are_the_complaints_and_each_is_quoted_once():
    asserts = [f"kernel.cu:7: thread: [{n},0,0] Assertion `i < n` failed.\n" for n in range(32)]
    with log_of("epoch 1\n", *asserts, "  what():  CUDA error: device-side assert\n") as log:
        assert last_words(log.fileno(), 0, {}).clues == (
            asserts[0].strip(),
            "what():  CUDA error: device-side assert",
        )


@pytest.mark.parametrize(
    ("heading", "age", "is_taken"),
    [("Process SpawnProcess-2:", 20, True), ("retrying", 1, True), ("retrying", 20, False)],
)
def test_an_older_traceback_counts_only_if_it_ended_a_process(heading, age, is_taken):
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 5, in load\nKeyError: 1\n'
    with log_of(f"{heading}\n{traceback}") as log:
        words = last_words(log.fileno(), 0, {}, seconds_ago=time.time() - 2e9 - age)
    assert (words.raised and words.raised.text) == ("KeyError: 1" if is_taken else None)


def test_a_publisher_keeps_what_is_printed_while_it_is_open():
    job = """
        import logging
        logging.basicConfig(format="%(message)s")
        for name in ("first", "second"):
            with plotcast.Publisher(name):
                print("in", name, end="!\\n")
                logging.warning("logged")
        with plotcast.Publisher("third", output=False):
            print("private")
        print("write" in vars(sys.stdout))
    """
    assert succeed(python(job)).stdout.endswith("False\n")
    outputs = [run.output() for run in plotcast.runs()]
    assert outputs == ["in first!\nlogged\n", "in second!\nlogged\n", ""]
    assert command("logs", "second", "--tail", "1").stdout == "logged\n"
    assert "no worker '5'" in command("logs", "--worker", "5", status=2).stderr
    with pytest.raises(KeyError, match="no worker '5'"):
        plotcast.runs()[0].output(worker=5)


@pytest.mark.parametrize("under_run", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_it_survives_a_kill_and_has_no_secret(monkeypatch, under_run):
    secrets = [drawn(40, seed=seed) for seed in range(3)]
    monkeypatch.setenv("SERVICE_TOKEN", secrets[0])
    Path("others").write_text(" ".join(secrets[1:]))
    job = python("""
        setting, late = open("others").read().split()
        pub = plotcast.Publisher(config={"api_key": setting})
        os.environ["LATE_TOKEN"] = late
        pub.flush()
        for line in range(5000):
            print("line", line)
        print("uses", os.environ["SERVICE_TOKEN"], setting, late)
        sys.stderr.write("\\r 50%")
        os.kill(os.getpid(), 9)
    """)
    run([*RUN, *job] if under_run else job)
    monkeypatch.delenv("SERVICE_TOKEN")
    lines = succeed([*PLOTCAST, "logs"]).stdout.splitlines()[-5002:]
    assert lines == [*(f"line {n}" for n in range(5000)), "uses *** *** ***", " 50%"]


@pytest.mark.skipif(
    sys.version_info < (3, 11), reason="it undoes what a profile function changes in a closure"
)
def test_a_line_stays_whole_if_it_ends_while_another_thread_keeps_its_start():
    """Python changes threads at calls, so the line is ended at each call of a flush in turn."""
    job = python("""
        def end_line(*event):
            global calls
            if (calls := calls + 1) == turn:
                print(turn)

        with plotcast.Publisher() as pub:
            for turn in range(1, 30):
                print("line", end=" ")
                calls = 0
                sys.setprofile(end_line)
                sys.stdout.flush()
                sys.setprofile(None)
                if calls < turn:
                    print(turn)
            assert pub.flush(30)
    """)
    assert succeed(job).stdout == "".join(f"line {turn}\n" for turn in range(1, 30))
    assert plotcast.runs()[0].output().splitlines() == [f"line {turn}" for turn in range(1, 30)]


def test_a_line_that_is_never_ended_or_flushed_is_kept(start):
    job = start(python("pub = plotcast.Publisher(); print('loading', end=''); os.read(0, 1)"))
    wait_until(lambda: [run.output() for run in plotcast.runs()] == ["loading\n"])
    tell(job)
    assert job.wait(60) == 0


@pytest.mark.parametrize(
    ("launcher", "opening"),
    [
        ([], "pub = plotcast.Publisher(); pub.flush()"),
        pytest.param(RUN, "pub = plotcast.Publisher(); pub.flush()", marks=pytest.mark.slow),
        pytest.param(RUN, "time.sleep(0.1)", marks=pytest.mark.slow),
    ],
    ids=["publisher", "publisher under run", "run alone"],
)
def test_a_secret_that_is_set_and_printed_just_before_a_kill_is_masked(launcher, opening):
    Path("secrets").write_text(" ".join(drawn(32, seed=seed) for seed in range(4)))
    job = python(f"""
        {opening}
        kept, dropped, password, inner = open("secrets").read().split()
        for step in range(5000):
            os.environ["PROGRESS"] = f"at step {{step}}"
        os.environ.update(KEPT_TOKEN=kept, DROPPED_TOKEN=dropped, DB=f"pg://me:{{password}}@db")
        del os.environ["DROPPED_TOKEN"]
        os.environ["SETTINGS"] = str({{"sizes": [1] * 5000, "api_key": inner}})
        print("uses", kept, dropped, password, inner, "at step 1")
        os.kill(os.getpid(), 9)
    """)
    run([*launcher, *job])
    assert succeed([*PLOTCAST, "logs"]).stdout == "uses *** *** *** *** at step 1\n"


def test_a_secret_that_comes_and_goes_while_the_sender_reads_is_masked():
    Path("secret").write_text(drawn(32, seed=0))
    job = python("""
        from plotcast.journal.output import SecretsReader

        def news_and_then_a_secret(reader, news=SecretsReader.news):
            SecretsReader.news, known = news, news(reader)
            os.environ["BRIEF_TOKEN"] = open("secret").read()
            print("uses", os.environ.pop("BRIEF_TOKEN"))
            return known

        with plotcast.Publisher() as pub:
            SecretsReader.news = news_and_then_a_secret
            sys.stdout.write("first\\n")
            assert pub.flush(30) and pub.flush(30)
    """)
    succeed(job)
    assert plotcast.runs()[0].output() == "first\nuses ***\n"


@pytest.mark.slow
def test_a_secret_that_a_job_adds_to_its_arguments_is_masked_at_once():
    Path("secrets").write_text(" ".join(drawn(32, seed=seed) for seed in range(12)))
    job = python("""
        input()
        for number, secret in enumerate(open("secrets").read().split()):
            sys.argv += [f"--service{number}-token", secret]
            print("uses", secret)
            time.sleep(0.3)  # So some come just before the log is read, whenever that is.
    """)
    with subprocess.Popen(
        [*RUN, *job], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as process:
        wait_until(plotcast.runs)
        tell(process)
    assert plotcast.runs()[0].output() == "uses ***\n" * 12


@pytest.mark.slow
def test_a_job_that_opens_its_streams_anew_has_each_line_kept_once():
    job = python("""
        sys.stderr = open(2, "w", 1, closefd=False)
        sys.stdout = open(1, "w", 1, closefd=False)
        while "write" not in vars(sys.stdout):
            time.sleep(0.01)
        print("out")
        print("err", file=sys.stderr)
    """)
    succeed([*RUN, *job])
    assert plotcast.runs()[0].output() == "out\nerr\n"


@pytest.mark.slow
def test_a_job_that_closes_what_it_inherited_can_still_write_to_stderr():
    job = "import os, sys; os.closerange(3, 4096); print('still here', file=sys.stderr)"
    assert "still here" in succeed([*RUN, sys.executable, "-c", job]).stderr


@pytest.mark.slow
def test_past_the_budget_the_start_and_the_end_are_kept():
    job = "for n in range(120_000): print(f'{n:099}')"
    succeed([*RUN, sys.executable, "-c", job])
    start, amount, end = re.split(
        r"\[about ([\d.]+) MB of output .*\n", plotcast.runs()[0].output()
    )
    first, last = list(map(int, start.split())), list(map(int, end.split()))
    assert (first, last) == (list(range(len(first))), list(range(120_000 - len(last), 120_000)))
    assert 0.8 * START_BYTES < len(start) < 1.1 * START_BYTES
    assert 0.8 * END_BYTES < len(end) <= END_BYTES
    assert float(amount) == pytest.approx((12e6 - len(start) - len(end)) / 1e6, abs=0.1)


@pytest.mark.slow
def test_under_run_each_line_is_there_once_from_before_the_publisher_to_after_it():
    job = python("""
        import multiprocessing, subprocess
        print("before")
        os.write(2, b"native\\n")
        input()
        with plotcast.Publisher("job") as pub:
            pub.scalar("x", 1)
            for method in ("fork", "spawn"):
                child = multiprocessing.get_context(method).Process(target=print, args=[method])
                child.start(), child.join()
            subprocess.run("echo tool >&2", shell=True)
            input()
        print("after")
    """)
    with subprocess.Popen(
        [*RUN, *job], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as process:
        wait_until(lambda: [r.output() for r in plotcast.runs()] == ["before\nnative\n"])
        tell(process)
        wait_until(lambda: [r.output()[-5:] for r in plotcast.runs()] == ["tool\n"])
        tell(process)
    (found,) = plotcast.runs()
    assert (found.name, found.workers, found.outcome) == ("job", ["0"], "finished")
    assert found.output().split() == ["before", "native", "fork", "spawn", "tool", "after"]


@pytest.mark.slow
def test_follow_prints_until_the_job_ends(start):
    job = start([*RUN, sys.executable, "-c", "print('one'); input(); print('two')"])
    wait_until(lambda: [run.output() for run in plotcast.runs()] == ["one\n"])
    following = start([*PLOTCAST, "logs", "--follow"])
    assert following.stdout.readline() == "one\n"
    tell(job)
    assert (following.stdout.read(), following.wait(60), job.wait(60)) == ("two\n", 0, 0)


@pytest.mark.slow
def test_follow_stays_for_what_is_printed_after_the_publisher_has_closed(start):
    job = python("""
        with plotcast.Publisher("job") as pub:
            print("one")
            assert pub.flush(30)
        input()
        print("two")
    """)
    job = start([*RUN, *job])
    wait_until(lambda: [run.output() for run in plotcast.runs()] == ["one\n"])
    following = start([*PLOTCAST, "logs", "--follow"])
    assert following.stdout.readline() == "one\n"
    tell(job)
    assert (following.stdout.read(), following.wait(60), job.wait(60)) == ("two\n", 0, 0)


@pytest.mark.slow
def test_a_printed_traceback_explains_a_bare_status_though_the_shutdown_is_slow():
    job = python("""
        import atexit, traceback
        atexit.register(time.sleep, 4)
        try:
            {}["batch"]
        except KeyError:
            traceback.print_exc()
        sys.exit(1)
    """)
    run([*RUN, *job])
    assert "KeyError: 'batch'" in plotcast.runs()[0].error.text


@pytest.mark.slow
def test_the_variable_turns_it_off_and_a_crash_still_has_its_line(monkeypatch):
    monkeypatch.setenv("PLOTCAST_OUTPUT", "0")
    job = "import ctypes, os\nprint('NCCL WARN')\nos.write(2, b'NCCL WARN')\nctypes.string_at(0)"
    run([*RUN, sys.executable, "-c", job])
    (found,) = plotcast.runs()
    assert (found.output(), found.error.line, "NCCL" in found.error.text) == ("", 4, False)


def test_the_log_gives_back_its_memory():
    job = """
        from plotcast.publisher.monitor.process import this_monitor
        with plotcast.Publisher():
            log = os.path.join(this_monitor().folder, "output")
            for _ in range(40):
                print("x" * 2**20)
            while os.stat(log).st_blocks * 512 > 10 * 2**20:
                time.sleep(0.01)
    """
    with open(os.devnull, "w") as nowhere:
        assert subprocess.run(python(job), stdout=nowhere, timeout=60).returncode == 0
