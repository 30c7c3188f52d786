"""The network options of a publisher or viewer. Importing this loads no network code."""

import os
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from plotcast.support import environment

DATA_PORTS = 4096
_USUAL_REPEAT_RATE, _SLOW_REPEAT_RATE = 2.0, 0.25

Paths = str | os.PathLike[str]
_TCP = re.compile(r"tcp://(?P<host>\*|[\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>[0-9]{1,5})", re.ASCII)


class Multicast(msgspec.Struct, frozen=True, kw_only=True):
    """The settings of multicast. Publishers and viewers must agree on `group` and `port`."""

    interfaces: Sequence[str] | None = None
    """Names, globs or IPv4 addresses. None means all that can multicast, except loopback."""
    exclude: Sequence[str] = ()
    group: str = "239.192.1.1"
    port: int = 27500
    """The port for beacons. The next 4,096 ports are for data and requests."""
    rate: float = 100.0
    """The most that the workers of a host send on one interface, in Mbit/s."""
    repeat_rate: float = _USUAL_REPEAT_RATE
    """The most that goes to the repeat for viewers that cannot ask, in Mbit/s.

    With any value up to 2, the repeat keeps to 0.25 or less. A higher one is used in full.
    """
    hops: int = 1

    def __post_init__(self) -> None:
        for field in ("interfaces", "exclude"):
            names = getattr(self, field)
            if names is None and field == "interfaces":
                continue
            if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in names):
                raise ValueError(
                    f"Multicast.{field} must be a list such as ['eth*'], not {names!r}"
                )
        octets = re.fullmatch(r"(2(?:2[4-9]|3\d))((?:\.(?:0|[1-9]\d{0,2})){3})", str(self.group))
        if not octets or any(int(octet) > 255 for octet in self.group.split(".")):
            raise ValueError(f"Multicast.group must be like 239.192.1.1, not {self.group!r}")
        # ZeroMQ aborts the process on a privileged port or a very low rate.
        self._check("port", int, 1024, 65535 - DATA_PORTS)
        self._check("rate", int | float, 1, 10_000)
        self._check("repeat_rate", int | float, 0.01, 10_000)
        self._check("hops", int, 1, 255)

    def _check(self, field: str, kind: Any, low: float, high: float) -> None:
        value = getattr(self, field)
        if not isinstance(value, kind) or not low <= value <= high:
            raise ValueError(f"Multicast.{field} must be from {low} to {high}, not {value!r}")


def unasked_rate(settings: Multicast) -> float:
    """Returns the repeat's rate. It runs with no viewer too, so it is slow unless raised."""
    is_raised = settings.repeat_rate > _USUAL_REPEAT_RATE
    return settings.repeat_rate if is_raised else min(settings.repeat_rate, _SLOW_REPEAT_RATE)


def stream_port(settings: Multicast) -> int:
    return settings.port + DATA_PORTS - 1


def request_port(settings: Multicast) -> int:
    return settings.port + DATA_PORTS


class Network(msgspec.Struct, frozen=True, kw_only=True):
    """How one process uses the network. Pickled Publishers name this class and this module."""

    listen: str | None = None
    publish_to: tuple[str, ...] = ()
    receive_from: tuple[str, ...] = ()
    multicast: Multicast | None = None
    key: str | None = None
    """The `key` argument. PLOTCAST_KEY is left out, since a secret must not get into a pickle."""

    @property
    def uses_tcp(self) -> bool:
        return bool(self.listen or self.publish_to or self.receive_from)


def resolve_network(
    *,
    listen: str | None,
    publish_to: str | Sequence[str] = (),
    receive_from: Sequence[str] = (),
    multicast: Multicast | bool | None,
    key: Paths | None,
) -> Network:
    if isinstance(publish_to, str):
        publish_to = publish_to.replace(",", " ").split()
    if listen is not None:
        split_address(listen, listening=True)
    for address in (*publish_to, *receive_from):
        split_address(address, listening=False)
    return Network(
        listen=listen,
        publish_to=tuple(dict.fromkeys(publish_to)),
        receive_from=tuple(receive_from),
        multicast=resolve_multicast(multicast),
        key=None if key is None else os.fspath(key),
    )


def split_address(address: str, *, listening: bool) -> tuple[str, int]:
    match = _TCP.fullmatch(address) if isinstance(address, str) else None
    if match is None or int(match["port"]) > 65535:
        raise ValueError(f"{address!r} is not an address; write it as tcp://HOST:PORT")
    host, port = match["host"].strip("[]"), int(match["port"])
    if not listening and (host in ("*", "0.0.0.0") or port == 0):
        raise ValueError(f"cannot connect to {address!r}; name the other side's host and port")
    return host, port


def resolve_multicast(argument: Multicast | bool | None) -> Multicast | None:
    """Returns the settings that a `multicast` argument stands for, or None if multicast is off.

    True takes them from PLOTCAST_MULTICAST, so that a launcher can adjust them.
    """
    if isinstance(argument, Multicast):
        return argument
    if argument is not None and not isinstance(argument, bool):
        raise TypeError(f"multicast must be True or a plotcast.Multicast, not {argument!r}")
    setting = environment.text("multicast") or ""
    if argument is False or "=" not in setting:
        return Multicast() if environment.flag("multicast", argument) else None
    try:
        pairs = (pair.split("=") for pair in setting.split(","))
        fields: dict[str, Any] = {field.strip(): value.strip() for field, value in pairs}
        if unknown := fields.keys() - Multicast.__struct_fields__:
            raise ValueError(f"there is no {min(unknown)!r}")
        for field in fields.keys() & {"interfaces", "exclude"}:
            fields[field] = fields[field].split()
        return msgspec.convert(fields, Multicast, strict=False)
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(
            f"PLOTCAST_MULTICAST={setting!r} is not valid ({error}); write it as 1, or like "
            f"'exclude=docker* virbr*,rate=50', with any of: "
            f"{', '.join(Multicast.__struct_fields__)}"
        ) from None
