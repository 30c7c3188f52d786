"""Classifies one sample of a thread's stack, by the names and the bytecode in it."""

import dis
import functools
import re
from types import CodeType, FrameType
from typing import Literal, NamedTuple

from plotcast.publisher.places import is_library, place_of
from plotcast.store.activity import Place

Loop = Literal["for", "while", "spin"]

_BACKWARD = re.compile(r"(_engine_run_)?backward")
_COLLECTIVE = re.compile(
    r"_*(all_?(reduce|gather|to_?all)\w*|reduce_scatter\w*|bcast|broadcast(_object_list)?"
    r"|\w*barrier\w*|(init|destroy)_process_group|wait_for_everyone|synchronize|block_until_ready"
    r"|pre_forward|sync_buffers|distributed_broadcast_coalesced)",
    re.IGNORECASE,
)
_LONG_WORK = re.compile(
    r"(?!.*train|checkpoint_wrapper|compile_wrapper|test_)(\w*_)?"
    r"(val|valid|validate|validation|eval|evaluate|evaluation|save|checkpoint|ckpt|compile"
    r"|compilation)(_\w*)?",
    re.IGNORECASE,
)
# These are in every step of a compiled model, or of one that recomputes its activations.
_EVERY_STEP = ("/torch/utils/checkpoint.py", "/_dynamo/eval_frame.py")
_IDLE_FILES = ("/bdb.py", "/pdb.py", "/pydevd", "/ray/_private/worker.py", "/ray/tune/")
_PROCESS_FILES = (
    *("/subprocess.py", "/multiprocessing/process.py", "/multiprocessing/pool.py"),
    *("/multiprocessing/spawn.py", "/concurrent/futures/", "/joblib/"),
)
_MOST_CODES, _MOST_SAMPLES = 4096, 256


class _Code:
    """What is known of one function. Working it out is dear, so it is kept."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # holding it keeps its id, which is the cache's key, from reuse
        file, name = code.co_filename, code.co_name
        self.is_own = not is_library(file)
        self.is_backward = not self.is_own and bool(_BACKWARD.fullmatch(name))
        is_c10d = file.endswith("distributed_c10d.py")
        self.is_collective = not self.is_own and (is_c10d or bool(_COLLECTIVE.fullmatch(name)))
        self.is_long_work = bool(_LONG_WORK.fullmatch(name)) and not file.endswith(_EVERY_STEP)
        self.is_shell = "/ipykernel/" in file or "/IPython/" in file

    @functools.cached_property
    def lines(self) -> dict[int, Literal["collective", "input"]]:
        """The lines that call a collective or `input`, which leave no frame if they are in C."""
        names = (*self.code.co_names, *self.code.co_varnames, *self.code.co_freevars)
        wanted = {name for name in names if name == "input" or _COLLECTIVE.fullmatch(name)}
        found: dict[int, Literal["collective", "input"]] = {}
        starts, line = dict(dis.findlinestarts(self.code)), 0
        for step in dis.get_instructions(self.code) if wanted else ():
            line = starts.get(step.offset) or line
            if step.opname.startswith("LOAD_") and step.opname != "LOAD_CONST":
                if step.argval == "input" and step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    found[line] = "input"
                elif step.argval in wanted - {"input"}:
                    found[line] = "collective"
        return found

    @functools.cached_property
    def loops(self) -> list[tuple[int, int, Loop]]:
        """The first offset, last offset and sort of each loop, the shortest first."""
        steps, found = list(dis.get_instructions(self.code)), list[tuple[int, int, Loop]]()
        for jump in steps:
            if "JUMP" in jump.opname and jump.argval <= jump.offset:
                body = [s.opname for s in steps if jump.argval <= s.offset <= jump.offset]
                calls = any(name.startswith("CALL") for name in body)
                kind: Loop = "for" if "FOR_ITER" in body[:2] else "while" if calls else "spin"
                found.append((jump.argval, jump.offset, kind))
        return sorted(found, key=lambda loop: loop[1] - loop[0])


class _Frame(NamedTuple):
    code: _Code
    line: int | None


_codes: dict[int, _Code] = {}
_samples: dict[tuple[int, ...], "Sample"] = {}


def sample_of(innermost: FrameType | None) -> "Sample":
    """Returns the sample of that stack. A job comes back to few places, so samples are cached."""
    marks, frame = list[int](), innermost
    while frame is not None:
        marks += id(frame.f_code), frame.f_lasti
        frame = frame.f_back
    if (sample := _samples.get(key := tuple(marks))) is None:
        sample = Sample(innermost)
        if len(_samples) >= _MOST_SAMPLES:
            _samples.clear()
        if sample.marks == key:  # else its thread has moved on meanwhile
            _samples[key] = sample
    return sample


class Sample:
    """One stack. It keeps no real frame, since that would keep the frame's variables alive."""

    def __init__(self, frame: FrameType | None) -> None:
        self.frames: list[_Frame] = []
        """The innermost frame comes first."""
        self._offsets: list[int] = []
        if len(_codes) > _MOST_CODES:
            _codes.clear()
        while frame is not None:
            if (code := _codes.get(id(frame.f_code))) is None:
                code = _codes[id(frame.f_code)] = _Code(frame.f_code)
            self.frames.append(_Frame(code, frame.f_lineno))
            self._offsets.append(frame.f_lasti)
            frame = frame.f_back
        pairs = zip(self.frames, self._offsets, strict=True)
        self.marks = tuple(mark for seen, at in pairs for mark in (id(seen.code.code), at))
        depth = next((n for n, seen in enumerate(self.frames) if seen.code.is_own), None)
        self.own = None if depth is None else self.frames[depth]
        """The innermost frame of the user's own code."""
        self._called = [called.code for called in self.frames[:depth]]
        self._on_line = self.own and self.own.code.lines.get(self.own.line or 0)

    @functools.cached_property
    def place(self) -> Place:
        return place_of([(frame.code.code, frame.line) for frame in reversed(self.frames)])

    @functools.cached_property
    def is_in_backward(self) -> bool:
        return any(called.is_backward for called in self._called)

    @functools.cached_property
    def is_in_collective(self) -> bool:
        return self._on_line == "collective" or any(called.is_collective for called in self._called)

    @functools.cached_property
    def is_long_work(self) -> bool:
        """Whether the functions' names say that it validates, saves a checkpoint or compiles."""
        return any(frame.code.is_long_work for frame in self.frames)

    @functools.cached_property
    def is_idle(self) -> bool:
        """Whether it waits at a prompt, in a debugger, between a notebook's cells, or for Ray."""
        if not self.frames or self._on_line == "input":
            return True
        if any(frame.code.is_shell for frame in self.frames) and not any(
            frame.code.code.co_name == "run_code" for frame in self.frames
        ):
            return True
        files = (called.code.co_filename for called in self._called)
        return any(part in file for file in files for part in _IDLE_FILES)

    @functools.cached_property
    def waits_for_helpers(self) -> bool:
        """Whether it waits for threads or processes that do the job's work."""
        for code in (called.code for called in self._called):
            if any(part in code.co_filename for part in _PROCESS_FILES) or (
                code.co_name in ("join", "_shutdown") and code.co_filename.endswith("threading.py")
            ):
                return self.own is not None or code.co_name in ("join", "_shutdown")
        return False

    @functools.cached_property
    def loop(self) -> Loop | None:
        """The sort of the innermost loop that it is in. A "spin" is one that calls nothing."""
        for depth, (frame, offset) in enumerate(zip(self.frames, self._offsets, strict=True)):
            for first, last, kind in frame.code.loops:
                if first <= offset <= last:
                    return "while" if kind == "spin" and depth else kind
        return None
