"""`watch`, and DataLoader workers, in real training loops."""

import sys
import textwrap

import numpy as np
import pytest

import plotcast
from tests.integrations.conftest import TORCHRUN, finish, script
from tests.support import python, succeed

pytestmark = pytest.mark.frameworks

TRAINING = """
    import copy, gc, io, weakref
    import torch
    from torch import nn
    pub = plotcast.Publisher("job", record="runs", strict=True)

    def network():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))

    def train(model, optimizer, steps):
        for _ in range(steps):
            optimizer.zero_grad()
            for _ in range(2):
                model(torch.randn(16, 4)).square().mean().backward()
            optimizer.step()
"""


def trained(code):
    assert succeed(python(TRAINING + textwrap.indent(textwrap.dedent(code), "    "))).stderr == ""
    return plotcast.load("runs")


def test_watch_logs_the_applied_gradients_and_changes_no_result():
    board = trained("""
        results = []
        for watched in (False, True):
            model = network()
            optimizer = torch.optim.Adam(model.parameters())
            if watched:
                watch = pub.watch(model, every=5)
                torch.save(copy.deepcopy(model), io.BytesIO())
            train(model, optimizer, 10)
            weights = torch.cat([each.detach().ravel() for each in model.parameters()])
            train(model, optimizer, 1)
            results.append([*model.state_dict().values(), torch.get_rng_state()])
        assert all(map(torch.equal, *results))
        pub.scalar("weights", weights.double().norm())
        gradients = torch.cat([each.grad.ravel() for each in model.parameters()])
        pub.scalar("gradients", gradients.double().norm())
        pub.scalar("largest", model[0].weight.grad.max())
        watch.remove()
        watch.remove()
        train(model, optimizer, 10)
    """)
    assert board.series("model/weight_norm").steps.tolist() == [0, 5, 10]
    for role in ("weight", "gradient"):
        expected = board.latest(f"{role}s").value
        assert board.latest(f"model/{role}_norm").value == pytest.approx(expected, rel=1e-12)
        assert board.series(f"model/nonfinite_{role}s").values.tolist() == [0, 0, 0]
        assert [each.counts.sum() for each in board.history(f"model/{role}s/0.weight")] == [32] * 3
    assert board.latest("model/gradients/0.weight").edges[-1] == board.latest("largest").value
    assert [row[:2] for row in board.latest("model/parameters").rows][:2] == [
        ("0.weight", 32),
        ("0.bias", 8),
    ]


def test_watch_with_unusual_optimizers_and_models():
    board = trained("""
        def watching(name, model, **options):
            return pub.watch(model, every=1, name=name, **options)

        model = nn.Linear(2, 1, bias=False)
        with watching("closure", model, start=7):
            optimizer = torch.optim.SGD(model.parameters(), 0)
            optimizer.step(lambda: model(torch.tensor([3.0, 4.0])).backward())
            torch.optim.SGD(nn.Linear(1, 1).parameters(), 0).step()  # of another model
            torch.optim.Adam(model.parameters()).step()  # takes over

        class Wrapper(torch.optim.SGD):
            def step(self):
                super().step()
        with watching("wrapper", model):
            for _ in range(2):
                Wrapper(model.parameters(), 0).step()

        pair = nn.ModuleDict({"g": nn.Linear(1, 1), "d": nn.Embedding(3, 2, sparse=True)})
        with watching("pair", pair):
            pair["d"](torch.tensor([1])).sum().backward()
            for part in pair.values():
                torch.optim.SGD(part.parameters(), 0).step()

        broken = nn.Linear(3, 1, bias=False).bfloat16()
        broken.weight.grad = torch.tensor([[1, np.inf, np.nan]]).bfloat16()
        watching("broken", broken).log(step=3)
        gone = weakref.ref(broken)
        del broken
        assert gone() is None

        compiled = torch.compile(network(), backend="eager")
        with watching("compiled", compiled):
            train(compiled, torch.optim.SGD(compiled.parameters(), 0.1), 2)

        for arguments, error in (((print,), TypeError), ((model, 0), ValueError)):
            try:
                pub.watch(*arguments)
            except error:
                continue
            raise AssertionError(arguments)
        watching("closed", model)
        pub.close()
        optimizer.step()
    """)
    norms = board.series("closure/gradient_norm")
    assert (norms.steps.tolist(), norms.values.tolist()) == ([7, 8], pytest.approx([5, 5]))
    assert board.series("wrapper/weight_norm").steps.tolist() == [0, 1]
    assert "pair/weights/g.bias" in board.names()
    assert board.latest("pair (2)/gradient_norm").value == pytest.approx(2**0.5)
    assert board.latest("broken/nonfinite_gradients").value == 2
    assert np.isnan(board.latest("broken/gradient_norm").value)
    assert board.latest("broken/gradients/weight").nonfinite == 2
    assert len(board.history("compiled/gradients/0.weight")) == 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers_neither_hang_nor_disturb_it(sub, method):
    job = script(f"""
        import torch

        class Data(torch.utils.data.Dataset):
            def __init__(self, pub):
                self.pub = pub
            def __len__(self):
                return 20
            def __getitem__(self, index):
                if self.pub:
                    self.pub.scalar("loaded", index)
                return index

        if __name__ == "__main__":
            pub = plotcast.Publisher("job", record="runs", strict=True)
            pub.watch_gc(0)
            for data in (Data(None), Data(pub)):
                loader = torch.utils.data.DataLoader(
                    data, num_workers=2, multiprocessing_context={method!r}
                )
                for index in loader:
                    pub.scalar("x", index)
                    pub.matrix("large", np.full((300, 300), float(index)))
    """)
    assert "plotcast" not in succeed([sys.executable, job]).stderr
    sub.poll()
    for board in (sub.board, plotcast.load("runs")):
        _, *children = board.workers()
        assert board.series("x").values.tolist() == list(range(20)) * 2
        assert (board.latest("large").data == 19).all()
        loaded = [board.series("loaded", worker=each).values for each in children]
        assert (len(children), sorted(np.concatenate(loaded))) == (2, list(range(20)))


@pytest.mark.parametrize("every", [1, 3])
def test_a_fused_optimizer_under_a_grad_scaler_is_watched_as_a_plain_one_is(every):
    board = trained(f"""
        for name in ("plain", "fused"):
            model = network()
            optimizer = torch.optim.Adam(model.parameters(), fused=name == "fused")
            scaler = torch.amp.GradScaler("cpu", init_scale=1024)
            pub.watch(model, every={every}, name=name)
            for step in range(14):
                optimizer.zero_grad()
                loss = model(torch.randn(16, 4)).square().mean()
                scaler.scale(loss * (np.inf if step in (1, 4, 6, 7) else 1)).backward()
                scaler.step(optimizer)
                scaler.update()
    """)
    plain, fused = (board.series(f"{name}/gradient_norm") for name in ("plain", "fused"))
    assert plain.steps.tolist() == fused.steps.tolist() == list(range(0, 10, every))
    assert fused.values == pytest.approx(plain.values, rel=0.05)


def test_watch_is_silent_where_the_optimizers_step_is_compiled():
    board = trained("""
        import logging  # torch itself always says that it ignores a profiler's function
        logging.getLogger("torch._dynamo.variables.ctx_manager").disabled = True
        pub.watch(model := network(), every=2)
        optimizer = torch.optim.SGD(model.parameters())
        optimizer.step = torch.compile(optimizer.step, backend="eager")
        train(model, optimizer, 5)
    """)
    assert board.series("model/gradient_norm").steps.tolist() == [0, 2, 4]


def test_one_rank_alone_can_log_a_sharded_model(node):
    """A collective in any of these calls would hang."""
    job = script("""
        import torch, torch.distributed as dist
        from torch.distributed.fsdp import fully_shard
        from torch.distributed.tensor import DTensor, Partial, Replicate, init_device_mesh
        mesh = init_device_mesh("cpu", (2,))
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 1))
        fully_shard(model, mesh=mesh)
        optimizer = torch.optim.SGD(model.parameters(), 0)
        if dist.get_rank() == 1:
            pub = plotcast.Publisher("job", record="runs")
            pub.watch(model, every=1)
        model(torch.ones(2, 3)).sum().backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1e9)
        optimizer.step()
        if dist.get_rank() == 1:
            weight = model[0].weight
            pub.scalar("own", weight.to_local().norm())
            pub.scalar("copy", DTensor.from_local(torch.tensor(5.0), mesh, [Replicate()]))
            pub.scalar("part", DTensor.from_local(torch.tensor(5.0), mesh, [Partial()]))
            pub.histogram("shard", weight)
            pub.tensors("all", model.named_parameters())
            pub.set_summary({"sum": weight.sum()})
            pub.table("cells", [[weight.sum()]])
        dist.barrier()
        dist.destroy_process_group()
    """)
    said = finish(node.start([*TORCHRUN, "--nproc-per-node=2", job]))
    board = plotcast.load("runs")
    assert ("part" in board.names(), "full_tensor()" in said) == (False, True)
    assert (board.latest("copy").value, board.latest("shard").counts.sum()) == (5, 6)
    name, size, norm, *_ = board.latest("model/parameters").rows[0]
    assert (name, size, norm) == ("0.weight", 6, pytest.approx(board.latest("own").value))
    assert "DTensor" in plotcast.runs("runs")[0].summary["sum"]
