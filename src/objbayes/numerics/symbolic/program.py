"""Evaluation of expressions on NumPy arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from objbayes.numerics.symbolic.expression import Expr, ordered

_EPSILON = float(np.finfo(float).eps)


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
        for node in nodes:
            if node.op is None:
                continue
            free += [slot[a] for a in set(node.args) if last_use[a] is node and a not in kept]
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

    def first(self, *arrays: Any) -> Any:
        """Return the first output."""
        return self(*arrays)[0]

    def rounding(self, *arrays: Any) -> list[Any]:
        """Bound the rounding error of each output, by carrying a running error through it."""
        slots = [*arrays, *self._preset]
        errors: list[Any] = [None] * len(slots)
        for function, args, out in self._steps:
            values = [slots[a] for a in args]
            result = function(*values)
            error = _EPSILON * np.abs(result)
            for i, a in enumerate(args):
                if errors[a] is not None:
                    moved = function(*values[:i], values[i] + errors[a], *values[i + 1 :])
                    error = error + np.abs(moved - result)
            slots[out], errors[out] = result, np.where(np.isfinite(error), error, 0.0)
        return [0.0 if errors[i] is None else errors[i] for i in self._outputs]
