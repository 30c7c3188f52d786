"""Runs the `plotcast` command inside the test's process, which saves the time of its imports."""

import os
from unittest import mock

from click.testing import CliRunner

from plotcast.cli.main import main


def invoke(*words, **options):
    """Returns click's result. Commands set environment variables, which are restored."""
    with mock.patch.dict(os.environ):
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False, **options)


def command(*words, status=0, **options):
    result = invoke(*words, **options)
    assert result.exit_code == status, result.output
    return result
