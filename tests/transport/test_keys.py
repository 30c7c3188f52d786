import pickle
import stat
from pathlib import Path

import pytest
from click.testing import CliRunner

import plotcast
from plotcast.cli.main import main
from plotcast.errors import MessageError
from plotcast.transport.keys import Key, key_path, load_key
from plotcast.transport.multicast.sealing import BEACON, DATA, Opener, Sealer
from tests.cli.running import invoke
from tests.support import python, succeed

DIGITS = "0123456789abcdef" * 4
KEY = Key(bytes.fromhex(DIGITS), "test")


def test_eight_racing_ranks_make_one_private_key():
    job = python("""
        import multiprocessing
        from plotcast.transport.keys import load_key

        def rank():
            together.wait(30)
            os.write(1, f"{load_key(None, create=True).fingerprint} ".encode())

        forking = multiprocessing.get_context("fork")
        together = forking.Barrier(8)
        for _ in range(8):
            forking.Process(target=rank).start()
    """)
    assert succeed(job).stdout.split() == [load_key(None, create=False).fingerprint] * 8
    (file,) = Path(key_path(None)).parent.iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "text",
    [DIGITS, f"\ufeff# note\r\n\r\n {DIGITS.upper()} \r\n", f"{DIGITS[:32]}\n{DIGITS[32:]} # mine"],
)
def test_a_key_file_as_people_save_it(text):
    Path("key").write_bytes(text.encode())
    assert (
        load_key("key", create=True).secret == load_key(DIGITS, create=False).secret == KEY.secret
    )


@pytest.mark.parametrize(
    "content", [b"", DIGITS[1:].encode(), DIGITS.encode("utf-16"), b"\xff" * 64]
)
def test_a_damaged_key_is_refused_and_left_alone(content):
    Path("key").write_bytes(content)
    with pytest.raises(plotcast.PlotcastError, match="not a plotcast key"):
        load_key("key", create=True)
    assert Path("key").read_bytes() == content


def test_without_a_usable_key_nothing_is_bound_and_training_goes_on(sub, caplog):
    Path("key").write_text("junk")
    with plotcast.Publisher(listen="tcp://127.0.0.1:0", key=Path("key")) as pub:
        pub.scalar("x", 1)
        assert "not a plotcast key" in pub.endpoints[2].error
    sub.poll()
    assert sub.board.latest("x").value == 1
    assert "plotcast keygen" in caplog.text


def test_a_pickled_publisher_does_not_hold_the_key(monkeypatch):
    monkeypatch.setenv("PLOTCAST_KEY", DIGITS)
    with plotcast.Publisher() as pub:
        assert DIGITS.encode() not in pickle.dumps(pub)
    assert load_key(None, create=False).secret == KEY.secret


def test_keygen_overwrites_only_by_force():
    made = invoke("keygen", "keys/a")
    first = load_key("keys/a", create=False)
    assert first.fingerprint in made
    assert first.secret.hex() not in made + repr(first)
    assert "--force" in CliRunner().invoke(main, ["keygen", "keys/a"]).stderr
    assert load_key("keys/a", create=False) == first
    invoke("keygen", "keys/a", "--force")
    assert load_key("keys/a", create=False) != first


def test_a_sealed_message_opens_once_and_only_unchanged():
    sealer, opener = Sealer(KEY), Opener(KEY)
    first, second = sealer.seal(DATA, b"one"), sealer.seal(DATA, b"two")
    for position in range(len(first)):
        with pytest.raises(MessageError):
            opener.open(
                DATA, first[:position] + bytes([first[position] ^ 1]) + first[position + 1 :]
            )
    with pytest.raises(MessageError, match="wrong key"):
        opener.open(BEACON, first)
    with pytest.raises(MessageError, match="wrong key"):
        Opener(Key(bytes(32), "other")).open(DATA, first)
    assert [opener.open(DATA, each)[1] for each in (first, second)] == [b"one", b"two"]
    assert [opener.open(DATA, each) for each in (first, second)] == [None, None]
    assert Sealer(KEY).seal(DATA, b"one")[28:] != first[28:]
