"""Real torchrun, Open MPI and Ray, each under `plotcast run` on hosts that the test makes."""

import re
import shutil
import sys

import pytest

import plotcast
from plotcast.sources.archive import Archive
from tests.actors import Actor, hear
from tests.integrations.conftest import OWN_PROCESSES, RUN, TORCHRUN, finish, script
from tests.support import ROOT, python, require, summary_of

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(300)]

RANKS = """
    import torch.distributed as dist
    dist.init_process_group("gloo")
    pub = plotcast.Publisher("job")
    for step in range(100):
        pub.scalar("x", dist.get_rank(), step)
    dist.barrier()
"""


def workers_of(summary):
    return [(each["run"], each["worker"], each["host"]) for each in summary["workers"]]


def test_the_ddp_example_is_one_run_with_labelled_ranks(node):
    job = [*TORCHRUN, "--nproc-per-node", "2", ROOT / "examples" / "torch_ddp.py"]
    finish(node.start([*RUN, "--strict", "--check", "falls(train/loss)", "--", *job]))
    summary = summary_of("out")
    assert workers_of(summary) == [("ddp", "0", "localhost"), ("ddp", "1", "localhost")]
    assert [each["count"] for each in summary["plots"]["train/loss"]["workers"]] == [200, 200]
    assert summary["plots"]["model/gradients/0.weight"]["workers"][0]["count"] == 10


@pytest.mark.parametrize("rendezvous", [["--standalone"], ["--master-port", "29500"]])
def test_an_elastic_restart_continues_the_lines_and_a_new_launch_does_not(node, rendezvous):
    job = script("""
        attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
        pub = plotcast.Publisher("job", record="runs")
        for step in range(50, 100) if attempt else range(70):
            pub.scalar("x", attempt, step)
        pub.flush()
        mark = f"{os.getppid()}-"
        open(mark + os.environ["RANK"], "w").close()
        while not (os.path.exists(mark + "0") and os.path.exists(mark + "1")):
            time.sleep(0.01)
        if not attempt:
            os._exit(1) if os.environ["RANK"] == "1" else time.sleep(60)
    """)
    for _ in range(2):
        finish(node.start([*TORCHRUN, *rendezvous, "--nproc-per-node=2", "--max-restarts=1", job]))
    board = plotcast.load("runs")
    assert (board.runs(), board.workers()) == (["job", "job (2)"], ["0", "1"])
    for run in board.runs():
        for rank in (0, 1):
            series = board.series("x", run=run, worker=rank)
            assert series.steps.tolist() == list(range(100))
            assert series.values.tolist() == [0] * 50 + [1] * 50


@pytest.mark.parametrize("way", ["tcp", "multicast", "shared disk"])
def test_run_gathers_a_two_node_job(lab, tmp_path, way):
    first, second = lab.host("first"), lab.host("second")
    master = first.addresses[0]
    job = [*TORCHRUN, "--nnodes=2", "--nproc-per-node=2", f"--master-addr={master}"]
    options, variables = {
        "tcp": (["--listen", "tcp://*:7000"], {"PLOTCAST_CONNECT": f"tcp://{master}:7000"}),
        "multicast": (["--multicast"], {"PLOTCAST_MULTICAST": "1"}),
        "shared disk": ([], {"PLOTCAST_RECORD": str(tmp_path / "runs")}),
    }[way]
    stranger = Actor(second, "Publisher('stranger', multicast=True)")
    stranger.log(0, 10, frames=False)
    train = script(
        RANKS + "    time.sleep(2)  # for the multicast beacons\n" if way == "multicast" else RANKS
    )
    checked = [*RUN, *options, "--record", "runs", "--check", "max(x) <= 2", "--"]
    here = first.start([*checked, *job, "--node-rank=0", train], GLOO_SOCKET_IFNAME="eth0")
    there = second.start([*job, "--node-rank=1", train], GLOO_SOCKET_IFNAME="eth0", **variables)
    finish(there)
    said = here.communicate(timeout=100)[1]
    assert (here.returncode, "1 of 1 check" in said) == (1, True), f"rank 3 went unchecked: {said}"
    hosts = ["first", "first", "second", "second"]
    assert workers_of(summary_of("out")) == [("job", str(n), hosts[n]) for n in range(4)]
    board = plotcast.load("runs")
    assert [board.series("x", worker=n).values.tolist() for n in range(4)] == [
        [n] * 100 for n in range(4)
    ]
    files = Archive([tmp_path / "runs"]).overviews
    assert sorted(f.identity.worker for f in files if not f.identity.stands_in) == list("0123")


def test_the_nodes_of_a_static_rendezvous_agree_on_ids_whatever_they_ran_before(lab):
    first, second = lab.host("first"), lab.host("second")
    train = script("""
        for fold in range(2):
            with plotcast.Publisher("job", record=False) as pub:
                pub.scalar("x", 1, 0)
            print(f"id={pub.id}", flush=True)
    """)
    job = [*TORCHRUN, "--nnodes=2", f"--master-addr={first.addresses[0]}"]
    ids = []
    for other in (second, lab.host("third")):
        nodes = [
            host.start([*job, f"--node-rank={n}", train]) for n, host in enumerate((first, other))
        ]
        here, there = (re.findall(r"id=(\w+)", finish(node)) for node in nodes)
        assert here == there
        ids += here
    assert len(set(ids)) == 4


def test_ranks_that_inherit_the_environment_dial_only_from_other_hosts(lab):
    """As under srun. The job enters the other host by itself."""
    login, compute = lab.host("login"), lab.host("compute")
    log = python("""
        with plotcast.Publisher("job") as pub:
            pub.scalar("x", 1)
            print(os.uname().nodename, "tcp" in [each.transport for each in pub.endpoints])
    """)
    srun = ["nsenter", "-t", str(compute.pid), "-n", "-u", "env", "RANK=1"]
    srun += [f"PLOTCAST_DIR={compute.variables['PLOTCAST_DIR']}", "PLOTCAST_RECORD=elsewhere"]
    job = python(f"import subprocess; [subprocess.run(c, check=True) for c in {[log, srun + log]}]")
    said = finish(login.start([*RUN, "--listen", "tcp://eth0:0", "--", *job]))
    assert "login False\ncompute True\n" in said
    assert workers_of(summary_of("out")) == [("job", "0", "login"), ("job", "1", "compute")]
    assert plotcast.load("out").workers() == ["0", "1"]


def test_a_port_in_use_shows_before_the_job_starts(node):
    holder = node.start([*RUN, "--listen", "tcp://*:7000", "--", "cat"])
    hear(holder, "waiting for data")
    second = node.start([*RUN, "--listen", "tcp://*:7000", "--", "echo", "started"])
    printed, said = second.communicate(timeout=60)
    assert (second.returncode, printed, "already in use" in said) == (2, "", True)
    finish(holder)


def test_open_mpi_names_ranks_and_launches_also_inside_a_slurm_job(node):
    require(shutil.which("mpirun"), "Open MPI")
    job = script('plotcast.Publisher("job", record="runs").scalar("x", 1)')
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    in_batch = ["-x", "SLURM_JOB_ID=7", "-x", "SLURM_PROCID=0"]
    for _ in range(2):
        finish(node.start([*mpirun, *in_batch, sys.executable, job]))
    board = plotcast.load("runs")
    assert {run: board.workers(run=run) for run in board.runs()} == {
        "job": ["0", "1"],
        "job (2)": ["0", "1"],
    }


@pytest.mark.alone
def test_the_ray_example_loses_nothing(node):
    finish(node.start([*RUN, "--", sys.executable, ROOT / "examples" / "ray_tasks.py"]))
    summary = summary_of("out")
    assert summary["runs"] == ["rates"]
    for rate in (0.01, 0.03, 0.1):
        assert [w["count"] for w in summary["plots"][f"loss/rate {rate}"]["workers"]] == [50]
        assert len(plotcast.load("out").series(f"loss/rate {rate}")) == 50
    assert len(plotcast.load("out").latest("final loss").data) == 3


@pytest.mark.alone
def test_a_busy_ray_task_loses_nothing_to_the_shutdown_right_after_it(node):
    job = script("""
        import ray

        @ray.remote
        def train(pub):
            for step in range(2000):
                pub.scalar("x", step, step)
                time.sleep(0.0005)

        ray.init(num_cpus=1)
        ray.get(train.remote(pub := plotcast.Publisher("job")))
        time.sleep(0.05)  # for an overloaded machine; the next regular write may be 0.5 s away
        ray.shutdown()
    """)
    finish(node.start([*RUN, "--", sys.executable, job]))
    assert summary_of("out")["plots"]["x"]["workers"][0]["count"] == 2000
    assert len(plotcast.load("out").series("x")) == 2000


def test_ray_tasks_are_one_run_unless_their_configs_differ(node):
    job = script("""
        import ray

        @ray.remote
        def train(config):
            with plotcast.Publisher("job", config=config, record=RECORD) as pub:
                pub.scalar("x", 1, 0)
                return pub.id

        RECORD = os.path.abspath("runs")
        ray.init(num_cpus=1)
        ids = ray.get([train.remote({"lr": lr}) for lr in (1, 2, 1)])
        assert ids[0] == ids[2] != ids[1]
    """)
    finish(node.start([sys.executable, job]))
    assert sorted((each.config["lr"], len(each.workers)) for each in plotcast.runs("runs")) == [
        (1, 2),
        (2, 1),
    ]


def test_a_restarted_ray_actor_continues_its_line(node):
    job = script("""
        import ray

        @ray.remote(max_restarts=1, max_task_retries=-1)
        class Learner:
            def __init__(self):
                self.pub = plotcast.Publisher("job", record=RECORD)
            def train(self, steps):
                for step in steps:
                    self.pub.scalar("x", step, step)
                return self.pub.flush(), os.getpid()

        RECORD = os.path.abspath("runs")
        ray.init(num_cpus=1)
        learner = Learner.options(name="learner").remote()
        _, first = ray.get(learner.train.remote(range(5)))
        ray.kill(learner, no_restart=False)
        while ray.get(learner.train.remote([]))[1] == first:
            time.sleep(0.05)
        ray.get(learner.train.remote(range(3, 8)))
    """)
    finish(node.start([sys.executable, job]))
    board = plotcast.load("runs")
    assert (board.runs(), board.workers()) == (["job"], ["learner"])
    assert board.series("x").steps.tolist() == list(range(8))


def runs_and_workers():
    return [sorted(each.load().workers()) for each in plotcast.runs("runs")]


def test_mpich_names_ranks_and_launches_also_through_a_shell(node):
    require(shutil.which("mpiexec.hydra"), "MPICH")
    job = script("""
        time.sleep(int(os.environ["PMI_RANK"]))  # so that the two need never be alive together
        plotcast.Publisher("job", record="runs").scalar("x", 1)
    """)
    for _ in range(2):
        finish(
            node.start(["mpiexec.hydra", "-n", "2", "sh", "-c", f"{sys.executable} {job}; true"])
        )
    assert runs_and_workers() == [["0", "1"]] * 2


def test_ranks_that_share_only_an_address_are_one_run_and_the_next_job_another(lab):
    job = script('plotcast.Publisher("job", record="runs").scalar("x", 1, 0)')
    for attempt in "ab":  # on new hosts each time, as in containers
        for rank in "01":
            host = lab.host(attempt + rank)
            finish(host.start([sys.executable, job], RANK=rank, MASTER_ADDR="master"))
    assert runs_and_workers() == [["0", "1"]] * 2


@pytest.mark.parametrize("nodes", [1, 2])
def test_lightnings_own_ddp_is_one_run_with_a_worker_for_each_rank(lab, nodes):
    job = script(f"""
        import lightning, torch
        pub = plotcast.Publisher("job", record="runs")

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)
            def training_step(self, x):
                pub.scalar("rank", self.global_rank, self.global_step)
                return self.layer(x).sum()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        ddp = dict(strategy="ddp", devices={2 // nodes}, num_nodes={nodes})
        trainer = lightning.Trainer(max_epochs=1, logger=False, **ddp)
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(4, 1)))
    """)
    hosts = [lab.host(name) for name in ("first", "second")[:nodes]]
    meeting = {"MASTER_ADDR": hosts[0].addresses[0], "MASTER_PORT": "29500", "WORLD_SIZE": "2"}
    started = []
    for number, host in enumerate(hosts):
        variables = meeting | {"NODE_RANK": str(number)} if nodes > 1 else {}
        started.append(host.start([sys.executable, job], GLOO_SOCKET_IFNAME="eth0", **variables))
    for each in started:
        finish(each, 250)
    board = plotcast.load("runs")
    assert runs_and_workers() == [["0", "1" if nodes == 1 else "node1-0"]]
    assert [board.latest("rank", worker=each).value for each in board.workers()] == [0, 1]


@pytest.mark.alone
@pytest.mark.parametrize("is_old", [False, True])
def test_ray_tasks_on_two_hosts_are_one_run(lab, is_old):
    """Up to 2.53, Ray has no `get_session_name`."""
    head, other = lab.host("head"), lab.host("other")
    address = f"{head.addresses[0]}:6379"
    job = script(f"""
        import ray
        RECORD = os.path.abspath("runs")

        def train():
            if {is_old}:
                del ray.runtime_context.RuntimeContext.get_session_name
            with plotcast.Publisher("job", record=RECORD) as pub:
                pub.scalar("x", 1, 0)

        ray.init("{address}")
        tasks = [ray.remote(resources={{name: 1}})(train).remote() for name in ("head", "other")]
        ray.get(tasks, timeout=100)
    """)
    ray = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--num-cpus=1"]
    ray += ["--object-store-memory=100000000", "--disable-usage-stats"]
    roles = {head: ["--head", "--include-dashboard=false"], other: [f"--address={address}"]}
    nodes = []
    for host, role in roles.items():
        host.variables |= {"RAY_TMPDIR": str(lab.directory), "PYTHONUNBUFFERED": "1"}
        own = [f"--node-ip-address={host.addresses[0]}", f'--resources={{"{host.name}": 1}}']
        nodes.append(host.start([*OWN_PROCESSES, *ray, *role, *own]))
        assert any("Ray runtime started" in line for line in nodes[-1].stdout)
    finish(head.start([sys.executable, job]))
    board = plotcast.load("runs")
    assert board.runs() == ["job"]
    assert sorted(board.status(worker=each).host for each in board.workers()) == ["head", "other"]
