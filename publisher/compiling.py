"""Keeps `torch.compile` out of the logging calls."""

import contextlib
import sys
from types import CodeType, FunctionType
from typing import TypeVar

_Untraced = TypeVar("_Untraced")


class _CompilerMark:
    """Tells `torch.compile` to end its graph at a call of the function that has this mark.

    It would still compile the function's own frame. That can be forbidden only once the compiler is
    loaded, so it is done when the compiler first reads the mark.
    """

    def __init__(self) -> None:
        self.codes: list[CodeType] = []

    def __bool__(self) -> bool:
        with contextlib.suppress(AttributeError, KeyError):  # These are private to PyTorch.
            frames = sys.modules["torch"]._C._dynamo.eval_frame
            skip_all = frames._FrameExecStrategy(*[frames._FrameAction.SKIP] * 2)
            while self.codes:
                frames.set_code_exec_strategy(self.codes.pop(), skip_all)
        return True


_MARK = _CompilerMark()


def untraced(target: _Untraced) -> _Untraced:
    """Keeps `torch.compile` out of a function, or of a class's methods, at no cost to their calls.

    It would compile them anew for each name and step, and reorder their writes.
    """
    for function in vars(target).values() if isinstance(target, type) else [target]:
        if isinstance(function, FunctionType) and not function.__name__.startswith("__"):
            vars(function)["_torchdynamo_disable"] = _MARK
            _MARK.codes.append(function.__code__)
    return target
