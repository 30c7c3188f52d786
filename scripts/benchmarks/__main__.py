"""Runs the benchmarks and prints a Markdown table. Exits with 1 if a target is missed."""

import os
import sys
import tempfile

from benchmarks import (
    copying,
    device_scalars,
    drawing,
    frames,
    fronts,
    growth,
    media,
    multicast,
    names,
    network,
    pages,
    profiles,
    recordings,
    sampling,
    scalars,
    slow_jobs,
    startup,
    sweeps,
    switching,
    training,
    wide_pages,
    wide_runs,
    workers,
)
from benchmarks.harness import machine

BENCHMARKS = {
    "scalars": scalars.flat_out,
    "paced": scalars.paced,
    **names.BENCHMARKS,
    "device-scalar": device_scalars.calls,
    "sampling": sampling.cost,
    "py-spy": profiles.against_py_spy,
    "profile-week": profiles.week,
    "print": sampling.prints,
    "unwatched-python": sampling.unwatched,
    "torch": training.torch_loop,
    "matrix": frames.call,
    "first-frames": frames.first_frames,
    "image": frames.image_call,
    "delivery": frames.delivery,
    "copier": copying.two_cores,
    "wandb": switching.wandb_log,
    "follow": switching.follow,
    "media": media.calls,
    "video": media.size,
    "turning": media.turning,
    "panels": drawing.panels,
    "long": growth.long_series,
    "many": growth.many_plots,
    "idle": fronts.idle,
    "delay": fronts.delay,
    "tab": pages.live_tab,
    "table": pages.table,
    "pages": pages.first_screens,
    "recording": recordings.overhead,
    "seek": recordings.seek,
    "load": recordings.load,
    "size": slow_jobs.size,
    "real-size": slow_jobs.real_size,
    "week": slow_jobs.week,
    "screen": sweeps.first_screen,
    "best": sweeps.best_run,
    "runs": sweeps.growth,
    "history": sweeps.history,
    "export": sweeps.export,
    "headless": sweeps.headless,
    **wide_runs.BENCHMARKS,
    "startup": startup.imports,
    **wide_pages.BENCHMARKS,
    **multicast.BENCHMARKS,
    "relay": network.relay,
    **workers.BENCHMARKS,
}


def main(chosen: list[str]) -> int:
    if unknown := set(chosen) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    print(f"{machine()}\n")
    print("| work | plotcast | baseline | ratio (range) | target | met |")
    print("|---|---|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as directory:
        os.environ["PLOTCAST_DIR"] = directory
        os.chdir(directory)  # for the default recordings
        for name in chosen or BENCHMARKS:
            for result in BENCHMARKS[name]():
                print(result.row(), flush=True)
                missed |= not result.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
