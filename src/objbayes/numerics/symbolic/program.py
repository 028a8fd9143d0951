"""Evaluation of expressions on NumPy arrays."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from objbayes.numerics.symbolic.expression import Expr, ordered

_EPSILON = float(np.finfo(float).eps)
_UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.neg: np.negative,
}


def _ufunc(node: Expr) -> np.ufunc | None:
    function = _UFUNCS.get(node.op.evaluate, node.op.evaluate) if node.op else None
    return function if isinstance(function, np.ufunc) else None


class Program:
    """Computes `outputs` from arrays for the variables `inputs`.

    The arrays broadcast, and each intermediate value has only the shape that its own inputs need.
    Outputs are therefore not broadcast against each other.
    """

    def __init__(self, outputs: Sequence[Expr], inputs: Sequence[Expr]) -> None:
        self.smooth = all(output.smooth for output in outputs)
        nodes = ordered(outputs)
        constants = [node for node in nodes if node.value is not None]
        slot = {node: i for i, node in enumerate([*inputs, *constants])}
        self._preset: list[Any] = [np.float64(node.value) for node in constants]
        last_use = {a: node for node in nodes for a in node.args}
        kept = {*outputs, *inputs, *constants}
        free: list[int] = []  # slots are reused, which releases arrays while they are in cache
        self._steps: list[tuple[Callable[..., Any], tuple[int, ...], int]] = []
        self._in_place: list[tuple[np.ufunc, int] | None] = []
        self._exact = [node.op.is_step for node in nodes if node.op]
        shared = kept.union(*((node, *node.args) for node in nodes if _ufunc(node) is None))
        for node in nodes:
            if node.op is None:
                continue
            dying = [a for a in dict.fromkeys(node.args) if last_use[a] is node and a not in kept]
            spare = [a for a in dying if a not in shared and a.free == node.free]
            ufunc = _ufunc(node)
            self._in_place.append((ufunc, slot[spare[0]]) if ufunc and spare else None)
            free += [slot[a] for a in dying]
            if not free:
                free.append(len(inputs) + len(self._preset))
                self._preset.append(None)
            slot[node] = free.pop()
            self._steps.append((node.op.evaluate, tuple(slot[a] for a in node.args), slot[node]))
        self._outputs = [slot[node] for node in outputs]

    def __call__(self, *arrays: Any) -> list[Any]:
        slots = [*arrays, *self._preset]
        for function, args, out in self._steps:
            if len(args) == 2:
                slots[out] = function(slots[args[0]], slots[args[1]])
            elif len(args) == 1:
                slots[out] = function(slots[args[0]])
            else:
                slots[out] = function(*[slots[a] for a in args])
        return [slots[i] for i in self._outputs]

    def in_place(self, *arrays: Any) -> list[Any]:
        """Do the same for large arrays, writing over those that are no longer needed."""
        slots = [*arrays, *self._preset]
        full = max(map(np.ndim, arrays))  # an array with fewer axes has been summed
        for (function, args, out), reuse in zip(self._steps, self._in_place, strict=True):
            values = [slots[a] for a in args]
            if reuse and np.ndim(slots[reuse[1]]) == full:
                slots[out] = reuse[0](*values, out=slots[reuse[1]])
            else:
                slots[out] = function(*values)
        return [slots[i] for i in self._outputs]

    def first(self, *arrays: Any) -> Any:
        """Return the first output."""
        return self(*arrays)[0]

    def rounding(self, *arrays: Any) -> list[Any]:
        """Bound the rounding error of each output, by carrying a running error through it."""
        slots = [*arrays, *self._preset]
        errors: list[Any] = [None] * len(slots)
        for (function, args, out), exact in zip(self._steps, self._exact, strict=True):
            values = [slots[a] for a in args]
            result = function(*values)
            if exact:  # a nudge would flip a comparison of whole numbers
                slots[out], errors[out] = result, None
                continue
            error = _EPSILON * np.abs(result)
            for i, a in enumerate(args):
                if errors[a] is not None:
                    moved = function(*values[:i], values[i] + errors[a], *values[i + 1 :])
                    error = error + np.abs(moved - result)
            slots[out], errors[out] = result, np.where(np.isfinite(error), error, 0.0)
        return [0.0 if errors[i] is None else errors[i] for i in self._outputs]
