"""Brings scalars from an accelerator to the host, without waiting for it.

`start_transfers` starts one transfer for all the values of a call, and puts a `Coming` in the place
of each. The transfer is queued behind the work that computes them, and ahead of whatever changes
them later, so it takes a snapshot.

CUDA copies into pinned memory that we have filled with a mark, and a value has arrived once its
mark is gone. So only the start is a CUDA call. An event would do too, but asking for one breaks a
graph capture in any thread, and only the job's next call could then collect the values.

JAX may delete an array as soon as the call returns, by donating it. So its values are first copied
into an array of our own.
"""

import contextlib
import ctypes
import functools
import math
import os
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from plotcast.inputs.values import (
    Deferred,
    are_at_hand,
    is_capturing,
    is_computing,
    local_part,
    to_float,
    to_step,
)
from plotcast.plots.base import require
from plotcast.publisher.lifecycle import is_own_thread
from plotcast.support.platforms import at_fork
from plotcast.support.signals import reraise_if_from_signal

_MARK = 0x7FF4_C0FF_EE5E_ED01  # a signalling NaN, which no arithmetic or conversion makes
_CHUNK_VALUES, _MOST_BLOCKS = 65_536, 4096
_MOST_STACKED = 512  # XLA takes about 0.6 ms for each argument of a function that it compiles.
_LONGEST_NAP_SECONDS = 0.002


class Transfer:
    """Some numbers on their way to the host. Any thread may use it."""

    def __init__(self) -> None:
        self._numbers: list[float] | None = None
        self._pid = os.getpid()

    @property
    def is_readable_here(self) -> bool:
        """Tells whether this thread may ask for the numbers."""
        return True

    def numbers(self) -> list[float] | None:
        """Returns None until they have arrived. Raises what their computation raised."""
        if self._numbers is None and self.is_readable_here and self._pid == os.getpid():
            numbers = self._read()
            # Another thread may have read them meanwhile, and given up the memory.
            if numbers is not None and self._numbers is None:
                self._numbers = numbers
                self._release()
        return self._numbers

    def wait(self, seconds: float = math.inf) -> bool:
        """Returns whether the wait is over, as it also is for a computation that failed."""
        deadline, nap = time.monotonic() + seconds, _LONGEST_NAP_SECONDS / 64
        while not self.is_over():
            if time.monotonic() >= deadline or not self.is_readable_here:
                return False
            time.sleep(nap := min(2 * nap, _LONGEST_NAP_SECONDS))
        return True

    def is_over(self) -> bool:
        try:
            return self.numbers() is not None or self._pid != os.getpid()
        except Exception:  # noqa: BLE001 (whoever asks for the numbers gets it again)
            reraise_if_from_signal()
            return True

    def _read(self) -> list[float] | None:
        raise NotImplementedError

    def _release(self) -> None:
        raise NotImplementedError


class Coming(Deferred):
    """One number of a transfer. `float()` waits for it, and gives NaN if it will never come."""

    transfer: Transfer
    position: int

    def number(self) -> float:
        """Raises BlockingIOError if it has not arrived, or what its computation raised."""
        if (numbers := self.transfer.numbers()) is None:
            raise BlockingIOError
        return numbers[self.position]

    def whole(self) -> int:
        """Returns it as a step."""
        number = self.number()
        require(not abs(number) >= 2**53, "a step on a device must be below 2**53; pass int(step)")
        return to_step(number)

    def __float__(self) -> float:
        self.transfer.wait()
        try:
            return self.number()
        except Exception:  # noqa: BLE001 (it has been reported where it was logged)
            reraise_if_from_signal()
            return math.nan

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def take_number(value: Any) -> float | Coming:
    """Raises ValueError if the value is no number."""
    values = [value]
    return to_float(value) if start_transfers(values, [0]) else values[0]


def take_numbers(values: list[Any], positions: list[int], also: Iterable[int] = ()) -> list[int]:
    """Replaces the values at those positions by floats and Comings, and returns where it cannot.

    Those at the positions `also` are replaced only if they are on a device.
    """
    on_host = set(start_transfers(values, [*positions, *also]))
    return [at for at in positions if at in on_host and not _convert(values, at)]


def start_transfers(values: list[Any], positions: list[int]) -> list[int]:
    """Replaces the scalars that a device is computing by a Coming. Returns the other positions."""
    if are_at_hand(given := [values[at] for at in positions], set(map(type, given))):
        return positions
    others: list[int] = []
    places: dict[tuple[type, Any], list[int]] = defaultdict(list)
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    tensor_class, array_class = getattr(torch, "Tensor", ()), getattr(jax, "Array", ())
    for at in positions:
        value = values[at]
        try:
            if type(value) is Coming:
                continue
            if isinstance(value, tensor_class):
                if value.is_cuda and value.numel() == 1 and not value.is_complex():
                    places[_CudaTransfer, value.device].append(at)
                    continue
            elif (
                isinstance(value, array_class)
                and value.size == 1
                and value.dtype.kind != "c"
                and not value.is_deleted()
            ):
                places[_JaxTransfer, value.sharding].append(at)
                continue
        except Exception:  # noqa: BLE001 (a tracer, say; the usual conversion will tell)
            reraise_if_from_signal()
        others.append(at)
    for (kind, _), group in places.items():
        try:
            transfer, order = _start(kind, [values[at] for at in group])
        except Exception:  # noqa: BLE001 (the usual conversion waits, or says what is wrong)
            reraise_if_from_signal()
            transfer = None
        if transfer is None:
            others += group
        else:
            for position, member in enumerate(order):
                values[group[member]] = Coming(transfer, position)
    return others


def _convert(values: list[Any], at: int) -> bool:
    try:
        values[at] = to_float(values[at])
    except Exception:  # noqa: BLE001 (the call that logs it will say why)
        reraise_if_from_signal()
        return False
    return True


def _start(kind: Any, arrays: list[Any]) -> tuple[Transfer | None, list[int]]:
    """Returns the transfer of some arrays of one device, if it pays, and their order in it."""
    if not kind.suits(arrays):
        return None, []
    by_type: dict[Any, list[int]] = defaultdict(list)
    for member, array in enumerate(arrays):
        by_type[array.dtype].append(member)
    transfer = kind([[arrays[member] for member in members] for members in by_type.values()])
    return transfer, [member for members in by_type.values() for member in members]


class _Block(NamedTuple):
    """A range of pinned memory, as a tensor for the device and as an array for the host."""

    chunk: Any
    start: int
    words: np.ndarray[Any, Any]


# By size, each block with the number of its words that a copy may yet write.
_free_blocks: dict[int, deque[tuple[_Block, int]]] = defaultdict(deque)
at_fork(after_in_child=_free_blocks.clear)  # Pinned memory is not inherited.


class _CudaTransfer(Transfer):
    def __init__(self, groups: Sequence[Sequence[Any]]) -> None:
        """The tensors of each group have one type, since stacking others would round them."""
        super().__init__()
        self._owned: list[_Block] = []
        torch = sys.modules["torch"]
        with torch.no_grad():
            parts = [self._stacked(torch, group).double() for group in groups]
            source = parts[0] if len(parts) == 1 else torch.cat(parts)
            # A fake tensor would never carry the copy out, and a lazy negation would be applied
            # on the host, before the value is there.
            is_real = type(source).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
            require(is_real and not source.is_neg(), "this kind of tensor is read in the call")
            self._count = count = len(source)
            block = self._free_block(torch, 1 << (count - 1).bit_length())
            self._words = block.words[:count]
            self._words.fill(_MARK)
            try:
                block.chunk[block.start : block.start + count].copy_(source, non_blocking=True)
            except RuntimeError:  # as under vmap
                reraise_if_from_signal()
                _free_blocks[len(block.words)].append((block, 0))
                raise
        self._owned.append(block)

    @staticmethod
    def suits(tensors: list[Any]) -> bool:
        """A tracer would record the copy, and write into our memory whenever its trace is run."""
        torch = sys.modules["torch"]
        is_traced = torch.jit.is_tracing() or torch._C._len_torch_dispatch_stack()
        return not (is_traced or is_capturing(tensors[0]))

    @staticmethod
    def _stacked(torch: Any, tensors: Sequence[Any]) -> Any:
        tensors = [local_part(tensor) for tensor in tensors]
        if len(tensors) == 1:
            return tensors[0].reshape(1)
        return torch.stack([tensor.reshape(()) if tensor.ndim else tensor for tensor in tensors])

    @staticmethod
    def _free_block(torch: Any, size: int) -> _Block:
        free = _free_blocks[size]
        for _ in range(len(free)):
            with contextlib.suppress(IndexError):  # another thread took the last
                block, awaited = free.popleft()
                if not (awaited and _MARK in block.words[:awaited]):
                    return block
                free.append((block, awaited))
        count = max(2, min(_MOST_BLOCKS, _CHUNK_VALUES // size))
        with torch.inference_mode(False):  # else it could be written only in that mode
            chunk = torch.empty(count * size, dtype=torch.float64, device="cpu", pin_memory=True)
        # It is never freed, since that is a CUDA call, which would crash a forked child.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(chunk))
        words = chunk.numpy().view(np.int64)
        blocks = [_Block(chunk, at, words[at : at + size]) for at in range(0, len(words), size)]
        free.extend((block, 0) for block in blocks[1:])
        return blocks[0]

    def _read(self) -> list[float] | None:
        if self._words[-1] == _MARK or _MARK in self._words:  # The first test is the quick one.
            return None
        return self._words.view(np.float64).tolist()  # type: ignore[no-any-return]

    def _release(self) -> None:
        with contextlib.suppress(IndexError):
            block, awaited = self._owned.pop(), self._count if self._numbers is None else 0
            _free_blocks[len(block.words)].append((block, awaited))

    def __del__(self, getpid: Callable[[], int] = os.getpid) -> None:
        if self._owned and self._pid == getpid() and not sys.is_finalizing():
            self._release()


class _JaxTransfer(Transfer):
    def __init__(self, groups: Sequence[Sequence[Any]]) -> None:
        super().__init__()
        if not groups[0][0].is_fully_addressable:  # The other hosts may not be logging.
            groups = [[array.addressable_data(0) for array in group] for group in groups]
        self._layout: list[tuple[Any, int, int]] = []  # each part's type, numbers and room
        self._is_on_gpu = _platform(groups[0][0]) == "gpu"
        self._array = self._moved(groups[0][0]) if sum(map(len, groups)) == 1 else None
        if self._array is None:
            self._array = self._packed(groups)
        self._array.copy_to_host_async()

    @staticmethod
    def suits(arrays: list[Any]) -> bool:
        """What is computed already can be read at once, unless that takes many transfers."""
        is_scattered = len(arrays) > 1 and _platform(arrays[0]) != "cpu"
        return is_scattered or any(map(is_computing, arrays))

    @property
    def is_readable_here(self) -> bool:
        return not (self._is_on_gpu and is_own_thread())

    def _moved(self, array: Any) -> Any:
        """Copies with no computation, since JAX blocks once 32 of those are under way."""
        try:
            host = array.sharding.with_memory_kind("pinned_host")
            moved = sys.modules["jax"].device_put(array, host, may_alias=False)
        except (ValueError, TypeError):  # This backend or release of JAX has no such memory.
            return None
        self._layout.append((array.dtype, 1, 1))
        return moved

    def _packed(self, groups: Sequence[Sequence[Any]]) -> Any:
        """Each count of arrays is compiled anew, so counts are padded to a power of two."""
        pack, join = _jax_functions()
        parts = []
        for group in groups:
            for first in range(0, len(group), _MOST_STACKED):
                part = group[first : first + _MOST_STACKED]
                room = 1 << (len(part) - 1).bit_length()
                parts.append(pack(*part, *[part[0]] * (room - len(part))))
                self._layout.append((part[0].dtype, len(part), room))
        return parts[0] if len(parts) == 1 else join(parts)

    def _read(self) -> list[float] | None:
        if (array := self._array) is None or not array.is_ready():
            return None
        data, offset, numbers = np.asarray(array).tobytes(), 0, []
        for dtype, count, room in self._layout:
            numbers += np.frombuffer(data, dtype, count, offset).astype(np.float64).tolist()
            offset += room * dtype.itemsize
        return numbers

    def _release(self) -> None:
        self._array = None


def _platform(array: Any) -> str:
    return str(next(iter(array.sharding.device_set)).platform)


@functools.cache
def _jax_functions() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The values travel as bytes, since JAX by default has no type that holds all the others."""
    jax = sys.modules["jax"]

    def plotcast_pack(*arrays: Any) -> Any:
        stacked = jax.lax.concatenate([jax.lax.reshape(array, (1,)) for array in arrays], 0)
        if stacked.dtype == bool:
            return stacked.astype(np.uint8)
        return jax.lax.bitcast_convert_type(stacked, np.uint8).ravel()

    return jax.jit(plotcast_pack), jax.jit(jax.numpy.concatenate)
