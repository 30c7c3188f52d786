"""Jobs that are sampled on the monitor's own schedule and recorded, without the waiting."""

import bisect
import itertools
import random
import time
from unittest import mock

import pytest

import plotcast
from plotcast.analysis.profile.timeline import Timeline
from plotcast.publisher.monitor import process, sampler
from plotcast.publisher.monitor.profiling import CHILD_TICKS, StackCounter
from plotcast.publisher.monitor.punctual import next_slot
from plotcast.sources.opening import open_archive
from tests.support import set_clock

IDLE = "w\t0\twork\t"


def own(line, function="train", file="/src/train.py"):
    return f"o\t{line}\t{function}\t{file}"


def calling(stack, function, file):
    return f"{stack}\nl\t1\t{function}\t{file}"


def waits(line, cause):
    return f"{own(line)}\nw\t0\t{cause}\t"


def simulate(steps, *, loader=None, seed=0, stride=2, logs=True, start_up=0, first=0, **options):
    """Records a job. Each step is the seconds by stack, and so is what `loader(step)` returns."""
    origin = 60 * (int(time.time() + 5) // 60 + 1)
    chance, began = random.Random(seed), origin + seed * 1000.037

    def slot(now, earliest):
        """The monitor draws its moments from the clock, but here only the seed may decide them."""
        start, moment = next_slot(now - 10 * origin, earliest - 10 * origin, stride)
        return start + 10 * origin, moment + 10 * origin

    phases = [(-1, own(1, "<module>"), start_up)]
    phases += [(n, *phase) for n, step in enumerate(steps) for phase in step.items()]
    ends = list(itertools.accumulate((seconds for *_, seconds in phases), initial=began))[1:]
    quiet = mock.patch.multiple(sampler.Sampler, _count_stack=mock.DEFAULT, conclude=mock.DEFAULT)
    with quiet, pytest.MonkeyPatch.context() as patch, plotcast.Publisher("job", **options) as pub:
        monitor, now = process.this_monitor(), began
        set_clock(patch, lambda: now)
        for step, end in {n: end for (n, *_), end in zip(phases, ends, strict=True)}.items():
            if logs and step >= 0:
                now = end
                pub.scalar("loss", 1.0, first + step)
        start, moment = slot(began * 10, int(began * 10))
        counter, sealed = StackCounter(str(monitor.folder), start), None
        while moment / 10 < ends[-1]:
            step, stack, _ = phases[bisect.bisect(ends, moment / 10)]
            if loader and step >= 0:
                [working] = chance.choices(list(loader(step)), loader(step).values())
                counter._count(f"c\t0\t\t\n{working}", CHILD_TICKS)
            end, moment = slot(moment, start + stride)
            counter.add(stack, start, end, monitor.turn)
            start = end
            if counter._sealed is not sealed:
                sealed = counter._sealed
                monitor.report("samples", counter.pieces())
                assert pub.flush(30)
        monitor.report("samples", counter.pieces())
        return pub.id


def timeline(run_id, worker=None):
    archive = open_archive(())
    return Timeline(archive.samples([run_id]), run_id, worker, archive.runs)
