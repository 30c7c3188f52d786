"""Real tensors. Each framework runs in a process of its own, as it would in a job."""

import textwrap

import numpy as np
import pytest

from tests.support import python, succeed

pytestmark = pytest.mark.frameworks

# Each defines tensor(values, dtype), tracked(values), which needs gradients where the framework
# knows that, and overwrite(tensor).
FRAMEWORKS = {
    "torch": """
        import torch
        tensor = lambda values, dtype: torch.tensor(values, dtype=getattr(torch, dtype))
        tracked = lambda values: torch.nn.Parameter(tensor(values, "float32"))
        overwrite = lambda t: t.data.zero_()
    """,
    "jax": """
        import jax.numpy as jnp
        tensor = lambda values, dtype: jnp.array(values, dtype=dtype)
        tracked = lambda values: tensor(values, "float32")
        overwrite = lambda t: t.delete()
    """,
    "tensorflow": """
        import tensorflow as tf
        tensor = lambda values, dtype: tf.constant(values, dtype=dtype)
        tracked = lambda values: tf.Variable(values)
        overwrite = lambda t: t.assign(t * 0)
    """,
}

LOG = """
    import warnings
    warnings.simplefilter("error")
    pub = plotcast.Publisher(strict=True)
    for dtype in ("float32", "bfloat16", "float16"):
        pub.scalar("x", tensor(1.5, dtype), step=tensor(7, "int32"))
        pub.scalar("x", tensor([1.5], dtype), step=tensor([8.0], "float32"))
        pub.matrix(dtype, tensor([[1.5, -2.0]], dtype))
    pub.scalar("x", tracked(0.75) * 2, step=tensor([9], "int32"))
    weights = tracked([[1.0, 2.0, 3.0]] * 2)
    pub.matrix("weights", weights)
    pub.histogram("histogram", weights)
    pub.image("images", [weights, weights])
    pub.tensors("tensors", {"w": weights, "b": tensor([1.0, 3.0], "bfloat16")})
    pub.histograms("histograms", weights)
    pub.curve("curve", weights[0], weights)
    pub.scatter("scatter", weights[0], weights[1], color=tensor([5, 6, 5], "int32"))
    pub.bars("bars", tensor([7, 8, 9], "int32"), weights[0])
    pub.table("table", {"step": tensor([1, 2], "int32"), "loss": [tracked(0.5), None]})
    overwrite(weights)
    pub.confusion("confusion", tensor([0, 1], "int32"), tensor([[0.0, 1.0]] * 2, "bfloat16"))
    for bad in (tensor([1.0, 2.0], "float32"), tensor(1j, "complex64")):
        try:
            pub.scalar("x", bad)
        except plotcast.RejectedError:
            print("rejected")
    warnings.simplefilter("ignore")
"""


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_tensors(sub, framework):
    code = textwrap.dedent(FRAMEWORKS[framework]) + textwrap.dedent(LOG)
    assert succeed(python(code)).stdout.split() == ["rejected"] * 2
    sub.poll()
    board = sub.board
    assert board.series("x").values.tolist() == [1.5] * 7
    assert board.series("x").steps.tolist() == [7, 8] * 3 + [9]
    for dtype in ("float32", "bfloat16", "float16"):
        assert board.latest(dtype).data.tolist() == [[1.5, -2]]
    assert board.latest("weights").data.tolist() == [[1, 2, 3]] * 2
    assert board.latest("tensors").data[:, :3].tolist() == [[1, 3, 2]] * 2
    assert board.latest("histograms").edges[:, -1].tolist() == [3, 3]
    assert board.latest("curve").y.tolist() == [1, 2, 3] * 2
    assert board.latest("scatter").labels == ("5", "6")
    assert board.latest("bars").labels == ("7", "8", "9")
    assert board.latest("table").rows == [(1, 0.5), (2, None)]
    assert board.latest("histogram").edges[[0, -1]].tolist() == [1, 3]
    assert board.latest("images").batch.shape == (2, 2, 3, 1)
    assert board.latest("confusion").data.tolist() == [[0, 1], [0, 1]]


def test_torch_keeps_no_graph_and_takes_unusual_tensors(sub):
    succeed(
        python("""
        import torch, weakref
        pub = plotcast.Publisher(strict=True)
        loss = (torch.ones(2, 2, requires_grad=True) * 2)
        pub.matrix("dense", loss)
        pub.histogram("h", loss)
        kept = weakref.ref(loss)
        del loss
        assert kept() is None
        pub.matrix("sparse", torch.eye(2).to_sparse())
        pub.matrix("float8", torch.eye(2).to(torch.float8_e4m3fn))
        pub.matrix("bool", torch.eye(2).bool().T)
        """)
    )
    sub.poll()
    for name in ("sparse", "float8", "bool"):
        assert (sub.board.latest(name).data == np.eye(2)).all()
