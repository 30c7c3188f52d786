"""Cheaper ways to run the command, for tests that do not need its start-up or its real waits."""

import os
import sys
from unittest import mock

from click.testing import CliRunner

from plotcast.cli.main import main


def result_of(*words, **options):
    """Runs the command in this process. It may set environment variables, which are restored."""
    with mock.patch.dict(os.environ):
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False, **options)


def command(*words, status=0, **options):
    """Like `result_of`, and requires that exit status."""
    result = result_of(*words, **options)
    assert result.exit_code == status, result.output
    return result


def invoke(*words, status=0):
    """Like `command`, and returns the standard output."""
    return command(*words, status=status).stdout


def complaint_of(*words, status):
    """Like `invoke`, for a command that is refused. It returns the standard error."""
    return command(*words, status=status).stderr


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
