"""Prints all that the documented calls tell of a recording.

reader.py recording PATH
"""

import hashlib
import json
import sys
import time

import numpy as np

import plotcast

ATTRIBUTES = {
    "scalar": "value",
    "histogram": "counts edges nonfinite",
    "histograms": "counts edges nonfinite rows",
    "image": "data batch captions cmap yuv",
    "matrix": "data rows columns cmap",
    "confusion": "data labels",
    "curve": "lines labels x y xlabel ylabel",
    "scatter": "x y color labels xlabel ylabel",
    "bars": "data labels",
    "table": "columns rows",
    "tensors": "names data columns",
    "text": "text",
    "figure": "data",
    "plot": "",
}


def plain(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()[:16]}"
    return [plain(each) for each in value] if isinstance(value, list | tuple) else repr(value)


def described(plot):
    assert 0 < plot.time <= time.time()
    found = {name: plain(getattr(plot, name)) for name in ATTRIBUTES[plot.kind].split()}
    loaded = {"loaded": repr(plot.load())} if plot.kind == "plot" else {}
    return {"kind": plot.kind, "step": plot.step, **found, **loaded}


def read_board(board):
    status, loss = board.status(), board.series("loss")
    assert min(status.pid, status.last_heard, len(status.host), len(status.transport)) > 0
    plots = {}
    for name in board.names():
        plots[name] = [described(plot) for plot in board.history(name)]
        assert not board.missing(name)
    return {
        "runs": board.runs(),
        "workers": board.workers(),
        "status": [status.run, status.worker, status.state],
        "loss": [*plain([loss.steps, loss.values]), len(loss.times), loss.missing, loss.complete],
        "plots": plots,
    }


def recording(path):
    found = read_board(plotcast.load(path, allow_code=True))
    entries = {}
    with plotcast.Recording(path, allow_code=True) as lazy:
        for entry in lazy:
            assert (entry.run, entry.worker) == ("job", "3")
            entries.setdefault(entry.name, []).append(described(entry.plot))
        assert entries == found["plots"]
        assert described(lazy.read("matrix", 33)) == entries["matrix"][33]
        assert [described(each.plot) for each in lazy.seek("text", 68)] == entries["text"][68:]
        assert (lazy.names(), lazy.damage) == (sorted(entries), [])
    return found


print(json.dumps({"recording": recording}[sys.argv[1]](*sys.argv[2:])))
