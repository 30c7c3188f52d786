"""Each commit in releases.txt, as scripts/test installs it from git."""

import json
import sys
from pathlib import Path

import pytest

from tests.support import require, succeed

HERE = Path(__file__).parent
RELEASES = (HERE / "releases.txt").read_text().split()


class Version:
    """An installed plotcast. The programs in programs/ run on any version."""

    def __init__(self, python, commit=None):
        self.is_first = commit == RELEASES[0]
        """The release 4de8bda has no outcomes, no media, and only format version 1."""
        # Isolated, so that a release cannot import the checkout.
        self.python = [str(python), "-I"]
        self.plotcast = [*self.python, "-m", "plotcast"]

    def program(self, name, *arguments):
        return [*self.python, str(HERE / "programs" / f"{name}.py"), *map(str, arguments)]

    def answer(self, name, *arguments):
        result = succeed(self.program(name, *arguments))
        assert result.stderr == ""
        return json.loads(result.stdout)


TODAY = Version(sys.executable)


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    environment = Path(sys.prefix, "releases", request.param)
    found = list(environment.glob("lib/*/site-packages/plotcast-*.dist-info/direct_url.json"))
    require(found, f"the release {request.param}; scripts/test installs it")
    assert json.loads(found[0].read_text())["vcs_info"]["commit_id"].startswith(request.param)
    return Version(environment / "bin" / "python", request.param)
