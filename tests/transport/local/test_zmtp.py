"""The plain socket's end against a real XPUB."""

import random
import selectors

import pytest
import zmq

from plotcast.transport.local.zmtp import IpcChannel
from tests.support import wait_until

TOPIC = b"0123456789abcdef"


@pytest.mark.parametrize("seed", range(3))
def test_messages_of_every_size_pass_both_ways_and_the_end_is_noticed(runtime, seed):
    chance = random.Random(seed)
    sizes = [0, 239, 240, 3_000_000, *(int(2 ** chance.uniform(0, 19)) for _ in range(50))]
    chance.shuffle(sizes)
    messages = [TOPIC + chance.randbytes(size) for size in sizes]
    down, up = [], []
    with zmq.Context() as context, selectors.DefaultSelector() as selector:
        publisher = context.socket(zmq.XPUB)
        publisher.bind(address := f"ipc://{runtime}/socket")
        channel = IpcChannel(address, TOPIC, selector, None)
        channel.connect()

        def exchange():
            if selector.select(0):
                down.extend(channel.messages())
            while publisher.poll(0):
                up.append(publisher.recv())

        wait_until(lambda: exchange() or up)
        for message in messages:
            publisher.send(message)
            channel.send(message)
        wait_until(lambda: exchange() or len(down) + len(up) > 2 * len(messages))
        assert (down, up) == (messages, [b"\x01" + TOPIC, *messages])
        publisher.close()
        wait_until(lambda: selector.select(0) and (list(channel.messages()) == []))
        assert not channel.is_connected
        assert not selector.get_map()
