"""At each limit and mishap, values either arrive or their loss is reported."""

import os
import shutil
from pathlib import Path

import msgspec
import pytest

import plotcast
from plotcast.plots.series import POINT_STRUCT
from plotcast.protocol import envelope
from plotcast.protocol.incoming import IncomingStream
from plotcast.protocol.messages import Item, Piece, Report, Stretch, Update
from plotcast.protocol.sink import Origin, Sink
from plotcast.recordings.chunks import Part, Status
from plotcast.recordings.write.batching import Batch
from plotcast.recordings.write.writer import Writer
from plotcast.store.identity import Identity
from plotcast.store.liveness import Presence
from plotcast.store.tally import Tally
from tests.actors import Actor, start_relay
from tests.cli.running import invoke
from tests.recordings.samples import publishing
from tests.support import (
    PLOTCAST,
    poll_until,
    python,
    require,
    run,
    succeed,
    summary_of,
    tell,
    wait_until,
)

IDENTITY = Identity(id="a" * 16, run="job", worker="0", launch="l", host="h", pid=1, started=1.0)


def test_steps_that_take_the_slow_path_do_not_fill_the_queue(pub, board):
    with pub._core.outbox.lock:  # as if the sender got no turn
        for step in range(100_000):
            pub.scalar("x", step, float(step))
    assert (pub.stats()["scalar"].dropped, len(board().series("x"))) == (0, 100_000)


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_very_many_names_at_exit_are_recorded_or_their_loss_is():
    job = (
        "p = plotcast.Publisher(record='r')\nfor n in range(180_000): p.scalar(f'n{n % 90_000}', 1)"
    )
    said = succeed(python(job)).stderr
    checked = run([*PLOTCAST, "check", "r", "--check", "finite(*)"], timeout=200)
    board = plotcast.load("r")
    is_whole = sum(len(board.series(name)) for name in board.names()) == 180_000
    assert (is_whole or "flush(timeout=" in said, is_whole or checked.returncode == 1) == (
        True,
        True,
    )


def test_values_beyond_the_limit_of_names_fail_a_check():
    with plotcast.Publisher(limits=plotcast.Limits(plots=2)) as pub:
        pub.scalars({"a": 1, "b": 1, "c": float("nan")})
        assert pub.flush(30)
    assert "lost 1 value under names beyond" in invoke("check", "--check", "finite(*)", status=1)


def record_runs(count, **options):
    for number in range(count):
        with publishing(f"run{number}", **options) as pub:
            pub.scalars({f"m{n}": 1 if number < count - 1 else float("nan") for n in range(4)}, 0)
            pub.matrix("frame", [[number]])


def test_more_plots_than_the_limit_are_all_checked_and_exported(monkeypatch):
    record_runs(12)
    monkeypatch.setenv("PLOTCAST_LIMITS", "plots=10")
    for strict in ([], ["--strict"]):
        printed = invoke("check", "--check", "finite(*)", *strict, status=1)
        assert ("run11" in printed, printed.count("FAILED")) == (True, 1)
    invoke("export", "--out", "all.csv")
    assert len(Path("all.csv").read_text().splitlines()) == 1 + 12 * 4
    assert len(plotcast.runs(where="count(m0) == 1")) == 12


def test_at_the_limit_the_runs_that_ended_longest_ago_give_way(caplog):
    limits = plotcast.Limits(plots=16)
    with (
        plotcast.Subscriber(limits=limits) as sub,
        plotcast.Publisher("lasting", record=False) as live,
    ):
        live.scalar("only here", 1)
        assert live.flush(30)
        for _ in range(2):
            record_runs(6)
            sub.poll()
        assert [run.split()[0] for run in sub.board.runs()] == ["lasting", "run3", "run4", "run5"]
        assert sub.board.latest("frame", run=sub.board.runs()[-1]).data.item() == 5
    assert (caplog.text.count("give way, 'run0' first"), sub.stats().rejected) == (1, 0)
    assert plotcast.load("plotcast-runs", limits=limits).runs() == ["run3", "run4", "run5"]


def test_a_relay_at_its_limit_passes_a_new_run_on(lab):
    host, address = lab.host("hub"), "tcp://127.0.0.1:7000"
    host.variables["PLOTCAST_LIMITS"] = "plots=3"
    start_relay(host, "--listen", address)
    for number in range(3):
        code = f"plotcast.Publisher('run{number}', config=dict(n={number})).scalars(dict(a=1, b=2))"
        succeed(host.command(python(code)))
    viewer = Actor(host, f"Subscriber({address!r})")
    assert viewer.sees("it.board.runs() == ['run2'] and it.board.names() == ['a', 'b']")


def test_after_a_cleaner_of_temporary_files_both_sides_register_again(sub, start, runtime):
    job = start(python("pub = plotcast.Publisher()\nwhile input(): pub.scalar('x', 1)"))
    tell(job, "go")
    poll_until(sub, lambda board: board.series("x"))
    shutil.rmtree(runtime)
    wait_until(lambda: {".publisher", ".viewer", ".sock"} <= {p.suffix for p in runtime.glob("*")})
    tell(job, "go")
    with plotcast.Subscriber() as late:
        for each in (sub, late):
            board = poll_until(each, lambda board: len(board.series("x")) == 2)
            assert (board.status().state, board.missing("x")) == ("live", 0)
    tell(job)
    assert (
        poll_until(sub, lambda board: board.status().state != "live").status().state == "finished"
    )
    assert job.wait() == 0
    succeed(python("plotcast.Publisher('next').scalar('y', 1)"))
    assert poll_until(sub, lambda board: board.latest("y"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "lead",
    [[], [*PLOTCAST, "run", "--headless", "--check", "last(x) == 1", "--"]],
    ids=["job", "run"],
)
def test_a_full_runtime_directory_is_a_warning(lead):
    require(run(["unshare", "-Urm", "true"]).returncode == 0, "user namespaces")
    os.mkdir("full")
    fill = "mount -t tmpfs -o size=8k none full; head -c 9000 /dev/zero > full/x 2> /dev/null"
    job = python("plotcast.Publisher().scalar('x', 1)")
    said = succeed(
        ["unshare", "-Urm", "sh", "-c", f'{fill}; PLOTCAST_DIR=full "$@"', "sh", *lead, *job]
    ).stderr
    assert ("No space left on device" in said, "Traceback" in said) == (True, False)
    assert [each.summary for each in plotcast.runs()] == [{"x": 1}]


def test_without_a_home_no_folder_is_called_tilde(lab):
    Path("a.csv").write_text("step,x\n1,2\n")
    job = python("""
        import pwd
        pwd.getpwuid = {}.__getitem__  # as for a container's arbitrary user
        for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "PLOTCAST_KEY"):
            os.environ.pop(name, None)
        plotcast.Publisher(listen="tcp://127.0.0.1:0", record="~/runs").scalar("x", 1)
        print(plotcast.load("a.csv").names())
    """)
    result = succeed(lab.host("container").command(job))
    assert (result.stdout, result.stderr.count("no home directory")) == ("['x']\n", 3)
    assert os.listdir() == ["a.csv"]


@pytest.mark.slow
def test_only_a_custom_plot_imports_from_the_working_directory():
    for module in ("statistics", "csv", "click"):
        Path(f"{module}.py").write_text("raise SystemExit('a file of the user was imported')")
    Path("drawings.py").write_text("def draw(ax):\n    import helpers\n    ax.plot(helpers.LINE)")
    Path("helpers.py").write_text("LINE = [1, 2]")
    job = python("import drawings; plotcast.Publisher().plot('custom', drawings.draw)")
    succeed([*PLOTCAST, "run", "--headless", "--strict", "--", *job])
    assert summary_of("plotcast-out")["plots"]["custom"]["error"] is None


POINT = memoryview(POINT_STRUCT.pack(3, 0.5, 1.0))
LATER_KIND = Tally("clip", "hologram", 1), Piece(0, 0, 1.0, 2, 0, 2)
SCALAR = Tally("x", "scalar", 1), Stretch(0, 1, 1)


def test_in_a_message_only_what_a_later_release_added_is_skipped(caplog):
    sink = Sink(plotcast.Limits())
    stream = IncomingStream(sink, Origin("tcp"))
    report = Report(IDENTITY.id, IDENTITY, "paused", [Item(*LATER_KIND), Item(*SCALAR)])
    update = Update(stream.resume().epoch, 1, [report])
    stream.receive(envelope.pack(bytes(16), update, [memoryview(b"ab"), POINT]))
    assert sink.store.tracks[IDENTITY.id, "x"].snapshot().points.tolist() == [(3, 0.5, 1.0)]
    assert (
        "unknown kind: 'hologram'" in caplog.text,
        "unknown state: 'paused'" in caplog.text,
    ) == (
        True,
        True,
    )


def test_in_a_recording_only_what_a_later_release_added_is_skipped(caplog):
    presence = Presence(IDENTITY, "live", 1.0, "file")
    writer = Writer("r", presence)
    batch = Batch().add_part(Part(*LATER_KIND, 0, 0), memoryview(b"ab"))
    writer.write_loose(presence, batch.add_part(Part(*SCALAR, 3, 3), POINT))
    writer._write(Status(2.0, "paused", tallies=[LATER_KIND[0], Tally("y", "scalar", 0, 4)]))
    writer.write_end(msgspec.structs.replace(presence, state="finished"), is_sealed=False)
    writer.abandon()
    board = plotcast.load("r")
    assert (board.series("x").values.tolist(), board.missing("y"), board.names()) == (
        [0.5],
        4,
        ["x", "y"],
    )
    assert [entry.name for entry in plotcast.Recording("r")] == ["x"]
    assert ("'clip' is skipped: unknown kind" in caplog.text, "unknown state" in caplog.text) == (
        True,
        True,
    )
