"""Scalars that a device is still computing: with real JAX, and with a simulated CUDA stream."""

import json
import math
import sys
import textwrap
from pathlib import Path

import pytest

import plotcast
from tests.integrations.conftest import script
from tests.support import ROOT, complaints, poll_until, python, run

pytestmark = pytest.mark.frameworks

# Both give `stall()`, which holds the device up until its result is called, `on_device(number)`,
# and `overwrite(value)`. A call that waited for a stalled device would hang.
CUDA = f"""
    import sys, threading
    sys.path.append({str(ROOT / "scripts")!r})
    import torch
    from gpu_check.simulated_cuda import stream
    stream.install()
    stall = stream.stall

    def on_device(number, kind="float32"):
        return stream.tensor(number, dtype=getattr(torch, kind)).clone()

    def overwrite(value):
        value.zero_()
"""
JAX = """
    import collections, ctypes, sys, threading
    import jax, jax.numpy as jnp
    _stalled, _gates = jnp.uint8(0), collections.deque()
    _after = jax.jit(lambda stalled, number: number, keep_unused=True)
    overwrite = jax.jit(lambda value: value * 0, donate_argnums=0)

    # JAX runs a computation with a Python callback at once, so this is a kernel of XLA's FFI.
    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(ctypes.c_size_t))
    def _kernel(frame):
        if frame[1]:  # XLA asks which version of the interface it speaks
            metadata = ctypes.c_size_t.from_address(frame[1] + 24).value
            (ctypes.c_int * 2).from_address(metadata + 24)[:] = 0, 1
        else:
            _gates.popleft().wait()

    jax.ffi.register_ffi_target("stall", jax.ffi.pycapsule(_kernel))
    _call = jax.ffi.ffi_call("stall", jax.ShapeDtypeStruct((), "uint8"))
    _stall = jax.jit(lambda last, x: _call(last, x @ x))  # JAX runs a cheap one at once, too

    def stall():
        global _stalled
        _gates.append(gate := threading.Event())
        _stalled = _stall(_stalled, np.ones((50, 50), "f4"))
        return gate.set

    def on_device(number, kind="float32"):
        return _after(_stalled, np.array(number, getattr(jnp, kind)))
"""
devices = pytest.mark.parametrize("device", [CUDA, JAX], ids=["cuda", "jax"])
PUBLISHER = '    pub = plotcast.Publisher("job", record="runs", strict=True)\n'


def job(device, code):
    return device + textwrap.indent(textwrap.dedent(code), "    ")


def logged(device, code, *, status=0, said=(), opening=PUBLISHER):
    """Runs the code, whose warnings must have those phrases, and returns what it recorded."""
    result = run(python(job(device + opening, code)), 60)
    assert result.returncode == status, result.stderr
    warnings = complaints(result.stderr)
    assert all(phrase in result.stderr for phrase in said), result.stderr
    assert said or status or not warnings, warnings
    return plotcast.load("runs")


def points(board, name):
    series = board.series(name)
    return list(zip(series.steps.tolist(), series.values.tolist(), strict=True))


@devices
def test_the_call_returns_at_once_with_the_value_as_it_was(device):
    board = logged(
        device,
        """
        pub.scalar("known", 0.5, 0)
        go_on = stall()
        for name in ("known", "new"):
            pub.scalar(name, value := on_device(1.5), step := on_device(7, "int32"))
            overwrite(value), overwrite(step)
        pub.scalar("plain", 2.0, on_device(8, "int32"))
        row = {
            "row": {"f": on_device(0.1), "i": on_device(2**24 + 1, "int32"), "plain": 3},
            "half": on_device(2.5, "bfloat16"),
            "flag": on_device(True, "bool"),
            "nan": on_device(float("nan")),
            "boxed": on_device([[4.0]]),
        }
        pub.scalars(row, 9)
        overwrite(row["row"]["f"])
        assert not pub.flush(0.05)
        assert pub.stats()["scalar"].count == 2
        go_on()
        assert pub.flush(30) and pub.stats()["scalar"].count == 11
        """,
    )
    assert points(board, "known") == [(0, 0.5), (7, 1.5)]
    assert points(board, "new") == [(7, 1.5)]
    assert points(board, "plain") == [(8, 2.0)]
    expected = {"row/f": 0.10000000149011612, "row/i": 2**24 + 1, "row/plain": 3, "half": 2.5}
    for name, value in (expected | {"flag": 1, "boxed": 4}).items():
        assert points(board, name) == [(9, value)]
    assert math.isnan(board.latest("nan").value)


@devices
def test_any_mix_of_calls_keeps_the_order_of_each_name(device):
    board = logged(
        device,
        """
        import json, random
        chance, expected, count = random.Random(5), {}, 0
        names = [f"n{number}" for number in range(45)]
        for turn in range(40):
            go_on, room = stall(), 12  # JAX takes only so many computations ahead
            for _ in range(5):
                row, step = {}, chance.choice([None, None, chance.randrange(100)])
                for name in chance.sample(names, chance.choice([1, 1, 3, 40])):
                    count, own = count + 1, expected.setdefault(name, [])
                    own.append((step if step is not None else own[-1][0] + 1 if own else 0, count))
                    is_there = room > 0 and chance.random() < 0.3
                    row[name], room = on_device(count) if is_there else count, room - is_there
                if chance.random() < 0.5:
                    pub.scalars(row, step)
                else:
                    for name, value in row.items():
                        pub.scalar(name, value, step)
            go_on()
            if "jax" in sys.modules or turn % 3 == 0:
                float(on_device(0))
        with open("expected.json", "w") as file:
            json.dump(expected, file)
        """,
    )
    expected = json.loads(Path("expected.json").read_text())
    assert {name: [list(point) for point in points(board, name)] for name in expected} == expected


@devices
def test_threads_keep_their_own_order(device):
    board = logged(
        device,
        """
        sys.setswitchinterval(1e-5)
        def work(number):
            for count in range(300):
                value = number * 1000 + count
                pub.scalar("shared", on_device(value) if count % 3 == 0 else value)
                pub.scalars({f"own{number}": on_device(count) if count % 5 == 0 else count})
        threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
        for act in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                act(thread)
        """,
    )
    shared = board.series("shared")
    assert shared.steps.tolist() == list(range(900))
    for number in range(3):
        assert (shared.values[shared.values // 1000 == number] % 1000).tolist() == list(range(300))
        assert board.series(f"own{number}").values.tolist() == list(range(300))


@devices
def test_a_job_that_goes_quiet_shows_its_last_value(device, sub, start):
    code = """
        go_on = stall()
        pub.scalar("loss", on_device(3.0))
        pub.scalar("rate", 0.5)
        sys.stdin.readline()
        go_on()
        sys.stdin.readline()
    """
    process = start(python(job(device + PUBLISHER, code)))
    poll_until(sub, lambda board: "rate" in board.names())
    print(file=process.stdin, flush=True)
    poll_until(sub, lambda board: "loss" in board.names() and len(board.series("loss")))
    assert sub.board.latest("loss").value == 3


@devices
def test_a_later_call_saves_an_arrived_value_from_a_kill(device):
    board = logged(
        device,
        """
        import os, signal
        pub.scalar("rate", 0.5)
        pub._core.sender.chores = type("Deaf", (list,), {"append": lambda *_: None})()
        go_on = stall()
        pub.scalar("loss", on_device(3.0))
        go_on()
        pub._core.held.rows[0].transfers[0].wait()
        pub.scalar("rate", 0.5)
        os.kill(os.getpid(), signal.SIGKILL)
        """,
        status=-9,
    )
    assert points(board, "loss") == [(0, 3)]


@devices
@pytest.mark.parametrize(
    ("ending", "seconds"), [("", 2.5), ("pub.close()", 0.3), ("os._exit(0)", 0.3)]
)
def test_the_end_waits_for_the_last_values(device, ending, seconds):
    code = f"""
        import os
        go_on = stall()
        pub.scalar("loss", on_device(3.0), 5)
        pub.scalar("loss", 4.0)
        timer = threading.Timer({seconds}, go_on)
        timer.daemon = True
        timer.start()
        {ending}
    """
    assert points(logged(device, code), "loss") == [(5, 3), (6, 4)]


@devices
def test_a_failed_job_waits_a_moment_for_the_last_values(device):
    code = """
        go_on = stall()
        pub.scalar("loss", on_device(3.0), 5)
        pub.scalar("loss", 4.0)
        wait = pub._core.held.wait
        def wait_for_a_device_that_needs_a_moment(seconds, **options):
            if seconds > 0.2:  # A real timer could be held up until that time is over.
                go_on()
                assert wait(30)
            return wait(seconds, **options)
        pub._core.held.wait = wait_for_a_device_that_needs_a_moment
        1 / 0
    """
    assert points(logged(device, code, status=1), "loss") == [(5, 3), (6, 4)]


def test_a_failed_job_does_not_wait_for_a_device_that_hangs():
    code = """
        pub.scalar("loss", on_device(1.0), 1)
        pub.flush()
        stall()
        pub.scalar("loss", on_device(2.0), 2)
        pub.scalars({"loss": 3.0, "rate": on_device(0.5)}, 3)
        raise KeyError
    """
    board = logged(CUDA, code, status=1, said=["lost 2 points ('loss', 'rate')"])
    assert points(board, "loss") == [(1, 1), (3, 3)]
    assert board.missing("loss") == 1


def test_a_publisher_that_is_left_for_the_next_keeps_its_last_value():
    code = """
        for trial in range(2):
            pub = plotcast.Publisher("job", record="runs", config={"trial": trial})
            go_on = stall()
            pub.scalar("loss", on_device(float(trial)), 0)
            threading.Timer(0.3, go_on).start()
    """
    assert run(python(job(CUDA, code))).returncode == 0
    runs = plotcast.runs("runs")
    assert {r.config["trial"]: r.load().latest("loss").value for r in runs} == {0: 0, 1: 1}


def test_a_forked_child_leaves_the_values_to_its_parent():
    code = """
        import os
        go_on = stall()
        pub.scalar("loss", on_device(3.0), 5)
        if (child := os.fork()) == 0:
            pub.scalar("loss", 9.0)
            sys.exit(0 if pub.flush(30) else 1)
        assert os.waitpid(child, 0)[1] == 0
        go_on()
    """
    board = logged(CUDA, code)
    found = [board.series("loss", worker=worker).values.tolist() for worker in board.workers()]
    assert sorted(found) == [[3], [9]]


def test_what_waits_for_the_device_is_bounded_and_its_loss_is_counted():
    code = """
        pub = plotcast.Publisher("job", record="runs", limits=plotcast.Limits(queue_bytes=20_000))
        go_on = stall()
        for step in range(100):
            pub.scalars({"loss": on_device(float(step))}, step)
            pub.scalar("plain", step, step)
        go_on()
        assert pub.flush(30) and pub.stats()["scalar"].dropped == 83
    """
    board = logged(CUDA, code, opening="", said=["the device is too far behind"])
    assert points(board, "loss") == [(step, step) for step in range(17)]
    assert (board.missing("loss"), len(board.series("plain"))) == (83, 100)


@devices
def test_the_call_rejects_a_bad_name_or_value_and_logs_the_rest(device):
    code = """
        pub = plotcast.Publisher("job", record="runs")
        pub.text("words", "hi")
        bad = {"long": on_device([1.0, 2.0]), "complex": on_device(1j, "complex64"), "none": None}
        go_on = stall()
        pub.scalars({"good": on_device(1.0), "": on_device(2.0), "words": on_device(3.0)})
        pub.text("good", "hi")
        assert [pub.stats()[kind].rejected for kind in ("scalar", "text")] == [2, 1]
        pub.scalar("good", 2.0, on_device(0.5))
        go_on()
        pub.scalars(bad | {"good": on_device(3.0)})
    """
    said = ["shape (2,)", "complex numbers", "None is not", "whole number, not 0.5", "for text()"]
    assert points(logged(device, code, opening="", said=said), "good") == [(0, 1), (1, 3)]


def test_a_dict_of_tensors_is_one_transfer_and_only_the_caller_touches_cuda():
    code = """
        import time
        weight = on_device(1.0).requires_grad_()
        for step in range(30):
            row = {f"layer{n}": on_device(n + step, ("float32", "int64")[n % 2]) for n in range(99)}
            with torch.inference_mode(step == 0):
                pub.scalars(row | {"weight": weight}, on_device(step, "int64"))
            while pub._core.held.rows:  # the sender collects
                time.sleep(0.001)
        assert [stream.calls[kind] for kind in ("transfer", "wait", "pin")] == [30, 0, 1]
        assert stream.threads == {"MainThread"}
    """
    board = logged(CUDA, code)
    for n in (0, 1, 98):
        assert points(board, f"layer{n}") == [(step, n + step) for step in range(30)]


def test_a_wide_dict_of_jax_arrays_is_one_transfer():
    code = """
        spread = jax.jit(lambda value: list(value + jnp.arange(600)))
        spread(on_device(0.0))
        go_on = stall()
        pub.scalars({f"n{n}": value for n, value in enumerate(spread(on_device(0.5)))})
        (row,) = pub._core.held.rows
        assert len(row.transfers) == 1
        go_on()
    """
    board = logged(JAX, code)
    assert [board.latest(f"n{n}").value for n in range(600)] == [n + 0.5 for n in range(600)]


def test_only_the_jobs_threads_read_what_jax_has_on_a_gpu():
    code = """
        from plotcast.publisher import transfers
        transfers._platform, readers, read = lambda _: "gpu", set(), transfers._JaxTransfer._read
        transfers._JaxTransfer._read = lambda self: readers.add(threading.get_ident()) or read(self)
        pub.scalars({"a": on_device(1.0), "b": on_device(2.0)})
        go_on = stall()
        pub.scalar("a", value := on_device(3.0))
        go_on()
        value.block_until_ready()
        assert pub._core.sender.flush(30) and pub._core.held.rows
        pub.close()
        assert readers == {threading.get_ident()}
    """
    assert points(logged(JAX, code), "a") == [(0, 1), (1, 3)]


def test_a_signal_handler_may_log_and_flush_amid_the_calls():
    code = """
        import itertools, signal
        counts, ahead = itertools.count(), stall()
        values = [on_device(count) for count in range(20)]
        from plotcast.publisher.transfers import take_number
        values = [take_number(value) for value in values]  # JAX itself is not re-entrant
        ahead()
        def handle(*_):
            pub.scalar("handled", values[next(counts) % 20])
            pub.flush(0.01)
            signal.setitimer(signal.ITIMER_REAL, 0.002)
        signal.signal(signal.SIGALRM, handle)
        handle()
        for count in range(20_000):
            pub.scalar("loss", values[count % 20] if count % 2 else count % 20)
        # With SIG_IGN, Python would complain of a signal that is just being delivered.
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0)
        pub.scalar("total", next(counts))
    """
    board = logged(JAX, code)
    assert board.series("loss").values.tolist() == list(range(20)) * 1000
    total = int(board.latest("total").value)
    assert board.series("handled").values.tolist() == [count % 20 for count in range(total)]


def test_jax_values_on_a_mesh_and_under_a_trace():
    code = """
        mesh = jax.make_mesh((2,), ("data",))
        everywhere = jax.NamedSharding(mesh, jax.P())
        go_on = stall()
        values = [jax.device_put(on_device(float(n)), everywhere) for n in range(3)]
        with jax.set_mesh(mesh):
            pub.scalar("one", values[0])
            pub.scalars({"a": values[1], "b": values[2]})
        go_on()
        try:
            jax.jit(lambda value: pub.scalars({"traced": value}))(1.0)
        except plotcast.RejectedError as error:
            assert "Tracer" in str(error)
        else:
            raise AssertionError
    """
    two = '    import os; os.environ["JAX_NUM_CPU_DEVICES"] = "2"\n'
    board = logged(two + JAX, code)
    assert [board.latest(name).value for name in ("one", "a", "b")] == [0, 1, 2]


def test_no_call_breaks_the_capture_of_a_graph():
    code = """
        import time
        pub = plotcast.Publisher("job", record="runs")
        total, go_on = on_device(1.0), stall()
        parameter = on_device([1.0]).requires_grad_()
        model = torch.nn.Linear(1, 1, bias=False)
        model._parameters["weight"] = parameter
        optimizer = torch.optim.SGD([torch.zeros(1)])
        optimizer.param_groups[0]["params"] = [parameter]
        watch = pub.watch(model, every=1)
        pub.scalar("total", total)
        with stream.capture() as replay:
            total.add_(1)
            go_on()
            pub.scalar("total", total)
            pub.scalars({"a": total, "b": total, "plain": 1})
            pub.scalar("stepped", 1, total)
            pub.histogram("histogram", total)
            watch._before_step(optimizer, (optimizer,), {})
            assert pub.flush(30)
        replay(), replay()
        pub.scalar("total", total)
        assert pub.stats()["scalar"].rejected == 4
    """
    said = ["log it after replay()", "'histogram' was rejected", "a CUDA graph runs no hooks"]
    board = logged(CUDA, code, opening="", said=said)
    assert (points(board, "total"), points(board, "plain")) == ([(0, 1), (1, 3)], [(0, 1)])


@devices
def test_wandb_does_not_wait_and_its_summary_is_right(device):
    code = """
        from plotcast.integrations import wandb
        os.environ["PLOTCAST_RECORD"] = "runs"
        run = wandb.init()
        run.define_metric("loss", step_metric="epoch", summary="min")
        run.summary["given"] = 0
        go_on = stall()
        for step, loss in enumerate([3.0, 1.0, 2.0]):
            wandb.log({"loss": on_device(9.0)}, step=step)
            row = {"loss": on_device(loss), "epoch": on_device(step, "int32"), "text": "hi"}
            wandb.log(row, step=step)
            overwrite(row["loss"])
        threading.Timer(0.2, go_on).start()
        assert (run.summary["epoch"], run.summary["loss"]) == (2, {"min": 1})
        go_on = stall()
        wandb.log({"loss": on_device(0.5), "given": on_device(7.0)}, step=3)
        threading.Timer(0.2, go_on).start()
    """
    board = logged(device, code, opening="    import os\n")
    assert points(board, "loss") == [(0, 3), (1, 1), (2, 2), (3, 0.5)]
    assert points(board, "epoch") == [(0, 0), (1, 1), (2, 2), (3, 2)]
    summary = plotcast.runs("runs")[0].summary
    assert (summary["loss/min"], summary["given"]) == (0.5, 7)


def test_a_writer_transfers_each_value_once():
    code = """
        import json
        from plotcast.integrations.tensorboard import SummaryWriter
        writer, go_on = SummaryWriter("runs"), stall()
        writer.add_scalar("one", on_device(1.0), 1)
        writer.add_scalars("both", {"a": on_device(2.0), "b": on_device(3.0)}, 1)
        writer.add_scalars("both", {"a": on_device(4.0), "b": on_device(5.0)}, 2, walltime=10)
        assert (stream.calls["transfer"], stream.calls["wait"]) == (3, 0)
        go_on()
        writer.export_scalars_to_json("all.json")
        with open("all.json") as file:
            assert json.load(file)["runs/both/b"][1] == [10, 2, 5]
        writer.add_hparams({"rate": 1}, {"score": on_device(6.0)}, global_step=2)
        assert (stream.calls["transfer"], stream.calls["wait"]) == (3, 1)
    """
    board = logged(CUDA, code, opening="")
    assert (points(board, "both/a"), points(board, "score")) == ([(1, 2), (2, 4)], [(2, 6)])
    assert board.series("both/a").times[1] == 10


CALLS = [
    'pub.scalar("loss", loss, step)',
    'pub.scalar("plain", 0.5)',
    'pub.scalars({"a": loss, "b": {"c": loss + 1}})',
    'pub.histogram("x", x)',
    'writer.add_scalar("loss", loss, step)',
    'wandb.log({"loss": loss})',
]


@pytest.mark.parametrize(
    ("block", "first"),
    # The compiler gives up a function whose loop has a graph break, but not what that calls.
    [("if True:", 0), *(("for _ in range(1):", first) for first in (0, 2, 3, 4, 5))],
)
def test_a_compiled_function_may_log(block, first):
    code = f"""
        import os, plotcast
        os.environ["PLOTCAST_RECORD"] = "others"
        pub = plotcast.Publisher("job", record="runs", strict=True)
        pub.scalar("loss", -1.0, -1)
        from plotcast.integrations import tensorboard, wandb
        writer = tensorboard.SummaryWriter("others/writer")
        wandb.init()
        import torch

        @torch.compile(backend="aot_eager")
        def train(x, step):
            loss = (x * 2).sum()
            {block}
                {"; ".join(CALLS[first:] + CALLS[:first])}
            with pub.timed("rest"):
                return loss * 3

        frames = torch._dynamo.utils.counters["frames"]
        for step in range(40):
            assert train(torch.full((2,), float(step)), step) == 12 * step
            if step == 5:
                compiled = frames["total"]
        assert 0 < compiled == frames["total"]
    """
    result = run([sys.executable, script(code)])
    assert (result.returncode, result.stderr) == (0, "")
    board = plotcast.load("runs")
    assert points(board, "loss") == [(-1, -1)] + [(step, 4 * step) for step in range(40)]
    assert points(board, "b/c") == [(step, 4 * step + 1) for step in range(40)]
    assert len(board.series("plain")) == len(board.series("time/rest")) == 40
    others = [other.load().series("loss").values.tolist() for other in plotcast.runs("others")]
    assert others == [[4 * step for step in range(40)]] * 2
