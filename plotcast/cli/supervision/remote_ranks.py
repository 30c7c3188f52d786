"""How `plotcast run` reaches the ranks of its job that are on other hosts."""

import os
import socket

import msgspec

from plotcast.support import environment, notices
from plotcast.transport.multicast.interfaces import survey
from plotcast.transport.network import Multicast, resolve_network, split_address

_EVERY_INTERFACE = ("*", "0.0.0.0", "::")


class RemoteRanks(msgspec.Struct, frozen=True):
    variables: dict[str, str] = {}
    """For the job."""
    arguments: list[str] = []
    """For its viewer."""
    address: str | None = None
    """What the ranks dial."""


def plan_remote_ranks(
    listen: str | None, connect: str | None, multicast: bool, key: str | None
) -> RemoteRanks:
    """Mistakes show here, before the job starts."""
    network = resolve_network(listen=listen, publish_to=connect or (), multicast=multicast, key=key)
    if not (network.uses_tcp or multicast or key):
        return RemoteRanks()
    from plotcast.transport import keys  # slow to import

    keys.load_key(key, create=True)  # before the ranks race to make it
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
    if dialed := [each for each in (address, *network.publish_to) if each]:
        variables["PLOTCAST_CONNECT"] = " ".join([*dialed, environment.text("connect") or ""])
    return RemoteRanks(variables, arguments, address)


def _settle(listen: str) -> tuple[str, str]:
    """The address to listen on, with a port that is free; and the one that other hosts dial."""
    host, port = split_address(listen, listening=True)
    host = {each.name: each.address for each in survey(Multicast())}.get(host) or host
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
