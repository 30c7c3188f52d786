"""A run keeps its own modules as it imported them: masked, once, and nothing else."""

import os
import random
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import plotcast
from plotcast.analysis.code import code_of
from plotcast.inputs.secrets import masked_source
from plotcast.recordings.shared_code import FOLDER
from plotcast.sources.opening import open_archive
from tests.cli.running import command
from tests.support import PLOTCAST, poll_until, run, succeed, tell

RUN = [*PLOTCAST, "run", "--headless", "--"]
DATA = "def load():\n    return 1\n"
LOGS = "import plotcast\nwith plotcast.Publisher('job'{}) as pub:\n    pub.scalar('loss', 1)\n"
# A thread of its own reads the modules, and a flush does not wait for that one.
UNTIL_READ = """
import time
from plotcast.publisher.monitor.process import this_monitor
def until_read():
    deadline = time.monotonic() + 30
    while "modules/0" not in this_monitor().facts:
        assert time.monotonic() < deadline
        time.sleep(0.01)
"""


def write(**files):
    for name, text in files.items():
        path = Path(name.replace("__", "/") + ".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))


def filler(seed, size):
    """Returns source that hardly compresses."""
    chance = random.Random(seed)
    return "".join(f"# {chance.getrandbits(128):039d}\n" for _ in range(size // 42))


def only_run(*sources):
    [found] = plotcast.runs(*sources)
    return found


def test_it_keeps_the_imported_modules_and_no_other_file():
    train = "import data, nets.mlp\n" + LOGS.format("") + "    import late\n"
    write(train=train, data=DATA, nets__mlp="WIDTH = 3\n", late="", unused="x = 1\n")
    Path("data.py").write_bytes("# coding: latin-1\r\nNAME = 'é'\r\n".encode("latin-1"))
    Path(".env").write_text("A=1\n")
    succeed([sys.executable, "train.py"])
    assert only_run().code == {
        "train.py": train,
        "data.py": "# coding: latin-1\nNAME = 'é'\n",
        "nets/mlp.py": "WIDTH = 3\n",
        "late.py": "",
    }
    packages = code_of(open_archive([]).runs, only_run().id).packages
    assert packages["numpy"] == np.__version__
    assert not packages.keys() & {"data", "os", "matplotlib"}


@pytest.mark.parametrize("words", [["project/tools/train.py"], ["link/tools/train.py"], None])
def test_paths_are_relative_to_the_project_however_it_is_started(words):
    write(project__tools__train="import data\n" + LOGS.format(""), project__data=DATA)
    Path("project/pyproject.toml").touch()
    os.symlink("project", "link")
    variables = os.environ | {"PYTHONPATH": "link", "PLOTCAST_RECORD": os.path.abspath("r")}
    place = None if words else "project"
    succeed([sys.executable, *(words or ["-m", "tools.train"])], env=variables, cwd=place)
    assert list(only_run("r").code) == ["data.py", "tools/train.py"]


def test_an_edit_while_it_runs_changes_neither_this_run_nor_the_next_of_its_process():
    trials = """
        import data, importlib, plotcast
        for trial in range(3):
            with plotcast.Publisher(f"trial{trial}") as pub:
                if trial == 0:
                    until_read()
                    open("data.py", "w").write("edited = True\\n")
            if trial == 1:
                importlib.reload(data)
        """
    write(data=DATA, train=UNTIL_READ + textwrap.dedent(trials))
    succeed([sys.executable, "train.py"])
    texts = [found.code["data.py"] for found in plotcast.runs()]
    assert texts == [DATA, DATA, "edited = True\n"]


def test_a_file_that_was_edited_before_it_could_be_read_is_never_passed_off_as_the_original(caplog):
    edits = "open('data.py', 'a').write('x = 2')\nopen('train.py', 'a').write('# a remark')\n"
    # An edit in a process's first 15 ms counts as one before its start. This import takes longer.
    imports = "import data\nfrom plotcast import Publisher\n"
    write(data=DATA, train=f"{imports}{edits}{LOGS.format('')}")
    succeed([sys.executable, "train.py"])
    assert list(only_run().code) == ["train.py"]
    assert "lacks the text of data.py (it changed on disk" in caplog.text


@pytest.mark.slow
def test_an_unchanged_script_that_fails_in_an_import_shows_that_line_after_an_edit():
    write(train="import data\n", data="size = 0\nrows = 1 / size\n")
    assert run([*RUN, sys.executable, "train.py"]).returncode == 1
    write(data="mended = True\n")
    found = only_run()
    assert found.code == {"train.py": "import data\n", "data.py": "size = 0\nrows = 1 / size\n"}
    assert found.error.source == "rows = 1 / size"
    assert "\n    2 | rows = 1 / size\n" in command("why", status=1).stdout


def test_a_killed_job_has_its_code():
    waits = "    until_read(); pub.flush(30); print(); input()"
    write(data=DATA, train=f"import data\n{UNTIL_READ}{LOGS.format('')}{waits}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-u", "train.py"], **pipes) as job:
        job.stdout.readline()
        job.kill()
    assert only_run().code["data.py"] == DATA


def test_a_viewer_has_the_line_of_a_job_that_records_nothing():
    def has_code(board):
        runs = board._catalog.runs
        return any(code_of(runs, run_id).texts for run_id in runs.ids())

    write(train=LOGS.format(", record=False") + "    input()\n    raise KeyError('label')\n")
    with plotcast.Subscriber() as sub:
        with subprocess.Popen(
            [sys.executable, "train.py"], stdin=subprocess.PIPE, text=True
        ) as job:
            poll_until(sub, has_code)  # A job that ends waits only 2 s for its viewers.
            tell(job)
            while job.poll() is None:
                sub.poll(0.05)
        poll_until(sub, lambda board: board.findings())
        assert [finding.source for finding in sub.board.findings()] == ["raise KeyError('label')"]


@pytest.mark.parametrize(("argument", "variable"), [(", code=False", "1"), ("", "0")])
def test_it_can_be_turned_off(argument, variable):
    write(train=filler(0, 20_000) + LOGS.format(argument))
    succeed([sys.executable, "train.py"], env=os.environ | {"PLOTCAST_CODE": variable})
    assert only_run().code == {}
    assert not Path("plotcast-runs", FOLDER).exists()


@pytest.mark.slow
def test_exports_and_reports_have_only_the_line_that_a_finding_quotes():
    write(train="unquoted_name = 1\n" + LOGS.format("") + "    quoted_name = 1 / 0\n")
    run([sys.executable, "train.py"])
    for file in ("report.html", "values.csv", "values.json"):
        command("export", "--out", file)
        assert "unquoted_name" not in Path(file).read_text()
    assert "quoted_name = 1 / 0" in Path("report.html").read_text()
    assert "unquoted_name" not in command("runs", "--json").stdout


@pytest.mark.frameworks
def test_under_torchrun_one_rank_keeps_it_for_the_rank_that_fails(lab):
    write(data=DATA, train="import os, data\nassert os.environ['RANK'] == '0', 'no data'\n")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    place = ["--master-addr", "127.0.0.1"]
    assert run(lab.host("localhost").command([*RUN, *launcher, *place, "train.py"])).returncode == 1
    assert [f.identity.worker for f in open_archive([]).overviews if f.about.code] == ["0"]
    assert only_run().error.worker == "1"
    assert only_run().error.source == "assert os.environ['RANK'] == '0', 'no data'"


def test_only_the_lowest_rank_keeps_it():
    ranks = "pubs = [plotcast.Publisher('job', worker=rank) for rank in (2, 1, 3)]\n"
    write(train=f"import plotcast\n{ranks}for p in pubs: p.scalar('x', 1); p.flush(); p.flush()")
    succeed([sys.executable, "train.py"])
    assert [f.identity.worker for f in open_archive([]).overviews if f.about.code] == ["1"]
    assert list(only_run().code) == ["train.py"]


def test_a_sweep_stores_it_once_and_the_last_delete_removes_it(caplog):
    sweep = "for n in range(4):\n    plotcast.Publisher(f'trial{n}').close()\n"
    write(train=f"import plotcast, big\n{sweep}", big=(big := filler(0, 200_000)))
    succeed([sys.executable, "train.py"])
    files = list(Path("plotcast-runs").glob("*.plotcast"))
    assert max(file.stat().st_size for file in files) < 10_000
    assert len(os.listdir(folder := f"plotcast-runs/{FOLDER}")) == 1
    shutil.copytree("plotcast-runs", "copy")
    command("compact", "copy")
    assert [found.code["big.py"] == big for found in plotcast.runs("copy")] == [True] * 4
    assert only_run(shutil.copy(files[0], ".")).code == {}
    assert f"has its code in the folder {FOLDER}" in caplog.text
    command("delete", "--yes", "trial0", "trial1", "trial2")
    assert len(os.listdir(folder)) == 1
    command("delete", "--yes", "trial3")
    assert not os.path.exists(folder)


def test_it_stays_in_the_recording_if_it_cannot_be_stored_beside_it():
    write(train=(train := filler(0, 20_000) + LOGS.format("")))
    Path("plotcast-runs").mkdir()
    Path("plotcast-runs", FOLDER).touch()
    succeed([sys.executable, "train.py"])
    assert only_run().code == {"train.py": train}


@pytest.mark.slow
def test_past_the_budget_the_largest_files_are_left_out_and_named(caplog):
    modules = {f"m{n}": filler(n, 100_000 + 10_000 * n) for n in range(18)}
    flushes = "    until_read()\n    for _ in range(20): pub.flush(30)\n"  # Each masks some files.
    write(train=f"import {', '.join(modules)}\n{UNTIL_READ}{LOGS.format('')}{flushes}", **modules)
    succeed([sys.executable, "train.py"])
    code = only_run().code
    assert {"train.py", "m0.py", "m8.py"} <= code.keys()
    assert "m17.py" not in code
    assert all(code.get(f"{name}.py", text) == text for name, text in modules.items())
    assert "there is more code than is kept" in caplog.text
    assert sum(f.stat().st_size for f in Path("plotcast-runs", FOLDER).iterdir()) <= 2**20


def test_secrets_are_masked_also_those_that_only_the_config_gives_away():
    secret, other = "hf_" + "aB3" * 12, "plain-looking-value"
    train = f"HUB = '{secret}'\nwhat = '{other}'\n{LOGS.format('')}"
    write(train=train + "    pub.flush()\n    pub.set_config({'password': what})\n")
    succeed([sys.executable, "train.py"])
    assert only_run().code["train.py"].startswith("HUB = '***'\nwhat = '***'\n")


@pytest.mark.parametrize(
    ("source", "masked"),
    [
        ('login(token="s3cr3tValue99")', 'login(token="***")'),
        ("os.environ['WANDB_API_KEY'] = 'a1b2c3d4e5f6a7b8'", "os.environ['WANDB_API_KEY'] = '***'"),
        (f'wandb.login(key="{"3fa9" * 10}")', 'wandb.login(key="***")'),
        (
            'add("--api-key", type=str, default="Zk39dLq0aa")',
            'add("--api-key", type=str, default="***")',
        ),
        ('os.system("db --password hunter2x")', 'os.system("db --password ***")'),
        (
            f'KEY = """-----BEGIN PRIVATE KEY-----\n{"Ab1" * 20}\n{"Cd2" * 20}\n-----END"""',
            'KEY = """-----BEGIN PRIVATE KEY-----\n***\n***\n-----END"""',
        ),
        *(
            (source.replace("@", "q7Zp3Lk9Xw2Rt5Yb8Nc4"), source.replace("@", "***"))
            for source in (
                'api_key: str | None = "@"',
                'api_key: str = field(default="@")',
                'os.environ["WANDB_API_KEY"] = (\n    "@"\n)',
                'api_key = os.getenv("KEY") or "@"',
                'add("--api-key", help="key (private)", default="@")',
            )
        ),
        ('os.getenv("DB_PASSWORD", "Summer2024!")', 'os.getenv("DB_PASSWORD", "***")'),
        ('load(token=token, revision="0f3a9c1d7e5b42a8c6d0")', None),
        ("connect(secrets=secrets, token=args.token)", None),
        ('pad_token = "<pad>"\ndef f(token: str, password=None): return next_token', None),
        ('add("--eos-token", default="</s>")', None),
    ],
)
def test_masking_leaves_the_source_readable(source, masked):
    assert masked_source(source) == (masked or source)
