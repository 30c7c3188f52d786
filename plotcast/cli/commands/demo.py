"""`plotcast demo`."""

import sys

import click

from plotcast.analysis.checks.rules import Rules
from plotcast.cli.options.display import Display, display_options
from plotcast.cli.supervision.launch import RemoteRanks, run_with_viewer
from plotcast.support.processes import module_command


@click.command()
@display_options
def demo(display: Display) -> None:
    """Train a small network in 4 workers, and show it."""
    # The network learns in seconds, which is too fast to watch.
    pause = "0" if display.front == "headless" else "0.006"
    # Four workers that each start a thread per core would only hinder each other.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    # PYTHONSAFEPATH keeps the workers, which multiprocessing starts, from importing a user's files.
    variables = threads | {"PLOTCAST_AUTO_RECORD": "0", "PYTHONSAFEPATH": "1"}
    job = module_command("plotcast.cli.demo_job", pause)
    sys.exit(run_with_viewer(job, display, variables, Rules(), RemoteRanks()))
