"""Wasserman's prior for a mixture of two components.

The likelihood is a sum over allocations of the observations to components. An allocation of all of
them to one component is removed if that component alone cannot determine the parameters.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from objbayes.errors import DataError, NoPriorError
from objbayes.models.condensed import condensed
from objbayes.models.form import Form
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, Points, logsumexp, quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, derivative
from objbayes.numerics.symbolic import functions as f
from objbayes.numerics.symbolic.expression import add, ordered
from objbayes.numerics.tables import direct
from objbayes.priors.density import Density
from objbayes.priors.jeffreys import jeffreys_prior


def wasserman_prior(likelihood: Likelihood, quantity: Quantity) -> Density:
    """Return Jeffreys' prior, times the probability that no needed component is empty."""
    u, base = likelihood.design.space.u, in_likelihood(likelihood)[1]

    rows = condensed(likelihood) or likelihood  # the factor is a smooth sum over them

    def factor(u: Array) -> Array:
        return _log_retained(rows, likelihood.members, u[:, :, None])[:, 0]

    return replace(base, log=base.log + direct(factor, len(u))(*u))


def in_likelihood(likelihood: Likelihood) -> tuple[Likelihood, Density]:
    """Move the prior's dependence on the data into the likelihood, so that a batch shares the rest.

    Only the values of that likelihood change, so it serves quadrature and no other route.
    """
    design = likelihood.design

    def shared() -> Density:
        base, note = jeffreys_prior(design), "This prior is data-dependent."
        return Density("wasserman", base.log, error=base.error, notes=(note,))

    _check(likelihood)
    parts = {item.name: getattr(likelihood, item.name) for item in fields(likelihood) if item.init}
    return _Retained(**parts), design.memo.get("wasserman", shared)


@dataclass(frozen=True, eq=False)
class _Retained(Likelihood):
    """A mixture's likelihood, less the allocations that Wasserman's prior removes."""

    def __call__(self, members: Array, u: Points) -> Array:
        return np.asarray(super().__call__(members, u) + _log_retained(self, members, u))


def _components(form: Form) -> tuple[Expr, Expr]:
    """Return the logs of the two terms of the mixture, each up to a common factor."""
    found = []
    for node in ordered([form.logpdf]):
        if node.op is f.logaddexp:
            found.append(node.args)
        elif node.op is f.log and node.args[0].op is add:
            found.append(tuple(map(f.log, node.args[0].args)))
    pairs = [(a, b) for a, b in found if a.depends_on(*form.z) and b.depends_on(*form.z)]
    if len(pairs) != 1:
        raise NoPriorError(
            f"The wasserman prior is for a mixture of two components, and {form.model!r} is not "
            "written as one. Write its log density as jnp.logaddexp(first, second), or use "
            "prior='auto'."
        )
    return pairs[0]


def _log_odds(form: Form) -> list[Expr]:
    """Return, for each component that is not enough by itself, the log odds against it."""
    first, second = _components(form)
    z, rest = 1.5 * scatter(len(form.z), 40), scatter(len(form.inputs), 1)[len(form.z) :]

    def rank(*terms: Expr) -> int:
        """Count the parameters that the terms' shapes determine; the weights are constants."""
        tables = []
        for term in terms:
            score = Program([derivative(term, u) for u in form.u], form.inputs)
            table = stack(score(*z, *rest), (40,))
            tables.append(np.nan_to_num(table - table[:, :1]))
        return int(np.linalg.matrix_rank(np.hstack(tables), tol=1e-8))

    needed = rank(first, second)
    return [b - a for a, b in ((first, second), (second, first)) if rank(a) < needed]


def _check(likelihood: Likelihood) -> None:
    """Refuse a model that is no mixture, and data that cannot be allocated."""
    model = likelihood.design.model
    needed = len(model.memo.get("log odds", lambda: _log_odds(model.law.form)))
    if not likelihood.complete:
        raise NoPriorError(
            "The wasserman prior is for data without censoring or truncation. Pass a proper prior."
        )
    if likelihood.size < needed:
        raise DataError(
            f"{likelihood.size:g} observation is too few for a mixture with {needed} unknown "
            "components. Add data, or pass a proper prior."
        )


@quietly
def _log_retained(likelihood: Likelihood, members: Array, u: Points) -> Array:
    """Return the log of the likelihood's share that is kept, (K, L), at points with two axes."""
    design = likelihood.design
    form = design.model.law.form
    program = design.model.memo.get("mixture", lambda: Program(_log_odds(form), form.inputs))
    inputs = [*likelihood.data(members), *design.model_points(u)]
    weights = likelihood.weights[:, None, None]
    # With S = sum(softplus(odds)), a component holds the whole sample with probability exp(-S).
    logs = []
    for odds in program(*inputs, *design.covariates[:, :, None, None]):
        total = (weights * (np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds))))).sum(0)
        log = np.log(total)
        if (tiny := total < 1e-200).any():
            log[tiny] = logsumexp((odds + np.log(weights))[:, tiny])
        logs.append(log)
    shape = np.broadcast_shapes(*map(np.shape, u), (1, len(members)))
    if not logs:
        return np.zeros(shape)
    least = np.minimum(logs[0], logs[-1])
    kept = np.where(least < -40, least, np.log(-np.expm1(-np.exp(least))))
    if len(logs) == 2:
        kept += np.log(-np.expm1(np.minimum(-np.exp(np.maximum(*logs)) - kept, 0)))
    return np.broadcast_to(kept, shape)
