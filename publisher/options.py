"""A Publisher's options, from its arguments, the PLOTCAST_* variables and the launcher."""

import os
import sys
from collections.abc import Sequence
from typing import Literal

import msgspec

from plotcast.errors import PlotcastError
from plotcast.inputs.values import label_text, to_name
from plotcast.limits import MAX_NAME_LENGTH, Limits, resolve_limits
from plotcast.publisher import launchers
from plotcast.recordings.places import DEFAULT_DIRECTORY
from plotcast.store.identity import LONGEST_RUN_ID
from plotcast.support import environment, notices
from plotcast.support.paths import absolute_path
from plotcast.support.platforms import require_support
from plotcast.transport.network import Multicast, Network, Paths, resolve_network

FRONTS = ("window", "headless", "web")
Record = str | os.PathLike[str] | Literal[False] | None


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """Stored checkpoints hold these in their pickled Publishers.

    So the class must stay in this module, no field may be renamed or removed, and a new one needs
    a default.
    """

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
    """In a process that inherited its Publisher, the name of the worker that made it."""
    parent_id: str | None = None
    """The id of the Publisher that child processes follow."""
    run_id: str | None = None
    job: str | None = None
    """What the ids of its runs are derived from, if not from the launch."""
    attempt: str = ""
    runs_trials: bool = False
    """Its job's processes are not ranks, so those with another config are another run."""
    is_experiment: bool = False
    """It is a trial of a sweep or a task of a pool, and so never the restart of another."""
    is_automatic: bool = False
    """It records by default, and not because the user named a directory."""
    resume_from: str | None = None
    """Where `plotcast run` keeps the earlier launches."""
    purge_step: int | None = None
    """A run that it continues loses all its values from this step on, as in TensorBoard."""
    replaces_nothing: bool = False
    """A run that it continues keeps all its values, whatever steps are logged again."""
    stacks: bool = True
    system: bool = True
    output: bool = True
    code: bool = True
    hang_after: float | None = None
    shares_names: bool = False
    """As in other tools, one name may serve several kinds. The later ones get `name (kind)`."""
    origin: tuple[tuple[str, str], ...] = ()
    """More facts for its provenance."""


def options_of(
    run: str | None = None,
    *,
    id: str | None = None,
    worker: str | int | None = None,
    resume: bool | None = None,
    viewer: str | None = None,
    record: Record = None,
    listen: str | None = None,
    connect: str | Sequence[str] | None = None,
    multicast: Multicast | bool | None = None,
    key: Paths | None = None,
    limits: Limits | None = None,
    strict: bool | None = None,
    stacks: bool | None = None,
    system: bool | None = None,
    output: bool | None = None,
    code: bool | None = None,
    is_mute: bool = False,
    may_wait: bool = True,
) -> Options:
    """Takes a Publisher's arguments. `may_wait` is as for `launchers.placement`."""
    network = (
        Network()
        if is_mute
        else resolve_network(
            listen=environment.text("listen") if listen is None else listen,
            publish_to=(environment.text("connect") or ()) if connect is None else connect,
            multicast=multicast,
            key=key,
        )
    )
    if not (is_mute or environment.flag("disable")):
        require_support()
    placed = launchers.placement(may_wait=may_wait)
    if run is None:
        run = environment.text("run") or script_name()
    if worker is None:
        worker = environment.text("worker") or placed.rank or "0"
    elif hasattr(worker, "__index__"):
        worker = str(int(worker))
    if viewer is None:
        viewer = environment.text("viewer")
    if viewer is not None and viewer not in FRONTS:
        raise ValueError(f"viewer must be one of {', '.join(map(repr, FRONTS))}, not {viewer!r}")
    launch = environment.text("launch") or placed.job
    run_id = environment.text("id") if id is None else id
    if run_id is not None and len(to_name(run_id, "id")) > LONGEST_RUN_ID:
        raise ValueError(f"id may have {LONGEST_RUN_ID} characters; use the pub.id of a run")
    record = environment.text("record") if record is None else record
    is_automatic = record is None and environment.flag("auto_record", default=True)
    return Options(
        run=to_name(run, "run"),
        worker=to_name(worker, "worker"),
        launch=launch and to_name(launch, "the launch id"),
        rendezvous=placed.rendezvous and label_text(placed.rendezvous)[:MAX_NAME_LENGTH],
        resume=environment.flag("resume", resume),
        viewer=viewer,
        record=_directory(DEFAULT_DIRECTORY if is_automatic else record),
        limits=resolve_limits(limits),
        strict=environment.flag("strict", strict),
        disabled=is_mute or environment.flag("disable"),
        network=network,
        run_id=run_id and to_name(run_id, "id"),
        job=placed.ranks and label_text(placed.ranks),
        attempt=launchers.attempt(),
        runs_trials=str(placed.ranks).startswith("ray-"),
        is_automatic=is_automatic,
        resume_from=environment.text("resume_from"),
        stacks=environment.flag("stacks", stacks, default=True),
        system=environment.flag("system", system, default=True),
        output=environment.flag("output", output, default=True),
        code=environment.flag("code", code, default=True),
        hang_after=environment.seconds("hang_after"),
    )


def _directory(record: Record) -> str | None:
    """Returns the recording's absolute path, since the job may change its working directory."""
    if record is None or record is False:
        return None
    path = os.fspath(record) if isinstance(record, os.PathLike) else record
    if not isinstance(path, str) or not path or "\0" in path:
        raise ValueError(f"record must be a directory's path or False, not {record!r}")
    try:
        return absolute_path(path, "record elsewhere")
    except (PlotcastError, OSError) as error:  # the working directory may have been deleted
        notices.warn(f"cannot record in {notices.printable(path)}: {error}")
        return None


def script_name() -> str:
    script = sys.argv[0] if sys.argv else ""
    folder, name = os.path.split(os.path.splitext(script)[0])
    if launchers.is_ray_worker():
        return "ray"
    if name == "__main__":
        name = os.path.basename(folder)
    return label_text(name)[:MAX_NAME_LENGTH] if name and not name.startswith("-") else "python"
