"""`Publisher.watch`: a torch module's weights and gradients, every so many optimizer steps.

The hooks are torch's global ones for optimizers. So the model is left as it is, to be compiled,
copied and saved; and gradients are seen as they are applied: accumulated, reduced and unscaled.
"""

import math
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import msgspec

from plotcast.inputs.values import is_capturing, local_part, to_float, to_name, to_numbers, to_step
from plotcast.publisher.convert.tables import describe
from plotcast.publisher.measuring import Hook

_COLUMNS = ("parameter", "size", "norm", "gradient norm", "non-finite", "in gradient")


class WatchLogger(Protocol):
    """A Publisher, or an adapter that renames what it is given."""

    def scalars(self, values: Mapping[str, Any], step: Any) -> None: ...
    def histogram(self, name: str, values: Any, step: Any) -> None: ...
    def table(self, name: str, table: Any, step: Any, *, columns: Any) -> None: ...


class _Clock(msgspec.Struct):
    """Counts the steps of the optimizers that train one part of the model."""

    prefix: str
    parameters: set[int]
    step: int
    is_stepping: bool = False
    awaits_closure: bool = False
    """The step was given a closure, so the gradients exist only after it."""
    skipped: Any = 0
    """How many of the counted steps a GradScaler has made a fused optimizer skip. It is a tensor,
    which is read only when a step is due, since reading waits for the GPU."""


class _Measure(NamedTuple):
    norm: float
    """The norm leaves out the values that are not finite."""
    nonfinite: int


class ModelWatch(Hook):
    def __init__(
        self,
        publisher: WatchLogger,
        model: Any,
        every: int,
        name: str,
        start: int,
        reject: Callable[[str, Exception], None],
    ) -> None:
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(model, torch.nn.Module):
            raise TypeError(f"watch() takes a torch.nn.Module, not {type(model).__name__}")
        if not hasattr(every, "__index__") or every < 1:
            raise ValueError(f"every must be a whole number from 1, not {every!r}")
        self._publisher, self._reject, self._every = publisher, reject, every
        self._model, self._name, self._start = weakref.ref(model), to_name(name), to_step(start)
        self._pid = os.getpid()
        self._clocks: list[_Clock] = []
        # By optimizer: how many parameter groups it had, and its clock if it trains this model.
        self._clock_of: weakref.WeakKeyDictionary[Any, tuple[int, _Clock | None]] = (
            weakref.WeakKeyDictionary()
        )
        optimizers = import_module("torch.optim.optimizer")
        # Where the optimizer's step is compiled, the hooks must not be traced into it.
        untraced = torch.compiler.disable
        handles = [
            optimizers.register_optimizer_step_pre_hook(untraced(self._before_step)),
            optimizers.register_optimizer_step_post_hook(untraced(self._after_step)),
        ]
        super().__init__(*(handle.remove for handle in handles))

    def log(self, step: Any = None) -> None:
        """Log all parameters now, for a loop that has no torch optimizer."""
        self._log(self._name, self._parameters(), step)

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        # An optimizer that wraps another, or calls its base's step, runs the hooks twice.
        if (clock := self._clock(optimizer)) and not clock.is_stepping:
            clock.is_stepping = True
            clock.awaits_closure = callable(kwargs.get("closure") or (*args, None)[1])
            if not clock.awaits_closure:
                self._tick(clock, optimizer)

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        if (clock := self._clock(optimizer)) and clock.is_stepping:
            clock.is_stepping = False
            if clock.awaits_closure:
                self._tick(clock, optimizer)

    def _clock(self, optimizer: Any) -> _Clock | None:
        if os.getpid() != self._pid:
            return None
        groups, clock = self._clock_of.get(optimizer, (-1, None))
        if groups != len(optimizer.param_groups):
            clock = self._find_clock(optimizer)
            self._clock_of[optimizer] = len(optimizer.param_groups), clock
        return clock

    def _tick(self, clock: _Clock, optimizer: Any) -> None:
        """Counts a step, and logs if one is due.

        A GradScaler leaves it to a fused optimizer to unscale the gradients and to skip a step, so
        this hook sees scaled gradients, and steps that will not happen.
        """
        if any(is_capturing(p) for group in optimizer.param_groups for p in group["params"][:1]):
            cause = "a CUDA graph runs no hooks; call the watch's log() after replay()"
            self._reject(clock.prefix, ValueError(cause))
            return
        step, clock.step = clock.step, clock.step + 1
        found_inf, scale = (getattr(optimizer, name, None) for name in ("found_inf", "grad_scale"))
        is_skipped: Any = False if found_inf is None else local_part(found_inf) > 0
        if step % self._every == 0:
            step, clock.skipped = step - int(clock.skipped), 0
            clock.step = step + 1
        if step % self._every:
            clock.skipped = clock.skipped + is_skipped
        elif is_skipped:
            clock.step = step
        else:
            trained = (pair for pair in self._parameters() if id(pair[1]) in clock.parameters)
            # The step unscales them in place.
            is_scaled = scale is not None and not clock.awaits_closure
            self._log(clock.prefix, trained, step, to_float(scale) if is_scaled else 1.0)

    def _find_clock(self, optimizer: Any) -> _Clock | None:
        """An optimizer that takes over from another one goes on with its count."""
        trained = {id(tensor) for group in optimizer.param_groups for tensor in group["params"]}
        if not (trained := trained & {id(tensor) for _, tensor in self._parameters()}):
            return None
        clock = next((known for known in self._clocks if known.parameters & trained), None)
        if clock is None:
            prefix = f"{self._name} ({len(self._clocks) + 1})" if self._clocks else self._name
            self._clocks.append(clock := _Clock(prefix, set(), self._start))
        clock.parameters |= trained
        return clock

    def _parameters(self) -> Iterable[tuple[str, Any]]:
        model = self._model()
        return () if model is None else model.named_parameters()

    def _log(
        self, prefix: str, parameters: Iterable[tuple[str, Any]], step: Any, scale: float = 1.0
    ) -> None:
        rows = []
        weights: list[_Measure] = []
        gradients: list[_Measure] = []
        for name, parameter in parameters:
            name = name.replace("_orig_mod.", "")  # from torch.compile
            weight = self._measure(f"{prefix}/weights/{name}", parameter, step)
            gradient = self._measure(f"{prefix}/gradients/{name}", parameter.grad, step, scale)
            if weight is not None:
                weights.append(weight)
                gradients += [gradient] if gradient else []
                norm, nonfinite = gradient or (None, None)
                size = local_part(parameter).numel()
                rows.append((name, size, weight.norm, norm, weight.nonfinite, nonfinite))
        totals = {}
        for role, measures in (("weight", weights), ("gradient", gradients)):
            if measures:
                norms, counts = zip(*measures, strict=True)
                norm = math.nan if any(counts) else math.hypot(*norms)
                totals[f"{prefix}/{role}_norm"] = norm
                totals[f"{prefix}/nonfinite_{role}s"] = sum(counts)
        self._publisher.scalars(totals, step)
        if rows:
            self._publisher.table(f"{prefix}/parameters", rows, step, columns=_COLUMNS)

    def _measure(self, name: str, tensor: Any, step: Any, scale: float = 1.0) -> _Measure | None:
        if tensor is None:
            return None
        try:
            values = to_numbers(tensor)
            values = (
                values
                if scale == 1
                else values.astype("f4" if values.itemsize < 8 else "f8") / scale
            )
        except Exception as error:  # noqa: BLE001 (lazy, on the meta device, complex)
            self._reject(name, error)
            return None
        if values.size:  # a rank's shard of a small parameter may be empty
            self._publisher.histogram(name, values, step)
        _, _, mean, deviation, nonfinite, size = describe(values.reshape(-1))
        finite = size - nonfinite
        norm = math.sqrt(finite) * math.hypot(mean, deviation) if finite else 0.0
        return _Measure(norm, int(nonfinite))
