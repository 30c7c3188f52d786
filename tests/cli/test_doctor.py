import json
from pathlib import Path

from tests.support import PLOTCAST, run, succeed

DOCTOR = [*PLOTCAST, "doctor"]


def test_a_healthy_host(lab):
    host = lab.host("desk")
    fingerprint = succeed(host.command([*PLOTCAST, "keygen"])).stdout.split()[3]
    table = succeed(host.command(DOCTOR, COLUMNS="200")).stdout
    for text in ("with CURVE", "would use 10.77.0.1", "it is loopback", "MiB free", fingerprint):
        assert text in table


def test_each_problem_has_its_remedy(lab):
    Path("key").write_text("junk")
    broken = {"PLOTCAST_LIBZMQ": "/none", "PLOTCAST_SHM_DIR": "/none", "PLOTCAST_DIR": "/proc/none"}
    result = run(lab.host("island", []).command([*DOCTOR, "--json", "--key", "key"], **broken))
    problems = {
        each["check"]: each["remedy"]
        for each in json.loads(result.stdout)
        if each["status"] in ("warning", "error")
    }
    remedies = {"PGM": "libzmq5", "multicast": "TCP", "runtime directory": "PLOTCAST_DIR"}
    remedies |= {"shared memory": "--shm-size", "key": "keygen", "front window": "ssh -X"}
    assert problems.keys() == remedies.keys()
    assert all(remedies[check] in remedy for check, remedy in problems.items())
    assert result.returncode == 1


def test_a_libzmq_without_pgm_does_not_hide_the_systems(lab):
    """As in a conda environment, whose own copy is found first by its name."""
    Path("lib").mkdir()
    compiler = ["cc", "-shared", "-x", "c", "-Wl,-soname,libzmq.so.5", "-o", "lib/libzmq.so.5", "-"]
    succeed(compiler, input="int zmq_has() { return 0; }")
    result = run(lab.host("desk").command([*DOCTOR, "--json"], LD_LIBRARY_PATH="lib"))
    assert [each["status"] for each in json.loads(result.stdout) if each["check"] == "PGM"] == [
        "ok"
    ]
