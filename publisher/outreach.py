"""A publisher's network endpoints. Whatever fails here is reported, and training goes on."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import zmq

from plotcast import notices
from plotcast.errors import PlotcastError
from plotcast.publisher.options import Options
from plotcast.store.audience import Audience
from plotcast.transport.sockets import Endpoint

if TYPE_CHECKING:
    from plotcast.publisher.broadcast import Broadcast
    from plotcast.store.gateway import Gateway


class Outreach:
    """The network's modules are imported only by jobs that use them."""

    def __init__(
        self,
        options: Options,
        ipc: Endpoint,
        audience: Audience,
        poller: zmq.Poller,
        is_open: Callable[[], bool],
    ) -> None:
        self.gateway: Gateway | None = None
        self._broadcast: Broadcast | None = None
        self._failures: list[Endpoint] = []
        network = options.network
        if not (network.uses_tcp or network.multicast):
            return
        from plotcast.transport.keys import load_key

        try:
            key = load_key(network.key, create=True)
            if network.uses_tcp:
                from plotcast.store import gateway

                self.gateway = gateway.Gateway(network, key, poller, audience=audience)
                for endpoint in self.gateway.endpoints:
                    if endpoint.error is None:
                        notices.inform(f"publishing through {endpoint.address}")
                    else:
                        notices.warn(f"cannot publish on {endpoint.address}: {endpoint.error}")
            if network.multicast:
                from plotcast.publisher import broadcast

                if ipc.error:
                    raise PlotcastError(f"its helpers need the local endpoint: {ipc.error}")
                self._broadcast = broadcast.Broadcast(
                    network.multicast, key, options.limits, ipc.address, is_open
                )
        except (PlotcastError, OSError, zmq.ZMQError) as error:
            tcp = [] if self.gateway else list(filter(None, (network.listen, *network.publish_to)))
            unbound = tcp + ["epgm://"] * bool(network.multicast)
            self._failures = [Endpoint(a.partition(":")[0], a, 0.0, str(error)) for a in unbound]
            notices.warn(f"cannot publish on {' or '.join(unbound)}: {error}")

    def endpoints(self) -> list[Endpoint]:
        tcp = self.gateway.endpoints if self.gateway else []
        return [*tcp, *(self._broadcast.endpoints() if self._broadcast else ()), *self._failures]
