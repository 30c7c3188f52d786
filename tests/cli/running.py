"""Cheaper ways to run the command, for tests that do not need its start-up or its real waits."""

import sys

from click.testing import CliRunner

from plotcast.cli.main import main


def invoke(*words, status=0):
    """Runs a command that does not start a viewer in this process, and returns its output."""
    return _result_of(words, status).stdout


def complaint_of(*words, status):
    """Like `invoke`, for a command that is refused. It returns the standard error."""
    return _result_of(words, status).stderr


def _result_of(words, status):
    runner = CliRunner(env={"MPLBACKEND": "agg"})  # The command sets it, and this restores it.
    result = runner.invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def plotcast_with(module, **constants):
    """Returns the real command, with some constants of one module changed. Each must exist."""
    code = f"""
import {module} as module
assert vars(module).keys() >= {set(constants)!r}
vars(module).update({constants!r})
from plotcast.cli.main import main
main(prog_name="plotcast")
"""
    return [sys.executable, "-c", code]


BRIEF_VIEW = [*plotcast_with("plotcast.viewer.main_loop", LINGER_SECONDS=0.5), "view"]
"""`plotcast view`, except that it does not wait 5 s for another job once the last has ended."""
