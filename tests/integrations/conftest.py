import sys
from pathlib import Path
from textwrap import dedent

import pytest

from tests.support import PLOTCAST

PRELUDE = "import os, sys, time\nimport numpy as np\nimport plotcast\n"
RUN = [*PLOTCAST, "run", "--headless", "--out", "out"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
# All that such a command starts ends with it.
OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def script(code, name="train.py"):
    Path(name).write_text(PRELUDE + dedent(code))
    return name


def finish(process, seconds=120):
    said = "".join(process.communicate(timeout=seconds))
    assert process.returncode == 0, said
    return said


@pytest.fixture
def node(lab):
    """Launchers listen on every interface, so they run on a host of the test's own."""
    host = lab.host("localhost")  # a name that resolves
    host.variables |= {"GLOO_SOCKET_IFNAME": "lo", "RAY_USAGE_STATS_ENABLED": "0"}
    host.variables["RAY_TMPDIR"] = str(lab.directory)
    return host
