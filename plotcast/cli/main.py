"""The command group."""

import gc

import click

from plotcast.cli.commands.check import check
from plotcast.cli.commands.compact import compact
from plotcast.cli.commands.delete import delete
from plotcast.cli.commands.demo import demo
from plotcast.cli.commands.diff import diff
from plotcast.cli.commands.doctor import doctor
from plotcast.cli.commands.edit import edit
from plotcast.cli.commands.export import export
from plotcast.cli.commands.keygen import keygen
from plotcast.cli.commands.logs import logs
from plotcast.cli.commands.ls import ls
from plotcast.cli.commands.plot import plot
from plotcast.cli.commands.profile import profile
from plotcast.cli.commands.relay import relay
from plotcast.cli.commands.run import run
from plotcast.cli.commands.runs import runs
from plotcast.cli.commands.status import status
from plotcast.cli.commands.stop import stop
from plotcast.cli.commands.view import view
from plotcast.cli.commands.wait import wait
from plotcast.cli.commands.why import why
from plotcast.cli.common import CommandGroup, keep_pyplot_off_screen
from plotcast.version import __version__

# All that the imports have made lives until exit. Without this, Python would search it for garbage
# as it shuts down, which takes a fifth of a short command's time.
gc.freeze()


@click.group(
    cls=CommandGroup,
    sections={
        "Run a job and watch it": (run, view, demo),
        "See how it is going, and why": (status, wait, stop, why, logs, profile, diff),
        "Compare runs and report": (runs, plot, check, export),
        "Keep recordings in order": (edit, delete, compact),
        "Set up hosts and networks": (ls, relay, keygen, doctor),
    },
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="plotcast")
def main() -> None:
    """Live plots for training jobs, and why a job stopped, is slow or has changed.

    Start with `plotcast run -- python train.py`. The script needs no change.
    """
    if click.get_current_context().invoked_subcommand in ("check", "export", "view"):
        keep_pyplot_off_screen()
