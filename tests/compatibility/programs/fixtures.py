"""Makes a release's fixtures in the working directory. Run it once, with that release's Python.

runs/ gets recordings of each outcome and an edit. journals/ gets what two kills left behind, before
any reader saw it: one with its recording, and one whose job died before it had made a file.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

START = """
import os, sys, plotcast
def log(pub, start, end, factor=1):
    for step in range(start, end):
        pub.scalar("loss", factor / (step + 1), step)
def open_run(name, **options):
    config = {"lr": 0.1, "model": {"layers": [8, 4]}}
    return plotcast.Publisher(name, **{"record": "runs", "config": config} | options)
"""
DIE = """
sys.setswitchinterval(100)
log(pub, 200, 300)
pub.text("note", "on its way", 299)
os.kill(os.getpid(), 9)
"""
JOBS = [
    """with open_run("finished", tags=["base"]) as pub:
    log(pub, 0, 300)
    pub.histogram("weights", counts=[1, 2], edges=[0, 1, 2])
    pub.matrix("matrix", [[7]])
    pub.set_summary({"best": 0.5})""",
    "with open_run('failed') as pub:\n    log(pub, 0, 300)\n    raise KeyError('label')",
    "with open_run('interrupted') as pub:\n    log(pub, 0, 300)\n    raise KeyboardInterrupt",
    "pub = open_run('exited')\nlog(pub, 0, 300)\nsys.exit(3)",
    "pub = open_run('unclosed')\nlog(pub, 0, 300)",
    f"pub = open_run('killed')\nlog(pub, 0, 200)\npub.flush(){DIE}",
    f"pub = open_run('resumed')\nlog(pub, 0, 200)\npub.flush(){DIE}",
    "with open_run('resumed', resume=True) as pub:\n    log(pub, 250, 400, factor=2)",
]
KILLS = {
    "begun": f"pub = open_run('job', record='begun')\nlog(pub, 0, 200)\npub.flush(){DIE}",
    "unborn": f"pub = open_run('job', record='unborn')\nlog(pub, 0, 200){DIE}",
}


def python(*arguments):
    subprocess.run([sys.executable, "-I", *arguments], check=False)


with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
    os.environ |= {"PLOTCAST_SHM_DIR": memory, "PLOTCAST_DIR": f"{memory}/runtime"}
    for job in JOBS:
        Path("train.py").write_text(START + job)
        python("train.py")
        python("-m", "plotcast", "runs", "runs")
    edit = ["--name", "renamed", "--tag", "kept", "--untag", "base", "--note", "A note."]
    python("-m", "plotcast", "edit", "finished", "--in", "runs", *edit)
    for name, job in KILLS.items():
        Path("train.py").write_text(START + job)
        python("train.py")
        (journal,) = Path(memory).glob("*.journal1")
        os.makedirs(f"journals/{name}", exist_ok=True)
        shutil.move(journal, f"journals/{name}/journal")
        if name == "begun":
            shutil.move(name, f"journals/{name}/runs")
        else:
            Path(f"journals/{name}/journal/recording-begun").unlink(missing_ok=True)
            shutil.rmtree(name, ignore_errors=True)
    os.remove("train.py")
