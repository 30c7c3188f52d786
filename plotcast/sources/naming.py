"""Sorts a viewer's sources into local ones, those on the network, and recordings."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from plotcast.importers.following import LogWatch
from plotcast.importers.search import has_log_name, log_in_file, logs_under
from plotcast.limits import Limits
from plotcast.recordings.chunks import SUFFIX
from plotcast.recordings.read.finding import files_under, ignore, introduce
from plotcast.recordings.recovery import recover_journals
from plotcast.store.identity import Selection
from plotcast.support.notices import printable
from plotcast.transport.local.runtime import MAX_SOCKET_PATH
from plotcast.transport.network import Multicast, Network, Paths, resolve_network

Source = str | os.PathLike[str]


class Disk(msgspec.Struct, frozen=True, kw_only=True):
    """What a viewer or relay does with recordings."""

    paths: tuple[str, ...] = ()
    """The files and directories that it reads."""
    named: tuple[str, ...] = ()
    """The paths as the user gave them, if some of `paths` are converted copies of logs."""
    unwanted: frozenset[str] = frozenset()
    """The ids of ended runs that it need not read, unless they go on."""
    gaps: Mapping[str, str] = {}
    """What could not be read of the logs, as `Gaps.paths`."""
    logs: LogWatch | None = None
    """What converts the logs among the paths as they grow."""
    is_lazy: bool = False
    """The plots of closed recordings are read only when they are looked at."""
    speed: float | None = None
    """If set, recordings are replayed at this multiple of real time."""
    record: str | None = None
    """The directory in which it records all that it receives."""
    evidence: str | None = None
    """Where it keeps the series for its checks."""
    job_recording: str | None = None
    """Where its job records. It reads the files that other hosts write there."""
    keeps_distant_ranks: bool = False
    """It also records there the ranks whose own files are on their hosts' disks."""


NO_DISK = Disk()


def with_paths(sources: Sequence[str]) -> list[str | Path]:
    """Turns the typed sources that are recordings into Paths.

    A word that may be a directory or a run's name is returned as both.
    """
    recover_journals()
    found: list[str | Path] = []
    for source in sources:
        if not isinstance(source, str) or not source or "://" in source:
            found.append(source)
            continue
        path = os.path.expanduser(source)
        is_plain = "/" not in source and source not in (".", "..", "~")
        is_file = source.lower().endswith(SUFFIX) or (
            os.path.isfile(path) and (not is_plain or has_log_name(path))
        )
        if (
            is_file
            or source.startswith(("/", "./", "../", "~/"))
            or (not is_plain and os.path.isdir(path))
        ):
            if is_file and not os.path.isdir(path) and not log_in_file(path):
                introduce([path], Limits(), ignore)  # This raises if the file is no recording.
            found.append(Path(path))
        else:
            # A directory that does not exist yet may be one that a job is about to make.
            is_path = not is_plain or (
                os.path.isdir(path)
                and (files_under(path, depth=2) or any(logs_under(path, depth=3)))
            )
            found += [source, Path(path)] if is_path else [source]
    return found


def paths_among(sources: Sequence[Source]) -> tuple[str, ...]:
    return tuple(os.path.abspath(source) for source in sources if isinstance(source, os.PathLike))


def resolve_sources(
    sources: Sequence[Source],
    *,
    listen: str | None,
    multicast: Multicast | bool | None,
    key: Paths | None,
    publish_to: Sequence[str] = (),
) -> tuple[Selection, Network]:
    runs: list[str] = []
    local: list[str] = []
    remote: list[str] = []
    for source in sources:
        if isinstance(source, os.PathLike):
            continue
        if not isinstance(source, str) or not source:
            raise ValueError(f"a source is a run's name, an address or a Path, not {source!r}")
        transport, separator, location = source.partition("://")
        if transport == "ipc" and len(location.encode()) > MAX_SOCKET_PATH:
            raise ValueError(f"{source!r} is longer than a socket's path can be")
        if separator and (transport not in ("tcp", "ipc", "inproc") or not location):
            raise ValueError(
                f"cannot connect to {source!r}; use tcp://HOST:PORT, ipc://PATH or inproc://NAME. "
                "Multicast needs no address"
            )
        group = runs if not separator else remote if transport == "tcp" else local
        if source not in group:
            group.append(source)
    network = resolve_network(
        listen=listen, publish_to=publish_to, receive_from=remote, multicast=multicast, key=key
    )
    # Multicast does not reach its own host, so it needs the local runs as well.
    remote_only = bool(remote or paths_among(sources)) and network.multicast is None
    return Selection(runs=tuple(runs), addresses=tuple(local), remote_only=remote_only), network


def describe_sources(selection: Selection, network: Network, paths: Sequence[str] = ()) -> str:
    if selection.launch is not None:
        return "the job, which should make a plotcast.Publisher and log to it"
    here = selection.runs or not (selection.addresses or selection.remote_only)
    places = ["on this host"] if here else []
    if network.multicast:
        places.append("by multicast")
    places += [f"at {address}" for address in (*selection.addresses, *network.receive_from)]
    if network.listen:
        places.append(f"connecting to {network.listen}")
    places += [f"recorded in {printable(path)}" for path in paths]
    runs = " or ".join(f"run {run!r}" for run in selection.runs) or "any run"
    return f"{runs} {' or '.join(places)}"
