"""A later release may add chunk types, codecs and attributes to format version 3."""

import time
from pathlib import Path

import msgspec
import pytest

import plotcast
from plotcast.limits import Limits
from plotcast.plots.series import POINT_STRUCT
from plotcast.protocol.messages import Stretch
from plotcast.recordings import chunks
from plotcast.recordings.read.overview import read_overview
from plotcast.recordings.recovery import amend_recording
from plotcast.recordings.write.batching import Batch
from plotcast.recordings.write.writer import Writer
from plotcast.store.attributes import Attribute
from plotcast.store.liveness import Presence
from plotcast.store.tally import Tally
from tests.cli.running import command
from tests.protocol.test_delivery import IDENTITY
from tests.recordings.samples import compacted

BODY = chunks.to_body([memoryview(b"what a later release wrote")])


def point(name, index):
    part = chunks.Part(Tally(name, "scalar", index + 1), Stretch(index, index + 1, 1), index, index)
    return Batch().add_part(part, memoryview(POINT_STRUCT.pack(index, index, 1.0)))


def record(add, attributes=None):
    """Returns a file with two points of x, between which `add` has written."""
    presence = Presence(IDENTITY, "finished", time.time(), "file", attributes or {})
    writer = Writer("r", presence)
    writer.write_loose(presence, point("x", 0))
    add(writer)
    writer.write_loose(presence, point("x", 1))
    writer.write_end(presence, is_sealed=False)
    add(writer)
    writer.abandon()
    return Path(writer.path)


def assert_has_the_points(path):
    assert plotcast.load(path).series("x").values.tolist() == [0, 1]
    assert [entry.plot.value for entry in plotcast.Recording(path)] == [0, 1]


def test_an_optional_chunk_is_passed_over_in_silence_and_never_dropped(caplog):
    path = record(lambda writer: writer._write({"type": "output", "optional": True}, BODY))
    assert_has_the_points(path)
    command("check", "r", "--check", "count(x) == 2")
    found, before = read_overview(str(path), Limits()), path.read_bytes()
    assert (found.state, found.is_torn, caplog.text) == ("finished", False, "")
    with pytest.raises(plotcast.RecordingError, match="chunks of a later release"):
        compacted(path)
    amend_recording("r", IDENTITY, {"signal": Attribute(1, msgspec.msgpack.encode(9))})
    assert path.read_bytes().startswith(before)
    assert read_overview(str(path), Limits()).about.signal == 9


@pytest.mark.parametrize(
    ("meta", "body", "named"),
    [
        ({"type": "rows"}, BODY, "the type 'rows'"),
        (chunks.Data(point("y", 0).parts), point("y", 0).body()._replace(codec=99), "codec 99"),
    ],
    ids=["type", "codec"],
)
def test_values_that_cannot_be_read_cost_no_others_and_fail_a_check(meta, body, named, caplog):
    path = record(lambda writer: writer._write(meta, body))
    assert_has_the_points(path)
    assert f"{named} of a later release; upgrade plotcast" in caplog.text
    command("check", "r", "--check", "finite(*)", status=1)
    before = path.read_bytes()
    command("compact", "r", status=1)
    assert path.read_bytes() == before


def test_an_unknown_attribute_survives_compacting(caplog):
    later = {"hologram": Attribute(4, b"\x01")}
    path = compacted(record(lambda _: None, later))
    assert_has_the_points(path)
    assert (read_overview(str(path), Limits()).attributes, caplog.text) == (later, "")
