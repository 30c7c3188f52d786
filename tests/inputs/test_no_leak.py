"""A real job that is careless with its secrets, and all that plotcast writes about it."""

import json
import sys
from pathlib import Path

import plotcast
from tests.inputs.test_secrets import drawn
from tests.support import PLOTCAST, run, succeed
from tests.viewer.fronts.test_notifier import hook  # noqa: F401 (a fixture)

JOB = """
import os, subprocess, sys
import plotcast
from plotcast.integrations.tensorboard import SummaryWriter

variable, argument = os.environ["SERVICE_TOKEN"], sys.argv[2]
setting, result, passed = open(os.environ["OTHERS"]).read().split()
config = {"about": f"uses {setting}", "api_key": setting, "drop_token": 0.1}
with SummaryWriter("logs") as writer:
    writer.add_hparams(config, {}, run_name=".")
with plotcast.Publisher("job", config=config, tags=[f"by-{variable}"]) as pub:
    pub.scalar("loss", 1.0)
    pub.set_summary({"hf_token": result})
    pub.text("arguments", f"|token|{argument}|")
    pub.table("answers", [["a", f"my key is {result}"]])
    pub.plot("custom", lambda ax: int(os.environ["SERVICE_TOKEN"]))
    pub.alert("." * 480 + f" {variable}")
    command = [sys.executable, "-c", "1/0", "--token", passed, variable, argument, setting, result]
    subprocess.run(command, check=True)
"""


def test_no_part_of_a_secret_is_in_anything_that_plotcast_writes(hook, monkeypatch, runtime):  # noqa: F811
    secrets = [drawn(40, seed=seed) for seed in range(5)]
    monkeypatch.setenv("SERVICE_TOKEN", secrets[0])
    monkeypatch.setenv("OTHERS", str(others := runtime.parent / "others"))
    others.write_text(" ".join(secrets[2:]))
    Path("job.py").write_text(JOB)
    job = [sys.executable, "job.py", "--hub-token", secrets[1]]
    ran = run([*PLOTCAST, "run", "--headless", "--out", "out", "--notify", hook.url, "--", *job])
    assert ran.returncode == 1, ran.stderr
    succeed([*PLOTCAST, "export", "./out", "--out", "report.html"])
    written = {
        "why": run([*PLOTCAST, "why", "./out"]).stdout,
        "runs": succeed([*PLOTCAST, "runs", "./out", "--json"]).stdout,
        "report": Path("report.html").read_text(),
        "summary": Path("out/summary.json").read_text(),
        "posts": json.dumps(hook.posts),
    }
    for place, text in written.items():
        assert "CalledProcessError" in text, place
    assert "This plot raised ValueError" in written["summary"]
    # A recording is compressed, so what it holds is also read back.
    board = plotcast.load("./out")
    written["text"] = board.latest("arguments").text
    written["table"] = str(board.latest("answers").rows)
    written["hparams"] = str(board.latest("hparams").rows)
    for path in filter(Path.is_file, Path().rglob("*")):
        written[str(path)] = path.read_bytes().decode("latin-1")
    parts = [secret[start : start + 10] for secret in secrets for start in range(0, 31, 5)]
    assert [place for place, text in written.items() if any(part in text for part in parts)] == []
    assert [found.config["drop_token"] for found in plotcast.runs("./out")] == [0.1, 0.1]


def test_the_command_is_masked_once_a_later_config_names_the_secret():
    code = "import sys, plotcast\npub = plotcast.Publisher()\npub.scalar('x', 1)\npub.flush()\n"
    Path("job.py").write_text(code + "pub.set_config({'token': sys.argv[1]})\n")
    succeed([sys.executable, "job.py", drawn(40)])
    assert plotcast.runs()[0].provenance["command"].endswith("job.py '***'")


def test_the_config_of_another_tools_log_is_masked():
    Path("logs").mkdir()
    Path("logs/metrics.csv").write_text("step,loss\n0,1\n1,0.5\n")
    Path("logs/hparams.yaml").write_text(f"a: b {drawn(40)}\nhf_token: {drawn(40)}\nlr: 0.1\n")
    (found,) = json.loads(succeed([*PLOTCAST, "runs", "./logs", "--json"]).stdout)
    assert found["config"] == {"a": "b ***", "hf_token": "***", "lr": 0.1}
