"""Follows each page as a reader would: saves its files, and runs its code and commands in order."""

import contextlib
import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path
from textwrap import dedent

import click
import numpy as np
import pytest

import plotcast
from doc_examples import blocks_of, patched
from fuzzing.log_files import mlflow_database, wandb_file, wandb_row
from plotcast.cli.main import main
from tests.actors import hear
from tests.recordings.samples import publishing
from tests.support import ROOT, run, summary_of, wait_until

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {page: blocks_of(page) for page in PAGES}
WITH_FRAMEWORKS = ("integrations.md", "tutorial.md")
# These install things, or need a cluster or a second machine. Their options are still parsed.
NOT_RUN = re.compile(r"^(pip|export|scripts/\w+) |\b(ssh|srun|mpirun|docker) |--nnodes|/shared/")
NEEDS_TERMINAL = "--terminal"  # tests/viewer/fronts/terminal runs those

JOB = """
import numpy as np
import plotcast

pub = plotcast.Publisher("mnist", config={"lr": 0.1})
for step in range(1000):
    pub.scalars({"train/loss": 1 / (step + 1), "val/acc": step / 1000}, step)
pub.image("samples", np.eye(8), 500)
"""

# What a short example takes for granted, by a word that it has.
GIVEN = {
    "": "import numpy as np, plotcast",
    "pub.": """
        pub = plotcast.Publisher("docs")
        loss, acc, step, generated = 0.5, 0.9, 1, "some text"
        words = names = ["a", "b", "c"]
        array = matrix = rows = data = np.arange(9.0).reshape(3, 3)
        batch, (counts, edges) = np.zeros((2, 3, 8, 8)), np.histogram(array)
        x = y = values = fpr = tpr_cat = tpr_dog = [0, 0.5, 1]
        y_true = y_pred = classes = [0, 1, 2]
    """,
    "named_parameters": """
        class model:
            named_parameters = lambda: [("weight", array)]
    """,
    "pub.figure": "import matplotlib.figure; figure = matplotlib.figure.Figure()",
    "pub.watch": """
        import torch
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
    """,
    "lightning.Trainer": "import lightning",
    "transformers.Trainer": """
        import torch, transformers
        model, arguments = torch.nn.Linear(4, 1), transformers.TrainingArguments("checkpoints")
    """,
    "accelerate.Accelerator": "import accelerate",
    "ray.tune": "import ray.tune",
    "set_logger": "from stable_baselines3 import A2C; model = A2C('MlpPolicy', 'CartPole-v1')",
    "model.fit": """
        import keras
        model, x, y = keras.Sequential([keras.layers.Dense(1)]), np.ones((8, 2)), np.ones(8)
        model.compile("sgd", "mse")
    """,
    "plotcast_board": f"def train(epochs): exec({JOB!r})",
}


def cases():
    for page, blocks in BLOCKS.items():
        if any(block.language in ("python", "sh") for block in blocks):
            marks = [pytest.mark.frameworks] if page.name in WITH_FRAMEWORKS else []
            yield pytest.param(page, id=page.name, marks=marks)


def make_the_files_that_pages_name(page):
    Path("train.py").write_text(JOB)
    Path("checks.txt").write_text("falls(train/loss)")
    Path("examples").symlink_to(ROOT / "examples")
    Path("training.log").write_text('{"step": 1, "loss": 2}\n{"step": 2, "loss": 1}\n')
    Path("lightning_logs/version_3").mkdir(parents=True)
    Path("lightning_logs/version_3/metrics.csv").write_text("step,train_loss\n1,2\n2,1\n")
    if page.name == "importing.md":  # Elsewhere, they would be among the runs in the directory.
        Path("wandb/latest-run").mkdir(parents=True)
        printed = {"output_raw": {"line": "hello\n"}}
        records = [{"run": {"run_id": "a"}}, wandb_row(0, 1e9, loss=1), printed, {"exit": {}}]
        Path("wandb/latest-run/run-a.wandb").write_bytes(wandb_file(records))
        one_run = ("runs", ("a", "a", "FINISHED", 10**12, "active", 1))
        mlflow_database(Path("mlflow.db"), [("experiments", (1, "e", "active")), one_run])
    for place in ("runs/mnist", "runs/old"):
        with publishing("mnist", record=place) as pub:
            for step in range(1000):
                pub.scalars({"train/loss": 1 / (step + 1), "val/acc": step / 1000}, step)
            pub.image("samples", np.eye(8), 500)


def run_python(host, code):
    code = "\n".join([*(dedent(given) for word, given in GIVEN.items() if word in code), code])
    if "plotcast.show" in code:
        book = f"nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell({code!r})])"
        code = f"import nbclient, nbformat; nbclient.execute({book})"
    Path("example.py").write_text(code)
    runner = ["-m", "pytest"] if "def test_" in code else []
    result = run(host.command([sys.executable, *runner, "example.py"]), timeout=200)
    assert result.returncode == 0, code + result.stdout + result.stderr


def run_command(host, command):
    words = shlex.split(command.rstrip("&"), comments=True)
    if words[:2] in (["plotcast", "view"], ["plotcast", "relay"]):
        watch_for_a_moment(host, words)
        return
    result = run(host.command(["bash", "-c", command]), timeout=200)
    status = re.search(r"# exits with (\d)", command)
    assert result.returncode == (int(status[1]) if status else 0), command + result.stderr


def watch_for_a_moment(host, words):
    """Until it has drawn the files that it was given, or says that it is ready."""
    out = Path(f"viewed-{os.urandom(4).hex()}")
    process = host.start(words, PLOTCAST_OUT=str(out))
    if "--where" in words or any(map(os.path.exists, words[2:])):
        wait_until(lambda: (out / "summary.json").exists() and summary_of(out)["plots"])
    else:
        ready = "showing plots" if "--web" in words else "waiting for data"
        hear(process, "relaying through" if words[1] == "relay" else ready)
    process.terminate()
    said = process.communicate(timeout=60)[1]
    assert process.returncode in (0, 128 + signal.SIGTERM), said


@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", list(cases()))
def test_the_examples_run(lab, tmp_path, page):
    host = lab.host("localhost")  # some examples listen on every interface
    tools = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    host.variables |= {"PATH": tools, "CI": "true", "PLOTCAST_STRICT": "1"}
    host.variables |= {"GLOO_SOCKET_IFNAME": "lo", "KERAS_BACKEND": "torch"}
    host.variables |= dict.fromkeys(("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"), str(tmp_path))
    if page.name == "README.md" or not any(block.file for block in BLOCKS[page]):
        make_the_files_that_pages_name(page)
    for number, block in enumerate(BLOCKS[page]):
        host.variables["PLOTCAST_KEY"] = str(tmp_path / f"key-{number}")
        if block.file:
            (saved := Path(block.file)).write_text(block.text)
        elif block.language == "diff":
            saved.write_text(patched(saved.read_text(), block.text))
        elif block.language == "python":
            run_python(host, block.text)
        elif block.language == "sql":
            run_python(host, f"import duckdb; assert duckdb.sql({block.text!r}).fetchall()")
        elif block.language == "sh":
            for command in (each for each in block.commands if not NOT_RUN.search(each)):
                if NEEDS_TERMINAL not in command:
                    run_command(host, command)
    if page.name == "tutorial.md":
        check_what_the_tutorial_says()


def check_what_the_tutorial_says():
    assert plotcast.load("runs").runs() == ["digits lr=0.1", "digits lr=2"]
    assert len(Path("digits.csv").read_text().splitlines()) == 1 + 1000 + 20
    plots = json.loads(Path("out/summary.json").read_text())["plots"]
    failed = {plot["name"]: plot["failed_checks"] for plot in plots}
    assert "last(val/acc) >= 0.85" in failed["val/acc"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_block_has_a_known_language_and_each_command_parses(page):
    assert {block.language for block in BLOCKS[page]} <= {"python", "sh", "sql", "diff", "text"}
    for block in (each for each in BLOCKS[page] if each.language == "sh"):
        for words in (shlex.split(each.rstrip("&"), comments=True) for each in block.commands):
            if words[0] == "plotcast":
                parse(words)


def parse(words):
    command = main.commands[words[1]]
    with contextlib.closing(click.Context(command, **command.context_settings)) as context:
        command.make_parser(context).parse_args(words[2:])


def test_the_parse_notices_a_wrong_flag():
    with pytest.raises(click.NoSuchOption):
        parse(["plotcast", "view", "--webb"])
