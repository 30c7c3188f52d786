"""The checks of `plotcast doctor`."""

import os
import subprocess
from collections.abc import Iterator
from typing import Literal

import msgspec
import zmq

from plotcast.errors import PlotcastError
from plotcast.limits import MIB
from plotcast.support.paths import shm_directory
from plotcast.support.processes import module_command
from plotcast.transport import keys
from plotcast.transport.local.runtime import runtime_directory
from plotcast.transport.multicast.helper import Helper, Notice, Orders
from plotcast.transport.multicast.interfaces import survey
from plotcast.transport.network import Multicast
from plotcast.transport.sockets import SLOW_BIND_SECONDS

_PATIENCE_SECONDS = 15
_ROOMY = 256 * MIB


class HostCheck(msgspec.Struct, frozen=True):
    check: str
    status: Literal["ok", "unused", "warning", "error"]
    detail: str
    remedy: str | None = None
    bind_seconds: float | None = None

    @property
    def text(self) -> str:
        return f"{self.detail}\n→ {self.remedy}" if self.remedy else self.detail


def examine(settings: Multicast, key: str | None, *, bind: bool) -> list[HostCheck]:
    pgm = _pgm(settings, needed=bind)
    return [
        _libzmq(),
        pgm,
        *_interfaces(settings, bind=bind and pgm.status == "ok", needed=bind),
        _runtime(),
        _shared_memory(),
        _key(key),
        HostCheck("front headless", "ok", "always available"),
        HostCheck("front web", "ok", "always available, on loopback"),
        _window(),
    ]


def _libzmq() -> HostCheck:
    versions = f"libzmq {zmq.zmq_version()}, pyzmq {zmq.__version__}"
    if zmq.has("curve"):
        return HostCheck("libzmq", "ok", f"{versions}, with CURVE")
    remedy = (
        "for TCP, install pyzmq's wheel: pip install --force-reinstall --only-binary :all: pyzmq"
    )
    return HostCheck("libzmq", "error", f"{versions}, without CURVE", remedy)


def _ask(task: str, orders: Orders) -> Notice:
    """Runs a task in a multicast helper, and returns its result or why there is none."""
    helper = Helper(f"plotcast.transport.multicast.epgm:{task}", orders)
    while helper.connection.poll(_PATIENCE_SECONDS):
        notice = helper.receive()
        if notice is None:
            return Notice("failed", helper.reap() or "its helper process ended")
        if notice.kind != "binding":
            helper.reap(kill=True)
            return notice
    helper.reap(kill=True)
    return Notice("failed", f"no answer within {_PATIENCE_SECONDS} s")


def _pgm(settings: Multicast, *, needed: bool) -> HostCheck:
    notice = _ask("report_version", Orders(settings=settings, address=""))
    if notice.kind == "bound":
        return HostCheck("PGM", "ok", f"libzmq {notice.text} has it")
    detail, _, remedy = notice.text.partition("; ")
    return HostCheck("PGM", "error" if needed else "warning", detail, remedy or "use TCP")


def _interfaces(settings: Multicast, *, bind: bool, needed: bool) -> Iterator[HostCheck]:
    interfaces = survey(settings)
    for interface in interfaces:
        check, exclude = (
            f"interface {interface.name}",
            f"PLOTCAST_MULTICAST=exclude={interface.name}",
        )
        if interface.unused_because and interface.asked_for:
            yield HostCheck(check, "error", interface.unused_because, "choose another interface")
        elif interface.unused_because or interface.address is None:
            yield HostCheck(check, "unused", interface.unused_because or "")
        elif not bind:
            yield HostCheck(check, "ok", f"multicast would use {interface.address}")
        else:
            notice = _ask("bind_sender", Orders(settings=settings, address=interface.address))
            if notice.kind != "bound":
                yield HostCheck(check, "error", notice.text, f"leave it out: {exclude}")
                continue
            detail = f"bound {notice.text} in {notice.seconds * 1000:.1f} ms"
            if notice.seconds > SLOW_BIND_SECONDS:
                yield HostCheck(
                    check, "warning", detail, f"leave it out: {exclude}", notice.seconds
                )
            else:
                yield HostCheck(check, "ok", detail, None, notice.seconds)
    if all(interface.unused_because for interface in interfaces):
        status: Literal["error", "warning"] = "error" if needed else "warning"
        yield HostCheck("multicast", status, "no interface can be used", "use TCP")


def _runtime() -> HostCheck:
    try:
        return HostCheck("runtime directory", "ok", runtime_directory())
    except PlotcastError as error:
        return _from_error("runtime directory", error)


def _shared_memory() -> HostCheck:
    directory, check = shm_directory(), "shared memory"
    remedy = "large frames use the socket; enlarge it (docker --shm-size), or set PLOTCAST_SHM_DIR"
    if not os.access(directory, os.W_OK | os.X_OK):
        return HostCheck(check, "warning", f"{directory} cannot be written", remedy)
    disk = os.statvfs(directory)
    free, size = disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize
    detail = f"{free // MIB:,} of {size // MIB:,} MiB free in {directory}"
    return (
        HostCheck(check, "ok", detail)
        if free >= _ROOMY
        else HostCheck(check, "warning", detail, remedy)
    )


def _key(setting: str | None) -> HostCheck:
    try:
        key = keys.load_key(setting, create=False)
    except keys.MissingKeyError:
        remedy = "a publisher or listener makes it; elsewhere, copy that one here"
        return HostCheck("key", "unused", f"none yet at {keys.key_path(setting)}", remedy)
    except PlotcastError as error:
        return _from_error("key", error)
    detail = f"fingerprint {key.fingerprint} ({key.source})"
    if key.exposed:
        return HostCheck("key", "warning", f"{detail}; others may read it", "run `chmod 600` on it")
    return HostCheck("key", "ok", detail)


def _window() -> HostCheck:
    """Tries to open a window in another process, since a toolkit that fails may crash it."""
    trial = module_command("plotcast.viewer.fronts.toolkits")
    result = subprocess.run(trial, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return HostCheck("front window", "ok", result.stdout.strip())
    detail, _, remedy = result.stdout.strip().rpartition("; ")
    return HostCheck("front window", "warning", detail or "the toolkit crashed", remedy or None)


def _from_error(check: str, error: PlotcastError) -> HostCheck:
    detail, _, remedy = str(error).partition("; ")
    return HostCheck(check, "error", detail, remedy)
