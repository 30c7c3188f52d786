"""The profile: whether it agrees with py-spy's, and how much room a week of it takes."""

import os
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import plotcast
from benchmarks.harness import OFFLINE, Result, confirm
from plotcast.publisher.monitor import process, profiling, sampler
from plotcast.publisher.monitor.samples import sample_of

SECONDS, TOP_LINES = 400, 5
WEEK_TICKS = 7 * 86_400 * 10

# It has what misleads a sampler that needs the GIL: Python that runs for less than 5 ms between two
# calls that give the GIL up, and a long call of C that holds it.
_JOB = f"""
import json, math, time, plotcast, torch
from torch import nn
model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 512), nn.Linear(512, 10))
optimizer, records = torch.optim.SGD(model.parameters(), 0.01), json.dumps([[0.5] * 50] * 40000)
def features():
    return sum(math.sin(n) for n in range(40000))
def train(pub):
    until, step = time.monotonic() + {SECONDS}, 0
    while time.monotonic() < until:
        features()
        x, y = torch.randn(64, 256), torch.randint(10, (64,))
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(0.001)
        if step % 100 == 0:
            HELD
        pub.scalar("loss", loss.item(), step=(step := step + 1))
with plotcast.Publisher("bench", record="compared") as pub:
    train(pub)
"""


# Freeing a result is no call, so Python lets no sample be taken until the next line makes one.
_HELD = {"a long call": "sum(range(8_000_000))", "a large result": "json.loads(records)"}


def against_py_spy() -> Iterator[Result]:
    for name, held in _HELD.items():
        yield from _compared(name, _JOB.replace("HELD", held))


def _compared(name: str, job: str) -> Iterator[Result]:
    """Both watch one process at the same time. The baseline is the 5 points that may differ."""
    Path("job.py").write_text(job)
    spy = [os.path.join(os.path.dirname(sys.executable), "py-spy"), "record", "--idle", "-r", "25"]
    command = [*spy, "-f", "raw", "-o", "stacks", "--", sys.executable, "job.py"]
    subprocess.run(command, env=os.environ | OFFLINE, capture_output=True)  # It fails at the end.
    counts = Counter[int]()
    for row in Path("stacks").read_text().splitlines():
        if "train (job.py" in row:
            counts[int(re.findall(r"\(job\.py:(\d+)\)", row)[-1])] += int(row.rpartition(" ")[2])
    theirs = {line: 100 * count / counts.total() for line, count in counts.most_common()}
    ours = {found.line or 0: 100 * found.share for found in plotcast.runs("compared")[-1].profile()}
    for line in list(theirs)[:TOP_LINES]:
        shares = f"{ours.get(line, 0):.1f}% against py-spy's {theirs[line]:.1f}%"
        work = f"with {name}: `{job.splitlines()[line - 1].strip()}`, {shares}"
        yield Result(work, [abs(ours.get(line, 0) - theirs[line])], [5], 1, unit="points")
    shared = len(set(list(ours)[:TOP_LINES]) & set(list(theirs)[:TOP_LINES]))
    yield Result("the top lines that both have", [shared], [TOP_LINES], at_least=1, unit="lines")


def week() -> Iterator[Result]:
    """A rank with four loader workers, at the highest rate. The baseline is 5 MB."""
    stacks, chance = _real_stacks(), random.Random(0)
    loaded = [f"c\t0\t\t\no\t{line}\t__getitem__\t/project/data.py" for line in range(10)]
    quiet = mock.patch.multiple(sampler.Sampler, _count_stack=mock.DEFAULT, conclude=mock.DEFAULT)
    with quiet, plotcast.Publisher("bench", record="week", system=False) as pub:
        monitor, first = process.this_monitor(), int(time.time() * 10) - WEEK_TICKS
        counter = profiling.StackCounter("", first)
        for tick in range(first, first + WEEK_TICKS):
            counter._count(chance.choice(loaded), profiling.CHILD_TICKS)
            counter.add(chance.choice(stacks), tick, tick + 1, monitor.turn)
            if tick % 3000 == 0 or (tick - first < 30_000 and tick % 200 == 0):
                monitor.report("samples", counter.pieces())
                confirm(pub)
    size = sum(path.stat().st_size for path in Path("week").glob("*.plotcast"))
    work = f"the recording of a week's samples, of {len(set(stacks))} distinct stacks"
    yield Result(work, [size / 1e3], [5000], 1, unit="kB")
    began = time.process_time()
    if len(plotcast.runs("week")[0].profile()) < len(loaded):
        raise RuntimeError("the profile was not recorded")
    yield Result("reading its profile, against a second", [time.process_time() - began], [1])


def _real_stacks() -> list[str]:
    """Returns 3,000 samples of a thread that trains a transformer."""
    import torch

    torch.set_num_threads(1)
    model = torch.nn.Transformer(32, 2, 3, 3, 64, batch_first=True)
    optimizer, stacks = torch.optim.AdamW(model.parameters()), list[str]()

    def train() -> None:
        while len(stacks) < 3000:
            x = torch.randn(8, 16, 32)
            loss = model(x, x).square().mean()
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()

    (thread := threading.Thread(target=train)).start()
    while len(stacks) < 3000 and thread.is_alive():
        time.sleep(0.002)
        stacks.append(sample_of(thread.ident or 0).path)
    thread.join()
    return stacks
