"""A publisher's network endpoints. Whatever fails here is reported, and training goes on."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import zmq

from plotcast.errors import PlotcastError
from plotcast.protocol.subscribers import Subscribers
from plotcast.publisher.options import Options
from plotcast.support import notices
from plotcast.transport.sockets import Endpoint

if TYPE_CHECKING:
    from plotcast.transport.multicast.senders import MulticastSenders
    from plotcast.transport.tcp.connections import TcpConnections

_MULTICAST_TASK = "plotcast.publisher.sending.multicast_process:main"


class NetworkEndpoints:
    """Opens TCP and multicast as the options ask. Only then are their modules imported."""

    def __init__(
        self,
        options: Options,
        ipc: Endpoint,
        subscribers: Subscribers,
        poller: zmq.Poller,
        is_open: Callable[[], bool],
    ) -> None:
        self.tcp: TcpConnections | None = None
        self._multicast: MulticastSenders | None = None
        self._failures: list[Endpoint] = []
        network = options.network
        if not (network.uses_tcp or network.multicast):
            return
        from plotcast.transport.keys import load_key

        try:
            key = load_key(network.key, create=True)
            if network.uses_tcp:
                from plotcast.transport.tcp import connections

                self.tcp = connections.TcpConnections(network, key, poller, subscribers=subscribers)
                for endpoint in self.tcp.endpoints:
                    if endpoint.error is None:
                        notices.inform(f"publishing through {endpoint.address}")
                    else:
                        notices.warn(f"cannot publish on {endpoint.address}: {endpoint.error}")
            if network.multicast:
                from plotcast.transport.multicast import senders

                if ipc.error:
                    raise PlotcastError(f"its helpers need the local endpoint: {ipc.error}")
                self._multicast = senders.MulticastSenders(
                    network.multicast, key, options.limits, ipc.address, is_open, _MULTICAST_TASK
                )
        except (PlotcastError, OSError, zmq.ZMQError) as error:
            tcp = [] if self.tcp else list(filter(None, (network.listen, *network.publish_to)))
            unbound = [*tcp, "epgm://"] if network.multicast else tcp
            self._failures = [Endpoint(a.partition(":")[0], a, 0.0, str(error)) for a in unbound]
            notices.warn(f"cannot publish on {' or '.join(unbound)}: {error}")

    def endpoints(self) -> list[Endpoint]:
        tcp = self.tcp.endpoints if self.tcp else []
        return [*tcp, *(self._multicast.endpoints() if self._multicast else ()), *self._failures]
