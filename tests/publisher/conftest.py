import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import python

_JOB_SECONDS = 100


class Forker:
    """Runs scripts that start with plotcast imported. See forker/sitecustomize.py."""

    def __init__(self, directory):
        self.script = directory / "job.py"
        self._process = None

    def __call__(self, code, *, imports=True):
        """Runs `code` to its end, in the test's directory and environment.

        With `imports`, it begins with those that `python` gives a job.
        """
        self.script.write_text(python(code)[-1] if imports else code)
        self._process = process = self._process or subprocess.Popen(
            [sys.executable, self.script],
            env=os.environ | {"PYTHONPATH": str(Path(__file__).with_name("forker"))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        printed = self.script.with_name("stdout")
        print(
            json.dumps([os.getcwd(), dict(os.environ), str(printed)]),
            file=process.stdin,
            flush=True,
        )
        if not select.select([process.stdout], [], [], _JOB_SECONDS)[0]:
            self.close()
            pytest.fail("the job did not end in time")
        status, said = json.loads(process.stdout.readline())
        return subprocess.CompletedProcess(self.script, status, printed.read_text(), said)

    def close(self):
        process, self._process = self._process, None
        if process:
            with process:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def run_script(tmp_path_factory):
    forker = Forker(tmp_path_factory.mktemp("forker"))
    yield forker
    forker.close()
