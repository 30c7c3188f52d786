"""Options are checked before any socket is opened, so these tests open none."""

import pytest

from plotcast import Multicast
from plotcast.transport.network import resolve_multicast, resolve_network, unasked_rate


@pytest.mark.parametrize(
    "settings",
    [
        {"group": "10.0.0.1"},
        {"group": "239.1.1.256"},
        {"group": 7},
        {"port": 80},
        {"rate": 0.01},
        {"rate": float("nan")},
        {"hops": 0},
        {"exclude": "docker*"},
        {"interfaces": [1]},
    ],
    ids=str,
)
def test_wrong_multicast_settings_name_their_field(settings):
    with pytest.raises(ValueError, match=f"Multicast.{next(iter(settings))}"):
        Multicast(**settings)


@pytest.mark.parametrize(("given", "used"), [(0.1, 0.1), (1, 0.25), (2, 0.25), (50, 50)])
def test_the_repeat_is_slow_unless_its_rate_was_raised(given, used):
    assert unasked_rate(Multicast(repeat_rate=given)) == used


def test_the_variable_turns_multicast_on_and_sets_it(monkeypatch):
    assert (resolve_multicast(None), resolve_multicast(True)) == (None, Multicast())
    monkeypatch.setenv("PLOTCAST_MULTICAST", "exclude=docker* virbr0, rate=50")
    expected = Multicast(exclude=["docker*", "virbr0"], rate=50)
    assert resolve_multicast(None) == resolve_multicast(True) == expected
    assert resolve_multicast(False) is None
    assert resolve_multicast(Multicast(hops=2)) == Multicast(hops=2)


@pytest.mark.parametrize("value", ["perhaps", "speed=3", "rate=fast", "rate=0", "a=b=c"])
def test_a_wrong_variable_raises_with_its_name(monkeypatch, value):
    monkeypatch.setenv("PLOTCAST_MULTICAST", value)
    with pytest.raises(ValueError, match="PLOTCAST_MULTICAST"):
        resolve_multicast(None)


@pytest.mark.parametrize(
    "address", ["host:7000", "tcp://host", "tcp://host:99999", "tcp://*:7000", "tcp://h:0", 7000]
)
def test_a_wrong_address_raises(address):
    with pytest.raises(ValueError, match=r"tcp://HOST:PORT|name the other side"):
        resolve_network(listen=None, publish_to=[address], multicast=None, key=None)
