"""Windows is played by a Python that lacks what Windows lacks."""

import pytest

from tests.support import python, run, succeed

WINDOWS = """
import os, signal, sys
import zmq, numpy, subprocess  # each has a Windows side of its own
for module in ("fcntl", "resource", "termios", "tty", "pwd", "grp"):
    sys.modules[module] = None
for name in ("fork", "register_at_fork", "getuid", "pread", "pwrite", "O_NOFOLLOW", "O_NONBLOCK"):
    delattr(os, name)
del os.uname, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT, signal.SIGKILL
"""


def on_windows(code):
    command = python(code)
    return [*command[:-1], WINDOWS + command[-1]]


def test_a_job_runs_with_plotcast_disabled(monkeypatch, tmp_path):
    monkeypatch.setenv("PLOTCAST_DISABLE", "1")
    job = """
        import pickle
        from plotcast.integrations import wandb
        from plotcast.integrations.tensorboard import SummaryWriter
        with plotcast.Publisher(config={"a": 1}) as pub, pub.timed("step"), pub.watch_gc():
            pub.scalar("x", 1)
            pub.image("y", np.zeros((2, 2)))
            pickle.loads(pickle.dumps(pub)).set_summary({"z": pub.id})
            assert pub.flush() and pub.stats()
        with SummaryWriter() as writer, wandb.init(notes="a") as run:
            writer.add_scalar("x", 1)
            run.log({"x": wandb.Image(np.zeros((2, 2)))})
    """
    assert succeed(on_windows(job)).stderr == ""


@pytest.mark.parametrize("use", ["Publisher()", "load('.')", "runs()", "Subscriber()", "show()"])
def test_anything_else_says_what_is_supported(use):
    said = run(on_windows(f"plotcast.{use}")).stderr.splitlines()[-1]
    assert "PlotcastError: plotcast runs on Linux" in said
    assert "PLOTCAST_DISABLE=1" in said


def test_the_command_says_so_in_one_line():
    result = run(on_windows("from plotcast.cli.main import main"))
    assert (result.returncode, result.stderr.count("\n"), "WSL" in result.stderr) == (1, 1, True)
