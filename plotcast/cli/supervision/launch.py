"""One launch: starts the viewer and then the job, and works out the exit status."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from plotcast.analysis.checks.rules import Rules
from plotcast.cli.held_output import terminal_for
from plotcast.cli.options.checks import check_arguments
from plotcast.cli.options.display import Display
from plotcast.cli.supervision.supervisor import Supervisor
from plotcast.cli.viewing.process import FAILED_WHILE_TETHERED, TIMED_OUT_WHILE_TETHERED
from plotcast.errors import PlotcastError
from plotcast.publisher.monitor.link import BOOT_FOLDER
from plotcast.publisher.viewer_process import start_job_viewer
from plotcast.recordings.recovery import recover_journals
from plotcast.store.identity import Selection
from plotcast.support import environment, notices
from plotcast.support.ids import new_id
from plotcast.support.paths import shm_directory
from plotcast.transport.local import shared_memory
from plotcast.transport.local.discovery import LaunchEntry, Registry, ViewerEntry
from plotcast.transport.multicast.interfaces import survey
from plotcast.transport.network import Multicast, resolve_network, split_address
from plotcast.viewer.fronts.terminal.loan import Loan

_EVERY_INTERFACE = ("*", "0.0.0.0", "::")

NOT_EXECUTABLE, NOT_FOUND = 126, 127  # as a shell reports them
_VIEWER_START_SECONDS = 10.0
_SPARE_PLACES = ("/dev/shm", "/tmp", "/var/tmp", ".")


class RemoteRanks(msgspec.Struct, frozen=True):
    """How the ranks of a job that are on other hosts reach its viewer."""

    variables: dict[str, str] = {}
    """The environment variables to give the job."""
    arguments: list[str] = []
    """The arguments to give its viewer."""
    address: str | None = None
    """The address that the ranks dial, if the viewer listens."""


def plan_remote_ranks(
    listen: str | None, connect: str | None, multicast: bool, key: str | None
) -> RemoteRanks:
    """Checks the network's options before the job starts, and makes the key if there is none."""
    network = resolve_network(listen=listen, publish_to=connect or (), multicast=multicast, key=key)
    if not (network.uses_tcp or multicast or key):
        return RemoteRanks()
    from plotcast.transport import keys  # slow to import

    keys.load_key(key, create=True)  # Otherwise the ranks would race to make it.
    variables = {}
    arguments = ["--multicast"] if multicast else []
    if key:
        variables["PLOTCAST_KEY"] = key if keys.is_secret(key) else keys.key_path(key)
        arguments.append(f"--key={key}")
    if network.multicast and "=" not in (environment.text("multicast") or ""):
        variables["PLOTCAST_MULTICAST"] = "1"
    address = None
    if listen:
        listen, address = _settle(listen)
        arguments.append(f"--listen={listen}")
        notices.tell(f"gathering ranks on other hosts at {address}")
    if dialed := list(filter(None, (address, *network.publish_to))):
        variables["PLOTCAST_CONNECT"] = " ".join([*dialed, environment.text("connect") or ""])
    return RemoteRanks(variables, arguments, address)


def _settle(listen: str) -> tuple[str, str]:
    """Returns the address to listen on, with a free port, and the one that other hosts dial."""
    host, port = split_address(listen, listening=True)
    host = {interface.name: interface.address for interface in survey(Multicast())}.get(
        host
    ) or host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server(("" if host == "*" else host, port), family=family) as probe:
            port = probe.getsockname()[1]
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ValueError(f"cannot listen on {listen}: {cause}; choose another --listen") from None
    bound = f"[{host}]" if ":" in host else host
    dialed = os.uname().nodename if host in _EVERY_INTERFACE else bound
    return f"tcp://{bound}:{port}", f"tcp://{dialed}:{port}"


@contextlib.contextmanager
def watching() -> Iterator[dict[str, str]]:
    """Yields the variables with which each Python of the job starts the monitor.

    PLOTCAST_SUPERVISOR has our pid, and a folder for the job's processes to leave marks in.
    """
    with contextlib.ExitStack() as stack:
        marks = ""
        with contextlib.suppress(OSError):
            marks = stack.enter_context(tempfile.TemporaryDirectory(prefix="plotcast-"))
        paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        others = [path for path in paths if path != BOOT_FOLDER] if any(paths) else []
        yield {
            "PYTHONPATH": os.pathsep.join([BOOT_FOLDER, *others]),
            "PLOTCAST_SUPERVISOR": f"{os.getpid()}:{marks}",
            "PLOTCAST_WATCHED": "",  # A job that runs `plotcast run` is not its job's ancestor.
        }


def run_with_viewer(
    command: Sequence[str],
    display: Display,
    variables: Mapping[str, str],
    rules: Rules,
    remote_ranks: RemoteRanks,
) -> int:
    """Runs the job beside a viewer, and returns the exit status for `run`.

    If no directory can hold the viewer's entry, the job is run all the same, without one.
    """
    with contextlib.ExitStack() as stack:
        for base in (None, *_SPARE_PLACES):
            try:
                if base:
                    spare = tempfile.TemporaryDirectory(prefix="plotcast-", dir=base)
                    os.environ["PLOTCAST_DIR"] = stack.enter_context(spare)
                registry = Registry()
                registry.claim(
                    ViewerEntry(id=new_id(), selection=Selection(launch="trial"))
                ).release()
            except (OSError, PlotcastError) as error:
                if base is None:
                    notices.tell(f"cannot use the runtime directory ({error}); trying elsewhere")
            else:
                loan = stack.enter_context(terminal_for(display.front, to_child=True))
                return _run(registry, command, display, variables, rules, remote_ranks, loan)
    lost = "the checks count as failed" if rules else "nothing is shown"
    notices.tell(f"cannot start a viewer, so {lost}; set PLOTCAST_DIR to a writable directory")
    return subprocess.call(command, env={**os.environ, **variables}) or int(bool(rules))


@contextlib.contextmanager
def _announced(registry: Registry, launch: str) -> Iterator[None]:
    """Lets `wait` and `stop` find the launch. The job runs even if that cannot be done."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, PlotcastError):
            entry = LaunchEntry(
                id=launch, pid=os.getpid(), started=time.time(), directory=os.getcwdb()
            )
            stack.callback(registry.claim(entry).release)
        yield


def _run(
    registry: Registry,
    command: Sequence[str],
    display: Display,
    variables: Mapping[str, str],
    rules: Rules,
    remote_ranks: RemoteRanks,
    loan: Loan | None,
) -> int:
    launch, supervisor = new_id(), Supervisor()
    alarm, alarm_button = os.pipe()
    os.set_blocking(alarm, False)
    arguments = [*display.arguments(), *check_arguments(rules), f"--alarm={alarm_button}"]
    arguments += remote_ranks.arguments
    if "PLOTCAST_RECORD" in variables:
        arguments.append(f"--job-recording={variables['PLOTCAST_RECORD']}")
    arguments += ["--loan", *map(str, loan)] if loan else []
    entry, viewer = start_job_viewer(
        registry,
        Selection(launch=launch),
        arguments,
        tethered=True,
        descriptors=[alarm_button, *([loan.terminal, loan.receipts] if loan else [])],
        gathers_at=remote_ranks.address,
        notifies=bool(environment.text("notify")),
    )
    if loan:
        os.close(loan.receipts)
    os.environ.pop("PLOTCAST_NOTIFY", None)  # the job has no need of the secret
    supervisor.wait_for(lambda: registry.has_bell(entry.id), viewer, _VIEWER_START_SECONDS)

    def gives_up() -> bool:
        with contextlib.suppress(BlockingIOError):
            return bool(os.read(alarm, 1))
        return viewer.poll() == TIMED_OUT_WHILE_TETHERED

    try:
        job_environment = {
            **os.environ,
            **variables,
            **remote_ranks.variables,
            "PLOTCAST_LAUNCH": launch,
        }
        with _announced(registry, launch):
            status = supervisor.run_job(command, job_environment, viewer, gives_up)
    except OSError as error:
        notices.tell(f"cannot run {command[0]!r}: {error.strerror}")
        status = NOT_EXECUTABLE
    supervisor.release(viewer)
    registry.publishers()  # Listing clears away the entries of killed processes.
    registry.viewers()
    shared_memory.sweep(shm_directory())
    recover_journals()
    if viewer.returncode in (TIMED_OUT_WHILE_TETHERED, FAILED_WHILE_TETHERED):
        return status or 1
    if viewer.returncode:
        lost = "the checks count as failed" if rules else "plots may be missing"
        notices.tell(f"the viewer failed (status {viewer.returncode}), so {lost}")
        if rules:
            return status or 1
        if supervisor.stop_signal:
            return status or 128 + supervisor.stop_signal
    return status
