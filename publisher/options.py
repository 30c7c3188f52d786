"""A Publisher's options, from its arguments, the PLOTCAST_* variables and the launcher."""

import os
import sys

import msgspec

from plotcast import environment
from plotcast.limits import MAX_NAME_LENGTH, Limits, resolve_limits
from plotcast.publisher import launchers
from plotcast.publisher.convert.values import label_text, to_name
from plotcast.transport.network import Network

FRONTS = ("window", "headless", "web")


class Options(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    worker: str
    launch: str | None
    rendezvous: str | None
    resume: bool
    viewer: str | None
    record: str | None
    limits: Limits
    strict: bool
    disabled: bool
    network: Network
    parent: str | None = None
    """Set in a process that inherited the Publisher of this worker."""


def resolve_options(
    run: str | None,
    worker: str | int | None,
    resume: bool | None,
    viewer: str | None,
    record: "str | os.PathLike[str] | None",
    limits: Limits | None,
    strict: bool | None,
    network: Network,
) -> Options:
    placed = launchers.placement()
    if run is None:
        run = environment.text("run") or _script_name()
    if worker is None:
        worker = environment.text("worker") or placed.rank or "0"
    elif hasattr(worker, "__index__"):
        worker = str(int(worker))
    if viewer is None:
        viewer = environment.text("viewer")
    if viewer is not None and viewer not in FRONTS:
        raise ValueError(f"viewer must be one of {', '.join(map(repr, FRONTS))}, not {viewer!r}")
    launch = environment.text("launch") or placed.job
    return Options(
        run=to_name(run, "run"),
        worker=to_name(worker, "worker"),
        launch=launch and to_name(launch, "the launch id"),
        rendezvous=placed.rendezvous and label_text(placed.rendezvous)[:MAX_NAME_LENGTH],
        resume=environment.flag("resume", resume),
        viewer=viewer,
        record=_directory(environment.text("record") if record is None else record),
        limits=resolve_limits(limits),
        strict=environment.flag("strict", strict),
        disabled=environment.flag("disable"),
        network=network,
    )


def _directory(record: "str | os.PathLike[str] | None") -> str | None:
    """Absolute, since the job may change its own directory."""
    if record is None:
        return None
    path = os.fspath(record) if isinstance(record, os.PathLike) else record
    if not isinstance(path, str) or not path or "\0" in path:
        raise ValueError(f"record must be a directory's path, not {record!r}")
    return os.path.abspath(os.path.expanduser(path))


def _script_name() -> str:
    script = sys.argv[0] if sys.argv else ""
    folder, name = os.path.split(os.path.splitext(script)[0])
    if launchers.is_ray_worker():
        return "ray"
    if name == "__main__":
        name = os.path.basename(folder)
    return label_text(name)[:MAX_NAME_LENGTH] if name and not name.startswith("-") else "python"
