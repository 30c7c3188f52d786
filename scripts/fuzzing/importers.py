"""The targets for other tools' logs.

A table is mutated as it is. The binary formats have checksums, so a case for one is a list of
entries, as in `cases`, from which the target makes the file. Other bytes are taken as the file.
"""

import base64
import contextlib
import io
import json
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import PIL.Image
from google.protobuf.json_format import ParseDict
from tensorboard.compat.proto.event_pb2 import Event
from wandb.proto.wandb_internal_pb2 import Record

import plotcast
from fuzzing import cases, log_files
from plotcast.importers.cache import key_of
from plotcast.importers.conversion import Conversion

# These load on first use, which is too late for atheris to see into them.
from plotcast.importers.event_files import converter as _events  # noqa: F401
from plotcast.importers.event_files.reading import _masked_checksum
from plotcast.importers.metric_logs import converter as _tables  # noqa: F401
from plotcast.importers.mlflow_runs import converter as _mlflow  # noqa: F401
from plotcast.importers.search import logs_at
from plotcast.importers.wandb_runs import converter as _wandb  # noqa: F401
from plotcast.sources.archive import Archive
from plotcast.store.traces import TraceCatalog


def table(case: bytes) -> TraceCatalog | None:
    return _imported("metrics.csv", case)


def json_lines(case: bytes) -> TraceCatalog | None:
    return _imported("metrics.jsonl", case)


def events(case: bytes) -> TraceCatalog | None:
    def framed(data: bytes) -> bytes:
        parts = (struct.pack("<Q", len(data)), data)
        return b"".join(part + struct.pack("<I", _masked_checksum(part)) for part in parts)

    messages = _encoded(case, Event)
    return _imported("events.out.tfevents.1", b"".join(map(framed, messages)) or case)


def wandb(case: bytes) -> TraceCatalog | None:
    messages = _encoded(case, Record)
    return _imported("run-a.wandb", log_files.wandb_file(messages) if messages else case)


def mlflow(case: bytes) -> TraceCatalog | None:
    entries = cases.entries_of(case)
    return _imported("mlflow.db", _database([row for row, _, _ in entries]) if entries else case)


def _imported(name: str, data: bytes) -> TraceCatalog | None:
    """Converts the log as it grows. Whatever that writes must then be readable, with no gap."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        conversion, is_refused = Conversion(out), False
        try:
            for size in (len(data) // 2, len(data)):
                Path(folder, name).write_bytes(data[:size])
                logs_at(folder)  # A search looks into the files too.
                for log in logs_at(str(Path(folder, name)))[:1]:
                    try:
                        key_of(log)
                        conversion.advance(log, is_growing=size < len(data))
                        is_refused = False
                    except plotcast.RecordingError:
                        is_refused = True
        finally:
            conversion.output.close()
        if is_refused or not any(Path(out).iterdir()):
            return None
        assert not (gaps := Archive([out]).gaps.paths), gaps
        for run in plotcast.runs(out):
            assert all(isinstance(finding.text, str) for finding in run.findings)
            assert all(isinstance(name, str) for name in run.summary)
            assert "\x1b" not in run.output()
        return plotcast.load(out)._catalog


def _encoded(case: bytes, message: Callable[[], Any]) -> list[bytes]:
    """Each entry gives a protocol buffer by its fields, and may add bytes to it."""
    found = []
    for fields, body, _ in cases.entries_of(case) or ():
        with contextlib.suppress(Exception):  # The library refuses some mutations, in many ways.
            found.append(ParseDict(_as_json(fields), message()).SerializeToString() + body)
    return found


def _as_json(value: Any, key: str = "") -> Any:
    """W&B's values stay plain data in a case, so that a mutation leaves them valid JSON."""
    if key == "value_json":
        return json.dumps(value, default=str)
    if isinstance(value, dict):
        return {name: _as_json(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_as_json(inner) for inner in value]
    if isinstance(value, bytes):
        return base64.urlsafe_b64encode(value).decode()
    return msgspec.to_builtins(value)


def _database(rows: list[Any]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        log_files.mlflow_database(path := Path(folder, "made.db"), [])
        with contextlib.suppress(Exception):  # SQLite refuses some mutations, in many ways.
            log_files.mlflow_database(path, [(log_files.TABLES[n], row) for n, row in rows])
        return path.read_bytes()


def _case(*headers: Any) -> bytes:
    return msgspec.msgpack.encode([(header, b"", {}) for header in headers])


def table_seeds() -> list[bytes]:
    texts = (
        "step,date,split,loss\n1,14/03/2026 10:00,train,2.5\n1,4 Mar 2026 1:00 PM Z,val,nan\n",
        'Title\nepoch;step;seed;a;"b %"\n1;1;7;1,5;5%\n2;1;7;1.234,5;\n2;1;8;n/a;tensor(1)\n',
        "run,worker,name,step,time,value\nr,0,a,1,1.7e9,5\nr,1,a,1,2026-03-04T10:00:00Z,inf\n",
        ",loss,loss\nstep,mean,std\n1,2,3\n# note\nstep\tb\n3/10,4,5\n",
    )
    return [*(text.encode() for text in texts), texts[1].encode("utf-16")]


def json_seeds() -> list[bytes]:
    return [
        b'{"step": 1, "time": 1.7e9, "val": {"a": NaN}, "mode": "train"}\n{"step": 2, "a": "3"}\n',
        b'{"lr": 2}\n//\n{"epoch": 0, "iter": 1, "a": 1},\n{"epoch": 1, "iter": 1, "a": 2}\n',
        b'{"log_history": [{"step": 1, "epoch": 0.5, "loss": 2}]}',
        b'{"step": {"0": 1, "1": 2}, "loss": [2, 1]}',
    ]


def event_seeds() -> list[bytes]:
    PIL.Image.fromarray(np.eye(3, dtype="u1")).save(png := io.BytesIO(), "PNG")

    def tensor(plugin: str, **fields: Any) -> dict[str, Any]:
        return {"tensor": fields, "metadata": {"plugin_data": {"plugin_name": plugin}}}

    shape = {"dim": [{"size": 1}, {"size": 3}]}
    values = {
        "loss": {"simple_value": 0.5},
        "image": {"image": {"encoded_image_string": png.getvalue()}},
        "old": {"histo": {"min": 0, "max": 2, "bucket_limit": [1, 2], "bucket": [3, 4]}},
        "new": tensor("histograms", dtype=2, tensor_shape=shape, double_val=[0, 1, 5]),
        "scalar": tensor("scalars", dtype=1, tensor_content=np.float32(2).tobytes()),
        "text": tensor("text", dtype=7, string_val=[b"words"]),
    }
    logged = [
        {"wall_time": 1e9 + step, "step": step, "summary": {"value": [{"tag": tag} | value]}}
        for step, (tag, value) in enumerate(values.items())
    ]
    purge = {"wall_time": 2e9, "step": 3, "session_log": {"status": 1}}
    return [_case({"file_version": "brain.Event:2"}, *logged, purge, logged[0])]


def wandb_seeds() -> list[bytes]:
    def items(**values: Any) -> list[dict[str, Any]]:
        return [{"nested_key": key.split("__"), "value_json": v} for key, v in values.items()]

    def row(step: int, /, **values: Any) -> dict[str, Any]:
        return {"history": {"item": items(_step=step, _timestamp=1e9 + step, **values)}}

    moment = "2001-09-09T01:46:41Z"
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\nOSError: no\n'
    begun = {"run_id": "a", "display_name": "named", "tags": ["t"], "start_time": moment}
    aggregates = {"max": True, "mean": True}
    return [
        _case(
            {"run": begun | {"config": {"update": items(lr=0.5, model={"depth": [2]})}}},
            {"environment": {"program": "a.py", "args": ["--token", "secret-1234"]}},
            {"config": {"update": items(model__width=3), "remove": [{"key": "lr"}]}},
            {"metric": {"glob_name": "val*", "step_metric": "step", "summary": aggregates}},
            row(0, loss=0.5, val__acc=0.25, step=4, text="words", listed=[1]),
            {"telemetry": {"feature": {"set_step_log": True}}},
            row(1, histogram={"_type": "histogram", "values": [1, 2], "bins": [0, 1, 2]}),
            {"output_raw": {"line": "\rbar\x1b[A\n", "output_type": 1, "timestamp": moment}},
            {"output_raw": {"line": traceback, "timestamp": moment}},
            {"summary": {"update": items(best={"of": 3}), "remove": [{"key": "loss"}]}},
            {"exit": {"exit_code": 1}},
        )
    ]


def mlflow_seeds() -> list[bytes]:
    named = [
        ("experiments", (1, "e", "active")),
        ("runs", ("a", "named", "FAILED", 10**12, "active", 1)),
        ("tags", ("mlflow.runName", "renamed", "a")),
        ("params", ("shape", "[1, {'a': 2.5}]", "a")),
        *(("metrics", ("loss", 0.5, 10**12 + n, "a", n, n % 2)) for n in range(3)),
    ]
    rows = [(log_files.TABLES.index(table), row) for table, row in named]
    return [_case(*rows), _database(rows)]
