"""Jobs that do not mention plotcast, for the tests of their output."""

import shlex
import sys
import textwrap
from pathlib import Path

# The test steers a job through files, since its ranks cannot share one standard input.
PRELUDE = """\
import os, sys, time
rank = int(os.environ["RANK"])
def wait_for(name):
    for _ in range(2400):
        if os.path.exists(name):
            return
        time.sleep(0.05)
"""


def ranks(count, code):
    """Returns a command that runs the code in so many ranks. They open no socket."""
    Path("train.py").write_text(PRELUDE + textwrap.dedent(code))
    variables = f"WORLD_SIZE={count} MASTER_ADDR=127.0.0.1 MASTER_PORT=29500"
    one = f"{variables} {shlex.quote(sys.executable)} -u train.py"
    started = "".join(f"RANK={rank} {one} & " for rank in range(count))
    return ["sh", "-c", f"echo from the launcher; {started}wait"]
