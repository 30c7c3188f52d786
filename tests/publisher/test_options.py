import logging
import os
import stat
import sys
import time

import numpy as np
import pytest

import plotcast
from plotcast.publisher.sending import registration
from tests.support import python, succeed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"run": ""}, "run needs 1 to 512"),
        ({"run": 5}, "run must be a str"),
        ({"worker": 1.5}, "worker must be a str"),
        ({"viewer": "hologram"}, "'window', 'headless'"),
        ({"strict": "yes"}, "True or False"),
        ({"limits": {"plots": 3}}, "plotcast.Limits"),
    ],
)
def test_wrong_options_raise(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        plotcast.Publisher(**options)


@pytest.mark.parametrize(
    ("variable", "value"),
    [("STRICT", "maybe"), ("LIMITS", "plots"), ("LIMITS", "size=3"), ("LIMITS", "plots=0")],
)
def test_wrong_variables_raise_with_their_name(monkeypatch, variable, value):
    monkeypatch.setenv(f"PLOTCAST_{variable}", value)
    with pytest.raises(ValueError, match=f"PLOTCAST_{variable}"):
        plotcast.Publisher()


@pytest.mark.parametrize(
    ("variables", "options", "expected"),
    [
        ({}, {}, ("train", "0")),
        ({"SLURM_PROCID": "5"}, {}, ("train", "5")),
        ({"SLURM_PROCID": "5", "RANK": "2"}, {}, ("train", "2")),
        ({"RANK": "2", "PLOTCAST_WORKER": "w", "PLOTCAST_RUN": "r"}, {}, ("r", "w")),
        ({"PLOTCAST_WORKER": "w", "PLOTCAST_RUN": "r"}, {"run": "a", "worker": 0}, ("a", "0")),
    ],
)
def test_identity(monkeypatch, sub, variables, options, expected):
    monkeypatch.setattr(sys, "argv", ["/code/train.py"])
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    plotcast.Publisher(**options).close()
    sub.poll()
    assert (sub.board.status().run, sub.board.status().worker) == expected


def test_a_false_argument_beats_a_variable(monkeypatch):
    monkeypatch.setenv("PLOTCAST_STRICT", "1")
    with plotcast.Publisher(strict=False) as lenient, plotcast.Publisher() as strict:
        lenient.scalar("x", None)
        with pytest.raises(plotcast.RejectedError):
            strict.scalar("x", None)


def test_disabled_does_nothing(monkeypatch, runtime, caplog):
    monkeypatch.setenv("PLOTCAST_DISABLE", "1")
    with plotcast.Publisher(strict=True, viewer="headless") as pub, pub.timed("t"):
        pub.scalar("x", None)
        pub.scalars(None)
        pub.matrix("m", np.ones((600, 600)))
        assert pub.flush(30)
        assert pub.endpoints == ()
        assert list(runtime.iterdir()) == []
    assert not any(stats.count or stats.rejected for stats in pub.stats().values())
    assert caplog.messages == []


def test_it_binds_inproc_and_private_ipc_only_and_says_where(runtime, caplog):
    caplog.set_level(logging.INFO, "plotcast")
    with plotcast.Publisher() as pub:
        inproc, ipc = pub.endpoints
        assert (inproc.transport, ipc.transport) == ("inproc", "ipc")
        assert all(each.error is None and each.bind_seconds > 0 for each in pub.endpoints)
        assert os.path.dirname(ipc.address) == f"ipc://{runtime}"
        assert stat.S_IMODE(runtime.stat().st_mode) == 0o700
    assert ipc.address in caplog.text
    assert [path.name for path in runtime.iterdir()] == ["registry.lock"]


def test_a_slow_bind_is_warned_about(monkeypatch, caplog):
    real = registration.socket_path
    monkeypatch.setattr(registration, "socket_path", lambda *a: time.sleep(1.05) or real(*a))
    with plotcast.Publisher() as pub:
        assert pub.endpoints[1].bind_seconds > 1
        assert f"binding {pub.endpoints[1].address} took" in caplog.text


def test_an_unsafe_runtime_directory_is_refused_and_training_goes_on(runtime, caplog):
    runtime.chmod(0o777)
    with plotcast.Publisher() as pub:
        pub.scalar("x", 1)
        assert pub.flush(30)
        assert "other users can enter" in pub.endpoints[1].error
    assert "PLOTCAST_DIR" in caplog.text
    assert list(runtime.iterdir()) == []
    with pytest.raises(plotcast.PlotcastError, match="other users can enter"):
        plotcast.Subscriber()


def test_a_long_runtime_directory_works(monkeypatch, tmp_path):
    monkeypatch.setenv("PLOTCAST_DIR", str(tmp_path / ("d" * 120)))
    with plotcast.Subscriber("far") as sub:
        succeed(python("plotcast.Publisher('far').scalar('x', 4)"))
        sub.poll()
        assert sub.board.latest("x").value == 4


def test_a_worker_imports_no_heavy_library_and_installs_nothing():
    succeed(
        python("""
        import logging, signal
        handlers = lambda: [signal.getsignal(number) for number in signal.valid_signals()]
        before = handlers()
        pub = plotcast.Publisher()
        pub.image("i", np.zeros((2, 2)))
        pub.plot("p", lambda ax: None)
        pub.scalar("bad", None)
        pub.close()
        assert not {"matplotlib", "PIL", "torch", "click", "rich"} & set(sys.modules)
        assert handlers() == before and not logging.root.handlers
        """)
    )
