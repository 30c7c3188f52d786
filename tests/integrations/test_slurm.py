"""A real Slurm, with a controller and two nodes on hosts that the test makes."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import plotcast
from tests.integrations.conftest import OWN_PROCESSES, RUN, finish, script
from tests.support import require, summary_of, wait_until

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(300)]

CONFIG = """
ClusterName=test
SlurmctldHost=login({addresses[0]})
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation={place}
SlurmdSpoolDir={place}/%n
SlurmctldPidFile={place}/controller.pid
SlurmdPidFile={place}/%n.pid
SlurmctldLogFile={place}/controller.log
SlurmdLogFile={place}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
ReturnToService=2
KillWait=5
LaunchParameters=disable_send_gids
SchedulerParameters=batch_sched_delay=0,sched_interval=1
AuthInfo=cred_expire=5
NodeName=first NodeAddr={addresses[1]}
NodeName=second NodeAddr={addresses[2]}
PartitionName=all Nodes=ALL Default=YES
"""
# In a user namespace no process may set its groups, which Slurm does before each task.
KEEP_GROUPS = "int setgroups() { return 0; } int initgroups() { return 0; }"


class Cluster:
    def __init__(self, lab):
        self.login, *_ = hosts = [lab.host(name) for name in ("login", "first", "second")]
        place, addresses = lab.directory / "slurm", [host.addresses[0] for host in hosts]
        place.mkdir()
        (place / "slurm.conf").write_text(CONFIG.format(place=place, addresses=addresses))
        library = place / "groups.so"
        compiler = ["cc", "-shared", "-x", "c", "-o", library, "-"]
        subprocess.run(compiler, input=KEEP_GROUPS, text=True, check=True)
        for host in hosts:
            host.variables["SLURM_CONF"] = str(place / "slurm.conf")
            daemon = "slurmctld" if host is self.login else "slurmd"
            quiet = ["sh", "-c", 'exec "$@" >/dev/null 2>&1', "-"]
            host.start([*quiet, *OWN_PROCESSES, daemon, "-D"], LD_PRELOAD=str(library))
        # srun hands on its variables, but each host has a runtime directory of its own.
        own = f"PLOTCAST_DIR={lab.directory}/$SLURMD_NODENAME"
        self.srun = ["srun", "-N2", "sh", "-c", f"{own} exec {sys.executable} train.py"]
        wait_until(lambda: self.login.shell("sinfo -hNo %T || true").split() == ["idle"] * 2, 60)

    def submit(self):
        Path("job.sh").write_text(f"#!/bin/sh\n{shlex.join(self.srun)}\n")
        return self.login.shell("sbatch --parsable --requeue -N2 job.sh").strip()

    def is_idle(self):
        return not self.login.shell("squeue -h")


@pytest.fixture
def cluster(lab):
    require(shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"), "Slurm")
    return Cluster(lab)


def test_each_srun_is_one_run_that_plotcast_run_gathers(cluster):
    script('plotcast.Publisher("job").scalar("x", int(os.environ["SLURM_PROCID"]), 0)')
    for _ in range(2):
        finish(cluster.login.start([*RUN, "--listen", "tcp://eth0:0", "--", *cluster.srun]))
        workers = [(each["worker"], each["host"]) for each in summary_of("out")["workers"]]
        assert (summary_of("out")["runs"], workers) == (["job"], [("0", "first"), ("1", "second")])
    assert len({each.id for each in plotcast.runs("out")}) == 2


def test_a_requeued_job_continues_its_run_and_a_cancelled_one_keeps_its_points(cluster):
    script("""
        attempt = int(os.environ.get("SLURM_RESTART_COUNT", 0))
        pub = plotcast.Publisher("job", record="runs")
        for step in range(50, 100) if attempt else range(70):
            pub.scalar("x", attempt, step)
        pub.flush()
        open(f"{attempt}-{os.environ['SLURM_PROCID']}.mark", "w").close()
        time.sleep(200)
    """)
    job = cluster.submit()
    wait_until(lambda: len(list(Path().glob("0-*.mark"))) == 2, 60)
    cluster.login.shell(f"scontrol requeue {job}")
    wait_until(lambda: len(list(Path().glob("1-*.mark"))) == 2, 100)
    assert [each.outcome for each in plotcast.runs("runs")] == ["running"]
    cluster.login.shell(f"scancel {job}")
    wait_until(cluster.is_idle, 60)
    wait_until(lambda: [each.outcome for each in plotcast.runs("runs")] == ["killed"], 100)
    board = plotcast.load("runs")
    for rank in (0, 1):
        assert board.series("x", worker=rank).values.tolist() == [0] * 50 + [1] * 50
