"""A publisher's helper for one interface: views it locally, and multicasts what it sees."""

import contextlib
import math
import signal
import time

import msgspec
import zmq

from plotcast.protocol.repeater import Repeater
from plotcast.sources.receiver import Receiver
from plotcast.transport.keys import Key
from plotcast.transport.local.discovery import Registry
from plotcast.transport.multicast import epgm
from plotcast.transport.multicast.helper import Channel, Orders
from plotcast.transport.multicast.sealing import BEACON, DATA, Sealer

# After the job, so that viewers still get what was lost of its last moments.
LINGER_SECONDS = (4.0, 15.0)  # at least, at most
_LAST_LAPS = 3
_TICK_SECONDS = 0.02
_EAGER_SECONDS = 3.0  # beacons are frequent at first, so that a short job is found
_EAGER_BEACON_SECONDS, _BEACON_SECONDS = 0.2, 1.0
_PATIENCE_SECONDS = 5.0
_LONGEST_BIND_SECONDS = 60


def main(orders: Orders, channel: Channel) -> None:
    # It ends by itself after the job. Launchers send SIGTERM just when the last laps are due.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    registry = Registry()
    entry, claim = registry.adopt(orders.claim)
    # Receiving comes first, so that the job never waits for a slow bind.
    receiver = Receiver(registry, entry, claim, orders.limits, frames_per_plot=1)
    try:
        _send(receiver, orders, channel)
    finally:
        receiver.close()


def _send(receiver: Receiver, orders: Orders, channel: Channel) -> None:
    signal.alarm(_LONGEST_BIND_SECONDS)  # ends this process
    sender, port = epgm.bind_sender(orders, channel)
    signal.alarm(0)
    beacons = epgm.beacon_sender(orders)
    sealer = Sealer(Key(orders.secret, orders.key_source))
    store, settings = receiver.sink.store, orders.settings
    repeater = Repeater(store, settings.rate, settings.repeat_rate)
    started = time.monotonic()
    beacon_at, ended_at, last_lap = 0.0, math.inf, 0
    while (now := time.monotonic()) < ended_at + LINGER_SECONDS[1] and not receiver.has_stopped:
        if now > ended_at + LINGER_SECONDS[0] and repeater.laps >= last_lap:
            return
        with receiver.lock:
            presence = next(iter(store.liveness.presences.values()), None)
            if presence and presence.ended and ended_at == math.inf:
                ended_at, last_lap = now, repeater.laps + _LAST_LAPS
                repeater.hurry()
            messages = repeater.due(now) if presence else []
        if presence is None and now > started + _PATIENCE_SECONDS and not receiver.expects_more:
            return
        if presence and now >= beacon_at:
            is_early = now <= started + _EAGER_SECONDS
            beacon_at = now + (_EAGER_BEACON_SECONDS if is_early else _BEACON_SECONDS)
            beacon = epgm.Beacon(
                presence.identity.run, port, settings.rate, time.time(), presence.run_id
            )
            sealed = sealer.seal(BEACON, msgspec.msgpack.encode(beacon))
            with contextlib.suppress(OSError):  # the link may be down for a while
                beacons.sendto(sealed, (settings.group, settings.port))
        for message in messages:
            sender.send(sealer.seal(DATA, message), zmq.NOBLOCK)
        time.sleep(_TICK_SECONDS)
