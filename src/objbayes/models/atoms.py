"""Observations that lie on a finite set of points, which moves with the parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from objbayes.models.form import Form
from objbayes.models.rules import Rule
from objbayes.numerics.arrays import Array, stack
from objbayes.numerics.symbolic import Expr, Program


def points(*values: Any) -> Any:
    """Mark a finite support, as in `support=lambda theta: ob.points(theta - 1, theta + 1)`.

    The model's `logpdf` is then the log probability of each point.
    """
    import jax.numpy as jnp

    return jnp.concatenate([jnp.ravel(jnp.asarray(value, dtype=float)) for value in values])[None]


def atom_rule(form: Form, atoms: Sequence[Expr], density: Program, given: Array) -> Rule:
    """Return the points, in increasing order, with the logs of their probabilities."""
    z = np.sort(stack(Program(atoms, [*form.u, *form.c])(*given), given[0].shape), axis=0)
    return Rule(z[None], np.broadcast_to(density(z, *given)[0], z.shape).copy())


def atom_quantile(rule: Rule, p: Array) -> Array:
    """Return the quantiles, of shape (Q, P), of the points of `rule`."""
    below = np.cumsum(np.exp(rule.log_weight), axis=0)[:-1, None]
    return np.take_along_axis(rule.z[0], (below < p * (1 - 1e-13)).sum(0), axis=0)
