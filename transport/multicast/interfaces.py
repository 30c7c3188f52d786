"""This host's network interfaces, and which of them multicast uses."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import msgspec
import psutil

from plotcast.transport.network import Multicast

NONE_USABLE = "no interface can be used for multicast; `plotcast doctor` says why"


class Interface(msgspec.Struct, frozen=True):
    name: str
    address: str | None
    unused_because: str | None
    asked_for: bool
    """Whether the settings name it, in which case not using it deserves a warning."""


def survey(settings: Multicast) -> list[Interface]:
    """Lists the interfaces, each with the reason why multicast does not use it, if there is one.

    They are checked here, since EPGM binds without complaint to an interface that cannot work.
    """
    import netifaces  # It turns the GIL of a free-threaded Python on, with a warning.

    states = psutil.net_if_stats()
    found = []
    for name in netifaces.interfaces():
        try:
            entries = netifaces.ifaddresses(name).get(netifaces.AF_INET, [])
        except ValueError:  # The interface has just gone.
            continue
        addresses = [entry["addr"] for entry in entries]
        state = states.get(name.partition(":")[0])
        named = [address for address in addresses if address in (settings.interfaces or ())]
        address = next(iter(named or addresses), None)
        problem = _problem(settings, [name, *addresses], state.flags.split(",") if state else [])
        asked_for = bool(named) or name in (settings.interfaces or ())
        found.append(Interface(name, address, problem, asked_for))
    known = {label for interface in found for label in (interface.name, interface.address or "")}
    absent = [name for name in settings.interfaces or () if not _matches([*known], [name])]
    return found + [Interface(name, None, "there is no such interface", True) for name in absent]


def _problem(settings: Multicast, labels: list[str], flags: list[str]) -> str | None:
    if _matches(labels, settings.exclude):
        return "it is excluded"
    if settings.interfaces is not None and not _matches(labels, settings.interfaces):
        return "it is not among the chosen interfaces"
    if "loopback" in flags:
        return "it is loopback"
    if "up" not in flags:
        return "it is down"
    if len(labels) == 1:
        return "it has no IPv4 address"
    if "multicast" not in flags:
        return "it cannot multicast"
    return None if "running" in flags else "it has no carrier"


def _matches(labels: list[str], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(label, pattern) for label in labels for pattern in patterns)
