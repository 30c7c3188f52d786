"""A CUDA stream, simulated with PyTorch's CPU tensors, for the tests and for rehearsals.

An operation on one of its tensors returns at once, and a thread carries it out later, in order.
Until then its result holds rubbish. As on a GPU, reading a tensor waits for the stream, and so does
a copy to the host, unless it is `non_blocking` and into pinned memory. Waiting or pinning memory
makes a graph capture fail, in whichever thread it happens.
"""

import contextlib
import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

_RUBBISH = 99
_READS = {"item", "tolist", "cpu", "numpy", "__float__", "__int__", "__index__", "__bool__"}
_QUESTIONS = {
    "__get__",
    "numel",
    "dim",
    "size",
    "__len__",
    "is_complex",
    "is_neg",
    "is_floating_point",
}
_VIEWS = {"reshape", "view", "detach", "__getitem__", "requires_grad_"}


class Stream:
    def __init__(self) -> None:
        self.calls = Counter[str]()
        """How many "kernel", "transfer", "wait" and "pin" calls there were."""
        self.threads: set[str] = set()
        """The names of the threads that made them."""
        self._work: queue.Queue[Callable[[], object]] = queue.Queue()
        self._pinned: set[int] = set()
        self._captured: list[Callable[[], object]] | None = None
        self._capturing_thread: int | None = None
        self._is_capture_broken = False
        self._empty = torch.empty

    def install(self) -> None:
        torch.empty = self._pinning_empty
        torch.cuda.is_current_stream_capturing = self._is_capturing
        threading.Thread(target=self._run, name="simulated-cuda", daemon=True).start()

    def tensor(self, data: Any, **options: Any) -> torch.Tensor:
        return torch.tensor(data, **options).as_subclass(DeviceTensor)

    def enqueue(self, work: Callable[[], object], kind: str = "kernel") -> None:
        self._note(kind)
        (self._captured.append if self._is_capturing() else self._work.put)(work)

    def stall(self) -> Callable[[], None]:
        """Starts a kernel that runs until the returned function is called."""
        self._work.put((gate := threading.Event()).wait)
        return gate.set

    def synchronize(self) -> None:
        self._note_unsafe("wait")
        self._work.join()

    @contextlib.contextmanager
    def capture(self) -> Iterator[Callable[[], None]]:
        """Yields the function that replays the graph."""
        self._captured = captured = []
        self._capturing_thread, self._is_capture_broken = threading.get_ident(), False

        def replay() -> None:
            for work in captured:
                self.enqueue(work)

        try:
            yield replay
        finally:
            self._captured = self._capturing_thread = None
        if self._is_capture_broken:
            raise RuntimeError("CUDA error: operation failed due to a previous error in capture")

    def copy_to_host(self, target: Any, source: Any, non_blocking: bool = False) -> None:
        def copy() -> None:
            for at in reversed(range(len(target))):  # Nothing says in which order they come.
                target[at] = source[at]

        self.enqueue(copy, "transfer")
        if not (non_blocking and target.untyped_storage().data_ptr() in self._pinned):
            self.synchronize()

    def _is_capturing(self) -> bool:
        return self._capturing_thread == threading.get_ident()

    def _pinning_empty(self, *shape: Any, pin_memory: bool = False, **options: Any) -> Any:
        tensor = self._empty(*shape, **options)
        if pin_memory:
            self._note_unsafe("pin")
            self._pinned.add(tensor.untyped_storage().data_ptr())
        return tensor

    def _note(self, kind: str) -> None:
        self.calls[kind] += 1
        self.threads.add(threading.current_thread().name)

    def _note_unsafe(self, kind: str) -> None:
        self._note(kind)
        if self._captured is not None:
            self._is_capture_broken = True
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")

    def _run(self) -> None:
        with torch.inference_mode():
            while True:
                self._work.get()()
                self._work.task_done()


class DeviceTensor(torch.Tensor):
    is_cuda = True
    device = torch.device("cuda", 0)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None):
        name, kwargs = function.__name__, kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if name in _QUESTIONS:
                return function(*args, **kwargs)
            plain = tree_map_only(cls, lambda tensor: tensor.as_subclass(torch.Tensor), args)
            if name in _READS:
                stream.synchronize()
                return function(plain[0].clone(), *plain[1:], **kwargs)
            if name == "copy_" and not isinstance(args[0], cls):
                stream.copy_to_host(*plain, **kwargs)
                return args[0]
            if name in _VIEWS or (name == "double" and args[0].dtype == torch.float64):
                return function(*plain, **kwargs).as_subclass(cls)
            if name.endswith("_") and not name.startswith("__"):
                stream.enqueue(lambda: function(*plain, **kwargs))
                return args[0]
            result = function(*plain, **kwargs)
            result.data.fill_(_RUBBISH)
            stream.enqueue(lambda: result.data.copy_(function(*plain, **kwargs)))
            return result.as_subclass(cls)


stream = Stream()
