"""`plotcast logs`."""

import time
from collections.abc import Iterable

import click

from plotcast.analysis.output import OutputLine, output_of, printing_workers
from plotcast.analysis.runs.selection import latest
from plotcast.cli.options.common import as_usage_errors
from plotcast.cli.options.runs import in_option
from plotcast.errors import RecordingError
from plotcast.sources.archive import Archive
from plotcast.sources.live import local_launches
from plotcast.sources.opening import is_path, open_archive, run_called
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.transport.local.discovery import LaunchEntry

_FOLLOW_SHARE, _FOLLOW_SECONDS = 0.1, 0.5


@click.command()
@click.argument("run", required=False)
@click.option("--worker", metavar="WORKER", help="Only what this worker printed.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Only the last N lines.")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the job has ended.")
@in_option
def logs(
    run: str | None, worker: str | None, tail: int | None, follow: bool, sources: tuple[str, ...]
) -> None:
    """Print what a job printed.

    A RUN is a name, an id or a recording. Without one, it is the launch that started last. If there
    are several workers, each line starts with its worker's name.
    """
    with as_usage_errors():
        if run and not sources and is_path(run):
            sources, run = (run,), None
        going, archive = local_launches() if follow else [], open_archive(sources)
        runs = [run_called(run, archive.runs)] if run else list(latest(archive).files)
        lines = _lines(archive, runs, worker)
    launches = {file.identity.launch for run_id in runs for file in archive.files[run_id]}
    is_live = follow and _is_live(archive, runs, going)
    shown = [(key, text) for key, text, line in lines if not (is_live and line.is_open)]
    _print(text for _, text in shown[0 if tail is None else max(0, len(shown) - tail) :])
    seen, allowance = {key for key, _ in shown}, Allowance(_FOLLOW_SHARE, shortest=_FOLLOW_SECONDS)
    while is_live:
        time.sleep(allowance.wait)
        with allowance.working():
            going, archive = local_launches(), open_archive(sources, may_be_empty=True)
            # A job's run changes its id when its first Publisher takes the place of its stand-ins.
            runs = [run_id for run_id in runs if run_id in archive.files and run] or [
                run_id
                for run_id, files in archive.files.items()
                if any(file.identity.launch in launches for file in files)
            ]
            is_live = _is_live(archive, runs, going)
            lines = _lines(archive, runs, worker, may_lack_worker=True)
        new = [
            (k, text) for k, text, line in lines if k not in seen and not (is_live and line.is_open)
        ]
        _print(text for _, text in new)
        seen.update(key for key, _ in new)
    if not (seen or lines):
        notices.tell("nothing was printed, or its output was not kept")
    if gaps := archive.only(runs).gaps.paths:
        raise click.ClickException(f"some output may be missing: {next(iter(gaps))}")


def _lines(
    archive: Archive, runs: list[str], worker: str | None, *, may_lack_worker: bool = False
) -> list[tuple[object, str, OutputLine]]:
    """Returns the lines of those runs in order of time, each with its key and as it is shown."""
    names = {name for run_id in runs for name in printing_workers(archive.runs, run_id)}
    if worker is not None and worker not in names and not may_lack_worker:
        known = notices.listed(sorted(names), 8)
        raise RecordingError(notices.printable(f"there is no worker {worker!r}; there is {known}"))
    catalog, found = archive.output(runs), dict[object, OutputLine]()
    for run_id in runs:
        found |= {line.key: line for line in output_of(catalog, run_id, None, archive.runs)}
    lines = [line for line in found.values() if worker in (None, line.worker)]
    if len(runs) > 1:
        lines.sort(key=lambda line: line.time)
    is_named = worker is None and len(names) > 1
    return [
        (
            line.key,
            f"[{notices.printable(line.worker)}] {line.text}" if is_named else line.text,
            line,
        )
        for line in lines
    ]


def _is_live(archive: Archive, runs: list[str], going: list[LaunchEntry]) -> bool:
    """`going` are the launches that had not ended before the archive was read."""
    registry = archive.runs
    processes = [p for run_id in runs for p in registry.members(run_id)]
    processes += [
        s for run_id in runs for s, visit in registry.visitors(run_id) if visit.is_current
    ]
    # A launch's last run gains what is printed after its Publisher has closed, such as a traceback.
    ids = {launch.id for launch in going}
    last = {
        file.identity.launch: file.identity.id
        for file in sorted(archive.overviews, key=lambda file: file.identity.started)
        if file.identity.launch in ids and not file.identity.stands_in
    }
    return any(not process.ended or process.identity.id in last.values() for process in processes)


def _print(texts: Iterable[str]) -> None:
    if text := "".join(f"{text}\n" for text in texts):
        click.echo(text, nl=False)
