"""Turns what users pass into names, steps, floats and arrays, without importing their libraries.

Each function raises ValueError with the cause and the remedy.
"""

import functools
import itertools
import reprlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from plotcast.limits import MAX_NAME_LENGTH, MIB
from plotcast.plots.base import Array, require
from plotcast.support.signals import reraise_if_from_signal
from plotcast.support.stacks import encodable

# These can be packed as a double directly. Having __float__ is not enough, since numpy's complex
# numbers have it too, and would lose their imaginary part.
PYTHON_NUMBERS = frozenset({float, int, bool})
PLAIN_NUMBERS = PYTHON_NUMBERS | {np.dtype(code).type for code in "?bBhHiIlLqQefd"}
WIDE_ROW = 32  # From so many names on, a dict is cheaper as one row than point by point.

PLAIN_TYPES = frozenset(map(np.dtype, ("uint8", "float32", "float64")))
_MAX_LABEL_BYTES = 1 * MIB
_MAX_NESTING = 16
_tensor_classes: set[Any] = set()  # the classes of torch's tensors that have been seen so far


class Deferred(msgspec.Struct):
    """Stands for a number that is on its way from a device."""


def to_name(name: object, role: str = "a plot's name") -> str:
    if not isinstance(name, str):
        raise ValueError(f"{role} must be a str, not {type(name).__name__}")
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(f"{role} needs 1 to {MAX_NAME_LENGTH} characters")
    if not name.isascii() and encodable(name) != name:
        raise ValueError(f"{role} must be valid Unicode")
    return name if type(name) is str else str.__str__(name)  # it may be an enum's member


def to_step(step: Any) -> int:
    if type(step) is not int:
        number = only_element(step, "step")
        whole = not isinstance(number, float) or number.is_integer()
        require(whole, f"step must be a whole number, not {number!r}")
        step = int(number)
    if not -(2**63) <= step < 2**63:
        raise ValueError("step does not fit into 64 bits")
    return int(step)


def to_float(value: Any, may_wait: bool = True) -> float:
    """Unless it `may_wait`, it raises BlockingIOError for what a device is still computing."""
    try:
        # A tensor comes first: a loss is the commonest value, and finds the CPU's caches cold.
        is_at_hand = value.__class__ in _tensor_classes and not value.is_cuda
        if is_at_hand and type(number := value.item()) is float:
            return number
    except RuntimeError:  # the general conversion below gives a better message
        reraise_if_from_signal()
    if not may_wait and is_computing(value):
        raise BlockingIOError
    try:
        return float(only_element(value, "a scalar"))
    except OverflowError:
        raise ValueError("the number is too large for a 64-bit float") from None


def is_computing(value: Any) -> bool:
    """Tells whether reading the value may have to wait for CUDA or JAX."""
    if (kind := value.__class__) in _tensor_classes or (library := _library_of(kind)) == "torch":
        return bool(value.is_cuda)
    if library == "jaxlib":
        return not (value.is_deleted() or value.is_ready())
    return isinstance(value, Deferred)


def are_at_hand(values: list[Any], types: set[type]) -> bool:
    """Tells whether all are plain numbers or tensors on the host. `types` has their types."""
    if types <= PLAIN_NUMBERS:
        return True
    others = types - PLAIN_NUMBERS
    return others <= _tensor_classes and not any(v.is_cuda for v in values if type(v) in others)


def is_capturing(tensor: Any) -> bool:
    """Tells whether a torch tensor is on a GPU for which this thread is capturing a graph."""
    return bool(tensor.is_cuda and sys.modules["torch"].cuda.is_current_stream_capturing())


def require_no_capture(tensor: Any) -> None:
    """Reading a tensor during a capture would make the capture fail."""
    require(
        not is_capturing(tensor),
        "a tensor has no value while a CUDA graph is being captured; log it after replay()",
    )


def only_element(value: Any, role: str) -> Any:
    if isinstance(value, (int, float)):
        return value
    if _library_of(value.__class__) == "torch":
        require_no_capture(value)
        if hasattr(value, "placements"):
            require(value.numel() == 1, f"{role} must be one number; reduce it first")
            value = local_part(value)
        elif value.__class__.__module__.startswith("torch"):
            _tensor_classes.add(value.__class__)
        try:
            if type(number := value.item()) is not complex:  # far cheaper than through numpy
                return number
        except RuntimeError:  # the general conversion below gives a better message
            reraise_if_from_signal()
    array = to_numbers(value)
    require(
        array.size == 1,
        f"{role} must be one number, not an array of shape {array.shape}; "
        "reduce it first, for example with .mean()",
    )
    return array.item()


def to_array(value: Any) -> Array:
    """Returns the value as an array of any type. It may share memory with the value."""
    if type(value) is np.ndarray:
        return value
    library = _library(value)
    if library == "torch":
        return _from_torch(value)
    if library == "PIL":
        return _from_pil(value)
    if library == "tensorflow":  # its own __array__ fails on a 0-d bfloat16
        return np.asarray(value.numpy())
    if library == "cupy":
        return np.asarray(value.get())
    if library == "numpy" and getattr(value, "mask", None) is not None:
        return np.where(value.mask, np.nan, value.data) if value.mask.any() else np.array(value)
    if isinstance(value, list | tuple) and not _is_plain(value):
        parts = [to_array(part) for part in value]
        shapes = list(dict.fromkeys(part.shape for part in parts))
        require(len(shapes) == 1, f"the items differ in shape ({shapes[:3]}); pad or resize them")
        return np.stack(parts)
    return np.asarray(value)


def to_numbers(value: Any) -> Array:
    """Returns the value as an array of real numbers, in a type that numpy has everywhere."""
    array = to_array(value)
    if array.dtype in PLAIN_TYPES:
        return array
    kind = array.dtype.kind
    if kind in "biuf" and array.dtype.type.__module__ == "numpy":
        return array if array.dtype.itemsize <= 8 else array.astype(np.float64)
    require(kind != "c", "complex numbers cannot be plotted; log abs() or .real")
    if array.dtype.type.__module__ == "ml_dtypes":  # bfloat16 and its kin, from JAX or TensorFlow
        return array.astype(np.float32)
    if kind == "O" and all(hasattr(item, "__float__") for item in array.flat):
        return array.astype(np.float64)  # Decimal, Fraction and very large ints
    raise ValueError(f"{reprlib.repr(value)} is not numeric; pass numbers, an array or a tensor")


def to_labels(labels: Any, role: str) -> tuple[str, ...] | None:
    if labels is None:
        return None
    listed = isinstance(labels, Iterable) and not isinstance(labels, str | bytes)
    require(listed, f"{role}= must be a list of labels")
    if _library(labels) not in (None, "numpy"):
        labels = to_array(labels)
    items = labels.tolist() if hasattr(labels, "tolist") else labels
    texts = tuple(label_text(label) for label in items)
    size = sum(len(text.encode()) + 5 for text in texts)
    require(size <= _MAX_LABEL_BYTES, f"{role}= has over {_MAX_LABEL_BYTES:,} bytes; shorten it")
    return texts


def to_caption(text: Any, role: str) -> str:
    """Returns a short text, such as an axis's label. None becomes the empty one."""
    caption = "" if text is None else label_text(text)
    require(len(caption) <= MAX_NAME_LENGTH, f"{role}= has over {MAX_NAME_LENGTH} characters")
    return caption


def label_text(label: object) -> str:
    """Returns any value as text that can be encoded, with escapes for what is not Unicode."""
    text = label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
    return encodable(text)


def flatten(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[Any, Any]]:
    """Yields names and values, with nested mappings joined by slashes."""
    names: list[Any] = []
    given: list[Any] = []
    _add_flattened(names, given, values, prefix, 0)
    return zip(names, given, strict=True)


def to_row(values: Mapping[Any, Any]) -> tuple[list[Any], list[Any], set[type]]:
    """Returns the names and values that `flatten` yields, and the values' types.

    A flat dict costs no Python for each name.
    """
    if type(values) is not dict:
        values = dict(values.items())
    names, given = list(values), list(values.values())
    types = set(map(type, given))
    is_flat = types <= PLAIN_NUMBERS or not any(issubclass(kind, Mapping) for kind in types)
    if is_flat and len(names) == len(given):  # Another thread may be changing the dict.
        return names, given, types
    names, given = [], []
    _add_flattened(names, given, values, "", 0)
    return names, given, set(map(type, given))


def _add_flattened(
    names: list[Any], given: list[Any], values: Mapping[Any, Any], prefix: str, depth: int
) -> None:
    for key, value in values.items():
        name = f"{prefix}{key}" if prefix else key
        if type(value) not in PLAIN_NUMBERS and isinstance(value, Mapping) and depth < _MAX_NESTING:
            _add_flattened(names, given, value, f"{name}/", depth + 1)
        else:
            names.append(name)
            given.append(value)


def chosen(names: list[Any], values: list[Any], flags: list[bool]) -> tuple[list[Any], list[Any]]:
    """Returns the part of a row whose flags are true."""
    return list(itertools.compress(names, flags)), list(itertools.compress(values, flags))


def odd_positions(values: list[Any], types: set[type]) -> list[int]:
    """Returns where the values are no plain numbers. `types` has the types of all."""
    if types <= PLAIN_NUMBERS:
        return []
    return [at for at, value in enumerate(values) if type(value) not in PLAIN_NUMBERS]


def _library(value: Any) -> str | None:
    return _library_of(value.__class__)


@functools.lru_cache(maxsize=256)
def _library_of(kind: type) -> str | None:
    """Returns the array library that the class, or a base of it, comes from."""
    for cls in kind.__mro__:
        library = cls.__module__.partition(".")[0]
        if (library, cls.__name__) in _ARRAY_CLASSES:
            return library
    return None


_ARRAY_CLASSES = {
    ("torch", "Tensor"),
    ("PIL", "Image"),
    ("cupy", "ndarray"),
    ("numpy", "ndarray"),
    ("tensorflow", "Tensor"),
    ("jaxlib", "ArrayImpl"),
}


def _is_plain(items: Any) -> bool:
    """Whether nested lists start with a Python value, so that numpy can convert them at once."""
    for _ in range(_MAX_NESTING):
        if isinstance(items, list | tuple) and items:
            items = items[0]
    return isinstance(items, int | float | str | np.generic | list | tuple)


def local_part(tensor: Any) -> Any:
    """Returns this rank's part of a DTensor, since gathering it would wait for the other ranks."""
    if not hasattr(tensor, "placements"):
        return tensor
    require(
        not any(placement.is_partial() for placement in tensor.placements),
        "this DTensor holds only this rank's part of a sum; log .full_tensor(), and call that "
        "on every rank",
    )
    return tensor._local_tensor


def _from_torch(tensor: Any) -> Array:
    require_no_capture(tensor)
    tensor = local_part(tensor).detach().cpu()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if str(tensor.layout) != "torch.strided":
        tensor = tensor.to_dense()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        half = str(tensor.dtype) == "torch.float16"
        tensor = tensor if half else tensor.float()  # numpy has no bfloat16 or float8
    return np.asarray(tensor.resolve_conj().resolve_neg().numpy())


def _from_pil(image: Any) -> Array:
    if image.mode not in ("1", "L", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        transparent = image.mode in ("LA", "PA", "RGBa") or "transparency" in image.info
        image = image.convert("RGBA" if transparent else "RGB")
    array = np.asarray(image)
    return array.view(np.uint8) != 0 if image.mode == "1" else array  # Pillow's True is 255
