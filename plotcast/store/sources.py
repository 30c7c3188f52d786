"""Sorts a viewer's sources into local ones and those on the network."""

from collections.abc import Sequence

from plotcast.transport.identity import Selection
from plotcast.transport.network import Multicast, Network, Paths, resolve_network
from plotcast.transport.runtime import MAX_SOCKET_PATH


def resolve_sources(
    sources: Sequence[str],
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
        if not isinstance(source, str) or not source:
            raise ValueError(f"a source is a run's name or an endpoint's address, not {source!r}")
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
    remote_only = bool(remote) and network.multicast is None
    return Selection(runs=tuple(runs), addresses=tuple(local), remote_only=remote_only), network


def describe_sources(selection: Selection, network: Network) -> str:
    if selection.launch is not None:
        return "the job, which should make a plotcast.Publisher and log to it"
    here = selection.runs or not (selection.addresses or selection.remote_only)
    places = ["on this host"] * bool(here) + ["by multicast"] * bool(network.multicast)
    places += [f"at {address}" for address in (*selection.addresses, *network.receive_from)]
    places += [f"connecting to {network.listen}"] * bool(network.listen)
    runs = " or ".join(f"run {run!r}" for run in selection.runs) or "any run"
    return f"{runs} {' or '.join(places)}"
