"""Config, summary, tags and provenance."""

import argparse
import dataclasses
import enum
import json
import math
import os
import stat
import sys
from pathlib import Path

import numpy as np
import omegaconf
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast
from plotcast.inputs.configs import to_config
from tests.support import python, run, succeed, tell, wait_until

NESTED = {"lr": 0.1, "model": {"depth": 4, "sizes": [1, 2]}}


@dataclasses.dataclass
class Model:
    depth: int = 4
    sizes: tuple = (1, 2)


@dataclasses.dataclass
class Settings:
    lr: float
    model: Model


class Checked(pydantic.BaseModel):
    lr: float = 0.1
    model: dict = NESTED["model"]


def recorded(**options):
    plotcast.Publisher(**options).close()
    return plotcast.runs()[-1]


@pytest.mark.parametrize(
    "config",
    [
        NESTED,
        argparse.Namespace(
            lr=0.1, model=argparse.Namespace(depth=np.int8(4), sizes=np.array([1, 2]))
        ),
        Settings(0.1, Model()),
        Checked(),
        omegaconf.OmegaConf.create(
            {"lr": 0.1, "model": {"depth": 4, "sizes": [1, "${oc.decode:'2'}"]}}
        ),
    ],
    ids=lambda each: type(each).__name__,
)
def test_each_sort_of_config_stays_nested(config):
    assert recorded(config=config).config == NESTED


def test_what_has_no_json_form_becomes_its_text():
    class Broken:
        def __str__(self):
            raise RuntimeError

    loop = {}
    loop["self"] = loop
    config = {
        "path": Path("/data"), "limit": math.inf, "huge": 10**30, "kind": enum.Enum("Kind", "A").A,
        "function": len, "object": object(), "broken": Broken(), 3: {b"b", "a"}, "loop": loop,
        "weights": np.zeros((100, 100)), "missing": omegaconf.OmegaConf.create({"a": "???"}),
    }  # fmt: skip
    assert recorded(config=config).config == {
        "path": "/data", "limit": "inf", "huge": str(10**30), "kind": "A",
        "function": "<built-in function len>", "object": "<object object>", "broken": "<Broken>",
        "3": ["a", "b"], "loop": {"self": "…"}, "weights": "ndarray of shape (100, 100)",
        "missing": {"a": "???"},
    }  # fmt: skip


@given(
    st.dictionaries(
        st.text(),
        st.recursive(st.from_type(int | float | bytes | str | None), st.lists, max_leaves=10),
    )
)
def test_any_config_is_strict_json(config):
    json.dumps(to_config(config), allow_nan=False).encode()


def test_a_wrong_config_raises_at_the_start_and_is_a_warning_later(caplog):
    with pytest.raises(ValueError, match=r"a config is a dict.*not list"):
        plotcast.Publisher(config=[1])
    with pytest.raises(ValueError, match="a tag must be a str"):
        plotcast.Publisher(tags=[1])
    with plotcast.Publisher(config={"lr": 1, "vocabulary": ["word"] * 100_000}) as pub:
        pub.set_config("lr=2")
        pub.set_summary(0.5)
    assert plotcast.runs()[0].config == {"lr": 1, "vocabulary": "(too large)"}
    for text in ("leaves out 'vocabulary'", "a config is a dict", "set_summary() takes a dict"):
        assert text in caplog.text


def test_a_config_is_a_snapshot_and_merges():
    config = {"model": {"depth": 4}}
    with plotcast.Publisher(config=config, tags=("a", "b", "a")) as pub:
        config["model"]["depth"] = 5
        pub.scalar("x", 1, 0)
        pub.set_config({"model": {"width": 8}})
        assert pub.flush(30)
        (live,) = plotcast.runs()
    assert (live.config, live.tags) == ({"model": {"depth": 4, "width": 8}}, ["a", "b"])
    assert (live.outcome, live.ended) == ("running", None)


def test_the_summary_is_the_workers_mean_and_then_what_was_set():
    with plotcast.Publisher(worker=0) as one, plotcast.Publisher(worker=1) as two:
        for pub, value in ((one, 1), (two, 3)):
            pub.scalars({"loss": 9, "acc": 0})
            pub.scalar("loss", value)
            pub.set_summary({"test": {"acc": np.float32(value)}, "best": f"epoch {value}"})
        one.set_summary({"acc": 0.5, "odd": math.nan})
    summary = plotcast.runs()[0].summary
    assert math.isnan(summary.pop("odd"))
    assert summary == {"loss": 2, "acc": 0.5, "test/acc": 2, "best": "epoch 1"}


def git(*arguments):
    return succeed(["git", "-c", "user.name=n", "-c", "user.email=e", *arguments]).stdout.strip()


def test_provenance(monkeypatch):
    # Exit waits only 0.5 s for git, which a busy machine may not manage.
    waits = "while pub._core.sender._provenance.is_waiting: time.sleep(0.01)\n"
    code = f"import time, plotcast\npub = plotcast.Publisher()\n{waits}"
    Path("train.py").write_text(code + "import sklearn\n")
    Path("sklearn.py").write_text("__version__ = '1.2'\n")  # the real one takes seconds to import
    git("init", "-b", "trial")
    Path(".gitignore").write_text("__pycache__\n")
    git("add", ".")
    git("commit", "-m", "start")
    monkeypatch.setenv("MY_VARIABLE", "private-value")
    succeed([sys.executable, "train.py", "--token", "private-value", "a b"])
    assert git("status", "--porcelain") == "", "the default directory ignores itself"
    Path("train.py").write_text(code)
    succeed([sys.executable, "train.py"])
    clean, dirty = (each.provenance for each in plotcast.runs())
    assert clean["command"] == f"{sys.executable} train.py --token '***' 'a b'"
    assert clean["git"] == {"commit": git("rev-parse", "HEAD"), "branch": "trial", "dirty": False}
    assert dirty["git"]["dirty"] is True
    assert (clean["directory"], clean["hosts"]) == (os.getcwd(), [os.uname().nodename])
    assert clean["python"] == sys.version.split()[0]
    assert (clean["versions"]["numpy"], clean["versions"]["sklearn"]) == (np.__version__, "1.2")
    assert not any(
        b"private-value" in file.read_bytes() for file in Path("plotcast-runs").iterdir()
    )


def test_a_git_that_hangs_holds_nothing_up_and_is_no_child_of_the_job(monkeypatch, start, tmp_path):
    Path(".git").mkdir()
    Path("git").write_text("#!/bin/sh\necho $$ > asked\nexec sleep 100\n")
    Path("git").chmod(stat.S_IRWXU)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    job = start(
        python("""
        pub = plotcast.Publisher()
        pub.scalar("x", 1, 0)
        try:
            os.wait()
        except ChildProcessError:
            print(pub.flush(30), flush=True)
        input()
        """)
    )
    assert job.stdout.readline() == "True\n"
    asked = wait_until(lambda: Path("asked").exists() and Path("asked").read_text().strip())
    tell(job)
    assert (job.wait(), plotcast.runs()[0].provenance["git"]) == (0, None)
    wait_until(
        lambda: "sleep" not in run(["ps", "-o", "args=", "-p", asked]).stdout.replace("[sleep]", "")
    )
