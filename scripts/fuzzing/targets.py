"""Each takes any bytes, and may raise nothing but what its parser documents."""

import contextlib
import itertools
import struct
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import cramjam
import msgspec

import plotcast
from fuzzing import cases, importers
from fuzzing.facts import fact_seeds, facts
from fuzzing.multicast import requests_and_packets, seeds, update_seed
from plotcast.analysis.diagnosis.health import assess
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.analysis.output import output_of
from plotcast.analysis.runs.measures import Measure
from plotcast.plots import Table
from plotcast.protocol.incoming import IncomingStream
from plotcast.protocol.multicast.reassembly import Reassembly
from plotcast.protocol.sink import Origin, Sink
from plotcast.protocol.subscribers import Subscribers
from plotcast.recordings import chunks
from plotcast.recordings.bundling import BundleParts
from plotcast.recordings.compaction import compact
from plotcast.recordings.read.overview import read_overview
from plotcast.recordings.read.reader import Reader
from plotcast.recordings.write.backlog import Backlog, Rows, Waiting
from plotcast.recordings.write.batching import Batch, batches, regrouped
from plotcast.recordings.write.writer import Writer
from plotcast.sources.archive import Archive
from plotcast.store.store import Store
from plotcast.store.traces import TraceCatalog

LIMITS = plotcast.Limits(history_bytes=1 << 20, frame_bytes=1 << 20, plots=100)
_TOPIC = b"0123456789abcdef"
_MOST_PLOTS = 200
_OWN_CODECS = (chunks.COLUMNS, chunks.DIFFERENCES)


class Target(NamedTuple):
    seeds: Callable[[], list[bytes]]
    run: Callable[[bytes], TraceCatalog | None]
    """Returns what it has read, if that can be drawn."""
    is_text: bool = False
    """Its cases have no entries, so only their bytes can be mutated."""


def wire(case: bytes) -> TraceCatalog:
    sink = Sink(LIMITS)
    incoming, subscribers = IncomingStream(sink, Origin("tcp")), Subscribers(cases.sample_store())
    subscribers.receive(b"\x01" + _TOPIC)
    for message in _messages(case):
        incoming.receive(message)
        incoming.receive_farewell(message)
        subscribers.receive(message)
        list(subscribers.outgoing())
    return _relay_and_read(sink.store)


def multicast(case: bytes) -> TraceCatalog:
    sink = Sink(LIMITS)
    reassembly = Reassembly(sink)
    for message in _messages(case):
        reassembly.receive(message)
    reassembly.tend()
    return _relay_and_read(sink.store)


def recording(case: bytes) -> TraceCatalog | None:
    catalog = None
    with tempfile.NamedTemporaryFile(suffix=chunks.SUFFIX) as file:
        file.write(_file(case))
        file.flush()
        with contextlib.suppress(plotcast.RecordingError):
            lazy = plotcast.Recording(file.name, limits=LIMITS)
            list(itertools.islice(lazy, _MOST_PLOTS))
            for name in lazy.names():
                list(itertools.islice(lazy.seek(name, 1), _MOST_PLOTS))
                with contextlib.suppress(plotcast.RecordingError, KeyError):
                    lazy.read(name)
        with contextlib.suppress(plotcast.RecordingError):
            for run in plotcast.runs(file.name, limits=LIMITS):
                assert all(isinstance(finding.text, str) for finding in run.findings)
                assert all(isinstance(name, str) for name in run.summary)
            archive = Archive([file.name], limits=LIMITS)
            _read(archive.catalog(for_drawing=True))
            _read(archive.output(archive.runs.ids()))
            catalog = _read(plotcast.load(file.name, limits=LIMITS)._catalog)
        with contextlib.suppress(plotcast.RecordingError):
            if overview := read_overview(file.name, LIMITS):
                compact(overview, LIMITS)
    return catalog


def checks(case: bytes) -> None:
    try:
        check = parse_condition(case.decode(errors="surrogateescape"))
    except ValueError as error:
        if not str(error).startswith("column "):
            raise
    else:
        assert parse_condition(check.text) == check
        for measure in (value for value in check.values if isinstance(value, Measure)):
            measure.matches("a/" * 200 + "loss")


def _messages(case: bytes) -> Iterator[bytes]:
    if (entries := cases.entries_of(case)) is None:
        yield case
    for header, body, envelope in entries or ():
        packed, codec = msgspec.msgpack.encode(header), envelope.get("codec", 0) % 3
        sizes = struct.pack("<BBIII", 1, codec, len(packed), len(body), crc32(packed + body))
        yield _TOPIC + b"PC" + sizes + packed + body


def _file(case: bytes) -> bytes:
    """A body is compressed with snappy, unless its envelope names a codec of plotcast's own."""
    if (entries := cases.entries_of(case)) is None:
        return chunks.START + case
    data, checkpoint = chunks.START, 0
    for meta, body, envelope in entries:
        packed, stored = msgspec.msgpack.encode(meta), bytes(cramjam.snappy.compress_raw(body))
        is_packed = len(stored) < len(body) and envelope.get("codec") not in _OWN_CODECS
        codec, stored = (1, stored) if is_packed else (0, body)
        checkpoint = len(data) if isinstance(meta, dict) and "tables" in meta else checkpoint
        given = {"codec": codec, "raw": len(body), "checkpoint": checkpoint} | envelope
        codec = given["codec"] % 5 + 128 * (given.get("loose", 0) % 2)
        sizes = (len(packed), len(stored), given["raw"] % 2**64, given["checkpoint"] % 2**64)
        sums = (crc32(packed), crc32(stored))
        fields = struct.pack("<4sBBIQQQII", chunks.MARK, chunks.VERSION, codec, *sizes, *sums)
        seal = crc32(fields, crc32(len(data).to_bytes(8, "little")))
        data += fields + struct.pack("<I", seal) + packed + stored
    return data


def _relay_and_read(store: Store) -> TraceCatalog:
    """What was accepted must be fit to pass on, and to look up."""
    relay, sink = Subscribers(store), Sink(LIMITS)
    incoming = IncomingStream(sink, Origin("tcp"))
    relay.join(_TOPIC, greet=True, remote=True)
    for _ in range(2):
        for answer in [incoming.receive(message) for message in relay.outgoing()]:
            if answer is not None:
                relay.receive(next(_messages(msgspec.msgpack.encode([(answer, b"", {})]))))
    assert not sink.stats.rejected
    catalog = TraceCatalog()
    snapshots = {key: track.snapshot() for key, track in store.tracks.items()}
    catalog.absorb(store.liveness.take_changed(), snapshots)
    return _read(catalog)


def _read(catalog: TraceCatalog) -> TraceCatalog:
    for name in catalog.revisions:
        for trace in catalog.traces(name):
            assert trace.content.missing >= 0
            for table in (plot for plot in trace.content.plots if isinstance(plot, Table)):
                with contextlib.suppress(ValueError):
                    assert all(len(row) == len(table.columns) for row in table.rows)
    for run in {presence.run_id for presence in catalog.runs.presences.values()}:
        assert all("\x1b" not in line.text for line in output_of(catalog, run))
    assess(catalog, [name for name, kind in catalog.kinds if kind == "scalar"], 2e9)
    return catalog


def _recording_seeds() -> list[bytes]:
    """One that lacks points, one that is whole and so is read by its contents, and a killed one.

    The last has an exit status and a chunk of a later release after its end.
    """
    lacking, whole = (_recorded(left_out) for left_out in ("", "thin"))
    later: list[cases.Entry] = [
        (chunks.Exit(1e9, "finished"), b"\3", {}),
        (chunks.Later("output", optional=True), b"words", {}),
    ]
    seeds = (lacking, whole, lacking[:-2], whole + later)
    return [msgspec.msgpack.encode(seed) for seed in seeds]


def _recorded(left_out: str) -> list[cases.Entry]:
    backlog = Backlog(LIMITS, with_frames=True, is_source=True, wants=lambda _: True)
    presence = cases.sample_store(backlog).liveness.presences[cases.PUBLISHER]
    frames = [Batch().add([frame]) for frame in iter(backlog.take_frame, None)]
    series = [waiting for waiting in backlog.take_series()[0] if waiting.tally.name != left_out]
    with tempfile.TemporaryDirectory() as directory:
        writer = Writer(directory, presence)
        for batch in batches(waiting for waiting in series if isinstance(waiting.content, Rows)):
            writer.write_loose(presence, batch)
        bundles = [Waiting.of(cases.PUBLISHER, bundle) for bundle in cases.sample_bundles()]
        for batch in batches(bundles):
            writer.write_loose(presence, batch)
        writer.write_checkpoint(presence)
        for batch in (*batches([*regrouped(bundles), *series], as_blocks=True), *frames):
            writer.write_sealed(presence, batch)
        writer.retire_loose()
        writer.write_end(presence)
        writer.abandon()
        data, offset, entries = Path(writer.path).read_bytes(), len(chunks.START), []
        with Reader(writer.path, LIMITS) as reader:
            while offset < len(data):
                header, meta = reader.chunk_at(offset)
                body, envelope = data[header.body_offset : header.end], {"loose": +header.is_loose}
                if header.codec in _OWN_CODECS:
                    envelope |= {"codec": header.codec, "raw": header.raw_bytes}
                elif isinstance(meta, chunks.Data):
                    body = bytes(reader.body(header, meta))
                if isinstance(meta, chunks.Data) and isinstance(meta.parts, BundleParts):
                    meta = meta.parts.described
                entries.append((meta, body, envelope))
                offset = header.end
    return entries


def _wire_seeds() -> list[bytes]:
    resume = {"type": "resume", "epoch": 1, "have": {cases.PUBLISHER: {"thin": 4, "text": 1}}}
    upstream = [(resume, b"", {}), ({"type": "ack", "epoch": 1, "sequence": 1}, b"", {})]
    return [cases.message_case(), msgspec.msgpack.encode(upstream)]


def _check_seeds() -> list[bytes]:
    texts = ("last(val/acc) >= 0.9", "finite(*[a-z]?) # all", 'max("a\\"é")≠-1_0e3', "workers = 4")
    return [text.encode() for text in texts]


TARGETS = {
    "wire": Target(_wire_seeds, wire),
    "multicast": Target(lambda: [update_seed()], multicast),
    "requests": Target(seeds, requests_and_packets),
    "recording": Target(_recording_seeds, recording),
    "facts": Target(fact_seeds, facts),
    "checks": Target(_check_seeds, checks, is_text=True),
    "table": Target(importers.table_seeds, importers.table, is_text=True),
    "json": Target(importers.json_seeds, importers.json_lines, is_text=True),
    "events": Target(importers.event_seeds, importers.events),
    "wandb": Target(importers.wandb_seeds, importers.wandb),
    "mlflow": Target(importers.mlflow_seeds, importers.mlflow),
}
