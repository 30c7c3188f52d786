"""Stored checkpoints hold pickled Publishers and adapters, inside whole models and trainers.

A pickle names modules, classes and attributes. These tests fail if one of a release's is gone.
"""

import plotcast
from tests.compatibility.conftest import release  # noqa: F401 (a fixture)
from tests.support import poll_until, python, succeed

SAVE = """if True:
    import pickle, plotcast
    from plotcast.integrations._adapting import LazyPublisher, Mute
    from plotcast.integrations.tensorboard import SummaryWriter
    writer = SummaryWriter("writer")
    writer.add_hparams({"lr": 1}, {"score": 2})
    trainers = LazyPublisher("trainer", {})
    saved = dict(pub=plotcast.Publisher("pub"), writer=writer, trainers=trainers, mute=Mute())
    if hasattr(plotcast, "runs"):
        from plotcast.integrations import wandb
        saved |= dict(wandb=wandb.init(name="wandb", config={"lr": 3}), config=wandb.config)
    open("checkpoint", "wb").write(pickle.dumps(saved))
"""
LOAD = """
    import pickle
    saved = pickle.load(open("checkpoint", "rb"))
    saved["pub"].scalar("x", 1)
    saved["writer"].add_hparams({"lr": 1}, {"x": 2})
    saved["writer"].close()
    saved["writer"].add_scalars("y", {"z": 0})
    saved["trainers"].get().scalar("x", 3)
    saved["trainers"].start_over()
    saved["mute"].scalar("x", 0)
    if "wandb" in saved:
        assert saved["config"].lr == 3
        saved["wandb"].log({"x": 4})
"""


def test_what_a_release_pickled_logs_again(release):  # noqa: F811
    def logged(board):
        runs = (run for run in board.runs() if "x" in board.names(run=run))
        return {run: board.latest("x", run=run).value for run in runs}

    expected = {"pub": 1, "writer": 2, "trainer": 3} | ({} if release.is_first else {"wandb": 4})
    succeed([*release.python, "-c", SAVE])
    with plotcast.Subscriber() as sub:
        succeed(python(LOAD))
        board = poll_until(sub, lambda board: logged(board).keys() >= expected.keys())
        assert logged(board) == expected
