"""Every socket of these tests is opened inside namespaces that they make."""

import tempfile
from pathlib import Path

import pytest

from netlab import Lab
from tests.support import require, run


@pytest.fixture
def lab():
    tools = 'PATH="$PATH:/usr/sbin:/sbin"; ip link add net type bridge && nft list ruleset'
    works = run(["sh", "-c", 'unshare -Urn sh -c "$0"', tools]).returncode == 0
    require(works, "user namespaces, iproute2 and nftables")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as directory:
        with Lab(Path(directory)) as made:
            yield made
