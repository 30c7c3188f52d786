"""Classifies one sample of a thread's stack, by the names and the bytecode in it."""

import dis
import functools
import itertools
import re
import sys
from types import CodeType
from typing import Literal, NamedTuple

from plotcast.support.stacks import (
    HOOKS,
    WRAPPERS,
    RawPlace,
    Stack,
    encodable,
    is_library,
    place_of,
    stack_of,
)

Loop = Literal["for", "while", "spin"]
_Call = Literal["mpi", "device", "input"]

_BACKWARD = re.compile(r"(_engine_run_)?backward")
_COLLECTIVE = re.compile(
    r"_*(all_?(reduce|gather|to_?all)\w*|reduce_scatter\w*|bcast|broadcast(_object_list)?"
    r"|\w*barrier\w*|(init|destroy)_process_group|wait_for_everyone|synchronize|block_until_ready"
    r"|pre_forward|sync_buffers|distributed_broadcast_coalesced)",
    re.IGNORECASE,
)
_POINT_TO_POINT = re.compile(r"(batch_)?i?(send|recv)(_irecv|_object_list)?")
# These methods are written in C, so only the line that calls one shows it. A method's name, unlike
# a variable's, is not the user's choice.
_METHODS: dict[str, _Call] = {
    **dict.fromkeys(("item", "tolist", "cpu", "numpy"), "device"),
    **dict.fromkeys(
        (
            spelled
            for name in ("barrier", "bcast", "allreduce", "allgather", "alltoall", "gather", "recv")
            for spelled in (name, name.title())
        ),
        "mpi",
    ),
}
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
_QUEUE_FILES = ("/threading.py", "/multiprocessing/")
_SLEEPING_FILES = (*_QUEUE_FILES, "/selectors.py")
_QUEUES = ("/queue.py", "/multiprocessing/queues.py")
# A copy to the device waits too, for all that was launched before it.
_DEVICE_METHODS = frozenset(("item", "tolist", "cpu", "numpy", "to", "cuda"))
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
_MOST_PATH_FRAMES, _MOST_CALLED_FRAMES = 48, 6
_MOST_CODES, _MOST_SAMPLES = 4096, 256


class _Code:
    """What is known of one function. Working it out is dear, so it is kept."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # holding it keeps its id, which is the cache's key, from reuse
        file, name = code.co_filename, code.co_name
        self.is_own = not is_library(file)
        self.is_backward = not self.is_own and bool(_BACKWARD.fullmatch(name))
        is_c10d = file.endswith("distributed_c10d.py")
        is_barrier = name == "_wait" and file.endswith("/threading.py")
        self.is_collective = not self.is_own and (
            is_c10d or is_barrier or bool(_COLLECTIVE.fullmatch(name))
        )
        self.is_point_to_point = is_c10d and bool(_POINT_TO_POINT.fullmatch(name))
        self.is_childs_start = name == "_bootstrap" and file.endswith("multiprocessing/process.py")
        self.is_long_work = bool(_LONG_WORK.fullmatch(name)) and not file.endswith(_EVERY_STEP)
        self.is_shell = "/ipykernel/" in file or "/IPython/" in file
        self.takes_from_queue = (
            (name == "get" and file.endswith(_QUEUES))
            or (name == "next" and file.endswith("/multiprocessing/pool.py"))
            or (name == "__next__" and "/tensorflow/python/data/" in file)
        )
        self.awaits_device = not self.is_own and (
            (name == "synchronize" and "/torch/" in file)
            or (name in ("block_until_ready", "_value") and "/jax/" in file)
        )
        _, is_installed, installed = file.rpartition("-packages/")
        self.package = None if self.is_own else installed.split("/")[0] if is_installed else ""
        self.is_landmark = self.is_long_work or name == "forward"
        is_wrapper = not self.is_own and name in (*WRAPPERS, "_call_impl", "_use_grad", "_fn")
        self.is_in_path = not (is_wrapper or file.startswith(HOOKS))
        self._lines_at: dict[int, int | None] = {-1: code.co_firstlineno}  # -1: it has yet to start

    def line_at(self, offset: int) -> int | None:
        if offset not in self._lines_at:
            lines = (line for _, end, line in self.code.co_lines() if offset < end)
            self._lines_at[offset] = next(lines, None)
        return self._lines_at[offset]

    @functools.cached_property
    def label(self) -> str:
        """Its function and file, as they stand in a path."""
        file = self.code.co_filename
        parts = (self.code.co_name[:200], file if self.is_own else file.split("-packages/")[-1])
        return "\t".join(re.sub("[\0\t\n]", "?", encodable(part)[-1000:]) for part in parts)

    @functools.cached_property
    def device_calls(self) -> frozenset[int]:
        """The offsets of the calls of `float` and of `_DEVICE_METHODS`."""
        is_wanted = any(name == "float" or name in _DEVICE_METHODS for name in self.code.co_names)
        steps, found = list(dis.get_instructions(self.code)) if is_wanted else [], set[int]()
        for first, load in enumerate(steps, 1):
            is_float = load.opname in ("LOAD_GLOBAL", "LOAD_NAME") and load.argval == "float"
            if is_float or (_loads_method(load) and load.argval in _DEVICE_METHODS):
                depth = 0  # Its call is the first that leaves none of its arguments on the stack.
                for step, following in itertools.pairwise(steps[first : first + 50]):
                    depth += dis.stack_effect(step.opcode, step.arg, jump=False)
                    # Python 3.11 makes some calls in the instruction that prepares them.
                    if depth <= 0 and "CALL" in step.opname:
                        found.update(range(step.offset, following.offset))
                    if depth < 0 or (depth == 0 and step.opname.startswith("CALL")):
                        break
        return frozenset(found)

    @functools.cached_property
    def lines(self) -> dict[int, _Call]:
        """The lines that call `input` or one of `_METHODS`."""
        is_wanted = any(name == "input" or name in _METHODS for name in self.code.co_names)
        found: dict[int, _Call] = {}
        starts, line = dict(dis.findlinestarts(self.code)), 0
        for step in dis.get_instructions(self.code) if is_wanted else ():
            line = starts.get(step.offset) or line
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval == "input":
                found[line] = "input"
            elif _loads_method(step) and step.argval in _METHODS:
                found[line] = _METHODS[step.argval]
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


def _loads_method(step: dis.Instruction) -> bool:
    """From 3.12 on, the lowest bit of LOAD_ATTR's argument marks a method."""
    is_marked = sys.version_info >= (3, 12) and bool((step.arg or 0) & 1)
    return step.opname == "LOAD_METHOD" or (step.opname == "LOAD_ATTR" and is_marked)


class _Frame(NamedTuple):
    code: _Code
    line: int | None


_codes: dict[int, _Code] = {}
_samples: dict[tuple[tuple[int, int], ...], "Sample"] = {}


def sample_of(thread: int) -> "Sample":
    """Samples the thread with that ident. A job comes back to few places, so samples are cached."""
    stack = stack_of(thread)
    key = tuple([(id(code), offset) for code, offset in stack])
    if (sample := _samples.get(key)) is None:
        if len(_samples) >= _MOST_SAMPLES:
            _samples.clear()
        sample = _samples[key] = Sample(stack)
    return sample


class Sample:
    def __init__(self, stack: Stack) -> None:
        self.frames: list[_Frame] = []
        """The innermost frame comes first."""
        self._offsets = [offset for _, offset in stack]
        if len(_codes) > _MOST_CODES:
            _codes.clear()
        for raw, offset in stack:
            if (code := _codes.get(id(raw))) is None:
                code = _codes[id(raw)] = _Code(raw)
            self.frames.append(_Frame(code, code.line_at(offset)))
        # A forked child has its parent's frames below its own.
        start = next((n for n, seen in enumerate(self.frames) if seen.code.is_childs_start), None)
        depth = next((n for n, seen in enumerate(self.frames[:start]) if seen.code.is_own), None)
        self.own = None if depth is None else self.frames[depth]
        """The innermost frame of the user's own code."""
        self._called = [called.code for called in self.frames[: start if depth is None else depth]]
        self._start = start
        self._on_line = self.own and self.own.code.lines.get(self.own.line or 0)

    @functools.cached_property
    def place(self) -> RawPlace:
        return place_of([(frame.code.code, frame.line) for frame in reversed(self.frames)])

    @functools.cached_property
    def path(self) -> str:
        """The stack as the profile counts it: the kind, line, function and file of each frame.

        It begins at the user's outermost line. A library's frame stands for its whole function. A
        trainer has dozens, so of all libraries but the innermost only the landmarks are kept.
        """
        frames = [frame for frame in self.frames[: self._start][::-1] if frame.code.is_in_path]
        own = [depth for depth, frame in enumerate(frames) if frame.code.is_own] or [0]
        frames, last_own = frames[own[0] :], own[-1] - own[0]
        packages = [frame.code.package for frame in frames]
        entries = [n for n, name in enumerate(packages) if not n or name != packages[n - 1]]
        rows: list[tuple[_Code, int]] = []
        for depth, (code, line) in enumerate(frames):
            caller = rows[-1][0] if rows and code.code.co_name in _COMPREHENSIONS else None
            is_innermost = depth >= entries[-1] and (
                depth < entries[-1] + _MOST_CALLED_FRAMES or not self.own
            )
            if caller and any(inner is code.code for inner in caller.code.co_consts):
                rows[-1] = (caller, (line or 0) if code.is_own else rows[-1][1])
            elif code.code.co_filename.startswith("<frozen importlib"):
                if depth > last_own and self.own:  # Each import has hundreds of stacks of its own.
                    return "\n".join([*_lines_of(rows), "l\t0\timport\t"])
            elif code.is_own:
                rows.append((code, line or 0))
            elif is_innermost or depth in entries or code.is_landmark:
                rows.append((code, code.code.co_firstlineno))
        return "\n".join(_lines_of(rows))

    @functools.cached_property
    def takes_from_queue(self) -> bool:
        """Whether it waits for what another thread or process makes, as for a loader's batch."""
        return any(called.takes_from_queue for called in self._called)

    @functools.cached_property
    def has_no_task(self) -> bool:
        """Whether a child waits to be given work, or to be rid of what it has made."""
        if self.own:
            return self.takes_from_queue or self._calls_into((*_QUEUES, "/connection.py"))
        file = self.frames[0].code.code.co_filename if self.frames else ""
        return not self.path or any(part in file for part in _SLEEPING_FILES)

    @functools.cached_property
    def waits_for_device(self) -> bool:
        """Whether it is in a call that returns only when the accelerator has caught up."""
        if any(called.awaits_device for called in self._called):
            return True
        return uses_accelerator() and self._offsets[0] in self.frames[0].code.device_calls

    @functools.cached_property
    def is_in_backward(self) -> bool:
        return any(called.is_backward for called in self._called)

    @functools.cached_property
    def is_in_collective(self) -> bool:
        is_in_mpi = self._on_line == "mpi" and not self._called and "mpi4py.MPI" in sys.modules
        return is_in_mpi or any(called.is_collective for called in self._called)

    @functools.cached_property
    def is_point_to_point(self) -> bool:
        """Whether it sends to one rank or receives from one, as the stages of a pipeline do."""
        is_in_call = any(called.is_point_to_point for called in self._called)
        return is_in_call or self._calls_into(("/distributed/pipelining/",))

    @functools.cached_property
    def reads_device(self) -> bool:
        """Whether it fetches a tensor's value, which means waiting for the accelerator."""
        is_on_line = self._on_line == "device" and not self._called
        return is_on_line or self._calls_into(("/plotcast/inputs/",))

    @functools.cached_property
    def is_in_loader(self) -> bool:
        return self._calls_into(("/torch/utils/data/",))

    @functools.cached_property
    def is_in_event_loop(self) -> bool:
        return self._calls_into(("/asyncio/",))

    @functools.cached_property
    def awaits_signal(self) -> bool:
        """Whether it waits on a queue, an event or the like, for another thread or process."""
        return self._calls_into(_QUEUE_FILES)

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
        return self._calls_into(_IDLE_FILES)

    @functools.cached_property
    def is_in_debugger(self) -> bool:
        return self._calls_into(_IDLE_FILES[:2])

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

    def _calls_into(self, files: tuple[str, ...]) -> bool:
        return any(part in called.code.co_filename for called in self._called for part in files)


def uses_accelerator() -> bool:
    modules = map(sys.modules.get, ("torch.cuda", "torch.xpu"))
    return any(getattr(module, "_initialized", False) for module in modules)


def _lines_of(rows: list[tuple[_Code, int]]) -> list[str]:
    kept = rows[-_MOST_PATH_FRAMES:]
    return [f"{'o' if code.is_own else 'l'}\t{line}\t{code.label}" for code, line in kept]


@functools.lru_cache(maxsize=64)
def waiting(path: str, cause: str) -> str:
    """Returns the path with a frame that says what it waits for, in place of how Python waits."""
    frames = path.split("\n") if path else []
    while frames and frames[-1][0] == "l" and "\t/" in frames[-1]:
        frames.pop()
    return "\n".join([*frames, f"w\t0\t{cause}\t"])
