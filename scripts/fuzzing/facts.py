"""The target for what a watched process says beside its plots: reports, output, samples and code.

On the wire and in a file these are opaque bytes, many of them compressed, so a mutation there
seldom leaves them valid. Here each entry of a case is a worker, a key and a plain value. The target
packs them into recordings, and asks every command that explains a run.
"""

import re
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from click.testing import CliRunner
from msgspec import inspect

from fuzzing import cases
from plotcast.cli.main import main
from plotcast.importers.output import ImportWriter
from plotcast.plots import Text
from plotcast.plots.series import OUTPUT_NAME, PACKED_NAMES, POINT, SAMPLES_NAME
from plotcast.store.attributes import About, Ending
from plotcast.store.code import Code
from plotcast.store.samples import Piece, StoredFrame

_START = 10**9
_OWN_STYLE = re.compile("\x1b\\[\\d\\d?m")  # The commands make some words bold or coloured.
_PACKED = (*PACKED_NAMES, "printed", "printed_last", "samples", "code")
_REPORTS = (
    *("total_steps", "role", "activity", "profile", "alerts", "memory", "outlived", "death"),
    *("silence", "last_words"),
)


def facts(case: bytes) -> None:
    assert not any("\x1b" in _OWN_STYLE.sub("", text) for text in answers(case))


def answers(case: bytes) -> list[str]:
    points = np.array([(step, 1 / (step + 1), _START + step) for step in range(40)], POINT)
    with tempfile.TemporaryDirectory() as folder:
        writers = [ImportWriter(folder, "place", str(n), "run", _START) for n in range(2)]
        for worker, writer in enumerate(writers):
            writer.join("place", str(worker))
            writer.add_points("loss", points.tobytes())
            writer.ended = _START + len(points)
        for number, (header, _, _) in enumerate(cases.entries_of(case) or ()):
            match header:
                case [int(worker), str(key), value]:
                    _enter(writers[worker % 2], key, value, number)
        for writer in writers:
            writer.close()
        return list(_ask(folder))


def _enter(writer: ImportWriter, key: str, value: Any, number: int) -> None:
    value = zlib.compress(msgspec.msgpack.encode(value)) if key in _PACKED else value
    if key in PACKED_NAMES:
        writer.add_reserved(key, Text(step=number, time=_START, utf8=np.frombuffer(value, "u1")))
    else:  # A pack of code is an attribute's whole value, with no MessagePack around it.
        writer.describe(**{key: msgspec.Raw(value) if key == "code" else value})


def _ask(folder: str) -> Iterator[str]:
    """Yields what each command prints. One may refuse or fail, but only with a message."""
    for words in (
        ["runs", folder, "--json"],
        *([command, folder] for command in ("why", "status")),
        *([command, "run", "--in", folder] for command in ("logs", "profile", "diff")),
    ):
        yield CliRunner().invoke(main, words, catch_exceptions=False, color=True).stdout


def _example(kind: inspect.Type, depth: int = 0) -> Any:
    """Returns a value with all of its parts, so that the seeds grow with the format."""
    match kind:
        case inspect.StructType(fields=fields) if depth < 6:
            values = {field.encode_name: _example(field.type, depth + 1) for field in fields}
            return list(values.values()) if kind.array_like else values
        case inspect.UnionType(types=[inspect.StructType(), inspect.NoneType()]) if depth > 3:
            return None
        case inspect.UnionType(types=[first, *_]):
            return _example(first, depth)
        case inspect.VarTupleType(item_type=item) | inspect.ListType(item_type=item):
            return [_example(item, depth + 1)] if depth < 5 else []
        case inspect.TupleType(item_types=items):
            return [_example(item, depth + 1) for item in items]
        case inspect.LiteralType(values=[first, *_]):
            return first
    simple = {inspect.IntType: 2, inspect.FloatType: 2.0, inspect.StrType: "a.py"}
    return (simple | {inspect.BoolType: False, inspect.BytesType: b"\1\2"}).get(type(kind), {})


def fact_seeds() -> list[bytes]:
    kinds = {field.name: inspect.type_info(field.type) for field in msgspec.structs.fields(About)}
    frames = [StoredFrame(0, "o", 2, "train", "a.py"), StoredFrame(1, "w", 0, "input", "")]
    first = Piece("table", 0, frames, 10 * _START, 5, [(0, 200, 100, 2)], [1, 1], [150, 50])
    kept = {
        OUTPUT_NAME: cases.sample_output(0),
        "printed": cases.sample_output(20),
        SAMPLES_NAME: first,
        "samples": msgspec.structs.replace(first, known=2, frames=[], start=10 * _START + 200),
        "code": Code(texts={"a.py": "one\ntwo\n"}, paths={"a.py": "a.py"}, packages={"a": "1"}),
    }
    reports = {key: _example(kinds[key]) for key in _REPORTS}
    ended = {"ending": Ending(outcome="failed", text="OSError", time=_START + 40), "signal": 9}
    return [
        msgspec.msgpack.encode(
            [([n, key, value], b"", {}) for n in workers for key, value in said.items()]
        )
        for workers, said in (([0], kept), ([0, 1], reports), ([1], reports | ended))
    ]
