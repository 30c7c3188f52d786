"""Small logs in the binary formats of other tools, made without running those tools."""

import contextlib
import json
import sqlite3
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_BLOCK_BYTES, _HEAD_BYTES = 32768, 7
TABLES = ("experiments", "runs", "metrics", "params", "tags")
# These are the columns of MLflow's that plotcast reads.
_SCHEMA = """
    PRAGMA page_size = 512;
    PRAGMA synchronous = OFF;
    CREATE TABLE experiments (experiment_id INTEGER PRIMARY KEY, name, lifecycle_stage);
    CREATE TABLE runs (
        run_uuid PRIMARY KEY, name, status, start_time, lifecycle_stage, experiment_id
    );
    CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan);
    CREATE INDEX index_metrics_run_uuid ON metrics (run_uuid);
    CREATE TABLE params (key, value, run_uuid);
    CREATE TABLE tags (key, value, run_uuid);
"""


def mlflow_database(path: Path, rows: Iterable[tuple[str, Any]]) -> None:
    """Adds each row to the table that it names. A new database first gets its tables."""
    is_new = not path.exists()
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(_SCHEMA if is_new else "")
        for table, row in rows:
            database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)


def wandb_file(records: Iterable[dict[str, Any] | bytes]) -> bytes:
    """Returns a `.wandb` file. Each record is given by its fields, or is already encoded."""
    from wandb.proto.wandb_internal_pb2 import Record  # slow to import

    data = bytearray(b":W&B\xe1\xbe\x00")
    for record in records:
        rest = record if isinstance(record, bytes) else Record(**record).SerializeToString()
        is_first = True
        while is_first or rest:
            if (room := -len(data) % _BLOCK_BYTES) < _HEAD_BYTES:
                data, room = data + bytes(room), _BLOCK_BYTES
            piece, rest = rest[: room - _HEAD_BYTES], rest[room - _HEAD_BYTES :]
            kind = (2 if rest else 1) if is_first else (3 if rest else 4)
            data += struct.pack("<IHB", zlib.crc32(bytes([kind]) + piece), len(piece), kind) + piece
            is_first = False
    return bytes(data)


def wandb_items(values: dict[str, Any]) -> list[dict[str, str]]:
    return [{"key": key, "value_json": json.dumps(value)} for key, value in values.items()]


def wandb_row(step: int, time: float, **values: Any) -> dict[str, Any]:
    return {"history": {"item": wandb_items({"_step": step, "_timestamp": time} | values)}}
