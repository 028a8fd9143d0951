"""One prior for all of a model's parameters at once."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import numpy as np

from objbayes.api import rules
from objbayes.api.prior import Prior, QuantityLike
from objbayes.api.storage import recorded
from objbayes.calibration.experiment import check_count, seed_of
from objbayes.errors import ModelError, unknown_name
from objbayes.hierarchy.formulas import as_list
from objbayes.hierarchy.overall.distance import ReferenceTarget, nearest
from objbayes.hierarchy.overall.mixed import Hyperinformation, hyperinformation
from objbayes.models.design import Design
from objbayes.models.domains import Domain, Simplex, positive
from objbayes.models.families import as_model
from objbayes.models.functions import trace_scalar
from objbayes.models.model import Model
from objbayes.models.observations import one_sample
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Expr, Program, constant, substitute, variable
from objbayes.priors.density import Density
from objbayes.priors.reference.rule import same_measure

_MOST_OBSERVATIONS, _MOST_REPLICATES, _MOST_VALUES = 10_000, 100_000, 20_000_000
_MOST_INDICES = 10


@dataclass(frozen=True)
class CommonReference:
    """Each quantity's reference prior, and the `groups` of quantities that share one.

    It is true if there is one group, and then `prior` is the common prior; otherwise that is None.
    """

    priors: Mapping[str, Prior]
    groups: Sequence[Sequence[str]]

    @property
    def prior(self) -> Prior | None:
        """The reference prior of every quantity, if there is one."""
        return self.priors[self.groups[0][0]] if self else None

    def __bool__(self) -> bool:
        return len(self.groups) == 1

    def __repr__(self) -> str:
        groups = "; ".join(", ".join(group) for group in self.groups)
        return (
            f"The reference prior is common to {groups}."
            if self
            else f"Different reference priors: {groups}."
        )


class NearestPrior(Prior):
    """A family's prior, at the `value` with the least `distance` to reference posteriors."""

    value: Any
    distance: float


class MixedPrior(Prior):
    """A family of priors, integrated over its hyperparameter's reference prior."""

    hyperprior: Callable[[Any], Any]


def _check_sizes(n: int, replicates: int) -> None:
    check_count("n", n, _MOST_OBSERVATIONS)
    check_count("replicates", replicates, min(_MOST_REPLICATES, _MOST_VALUES // n))


def _quantities(design: Design, of: Any) -> list[Quantity]:
    return [design.quantity(request) for request in as_list(of) or design.space.scalars]


def common_reference_prior(
    model: Model | str, of: Sequence[QuantityLike] | None = None
) -> CommonReference:
    """Find whether the quantities `of`, by default the parameters, have one reference prior."""
    design = Design.sample(as_model(model))
    priors: dict[str, Prior] = {}
    groups: list[list[str]] = []
    for quantity in _quantities(design, of):
        density = rules.derive(design, "reference", quantity)
        name = quantity.name if quantity.name not in priors else f"{quantity.name} {len(priors)}"
        priors[name] = Prior(design, density)
        same = (each for each in groups if same_measure(design, density, priors[each[0]].density))
        if group := next(same, None):
            group.append(name)
        else:
            groups.append([name])
    return CommonReference(priors, groups)


def _traced(design: Design, family: Callable[..., Any], a: Any) -> Expr:
    """Return the family's log density in the design's coordinates."""
    space = design.space
    log = trace_scalar(family, "family of priors", space.values, a, known=design.model.fixed)
    return log + space.log_jacobian


def _leading(
    design: Design, family: Callable[..., Any], quantity: Quantity, allowed: bool
) -> tuple[Design, Callable[..., Any], Quantity]:
    """Restate a simplex with the item `quantity` first, where its posterior is quickest to find."""
    model, name = design.model, quantity.name.partition("[")[0]
    items = design.space.values[name] if isinstance(model.parameters.get(name), Simplex) else []
    place = next((i for i, item in enumerate(items) if item is quantity.value), 0)
    functions = (model.logpdf, family)
    if not (place and allowed) or callable(model.support) or not all(map(callable, functions)):
        return design, family, quantity
    if any(name not in inspect.signature(function).parameters for function in functions):
        return design, family, quantity
    order = np.insert(np.arange(1, len(items)), place, 0)

    def reordered(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(first: Any, **values: Any) -> Any:
            return function(first, **{**values, name: values[name][order]})

        return call

    restated = Model(reordered(model.logpdf), model.parameters, model.support, fixed=model.fixed)
    own = Design.sample(restated)
    return own, reordered(family), own.quantity(f"{name}[0]")


def _box(design: Design, region: Mapping[str, Any] | None) -> Array:
    """Return the corners, in u, of the compact set over which the parameters are drawn."""
    space = design.space
    reach = [20.0 if np.isfinite(d.high - d.low) else 2.0 for d in space.domains]
    box = np.outer([-1, 1], reach)
    for name, ends in (region or {}).items():
        if name not in space.names:
            raise ModelError(unknown_name("parameter", name, space.names))
        place = space.names.index(name)
        box[:, place] = _coordinates(space.domains[place], ends, f"The region of {name}")
    return box


@quietly
def _coordinates(domain: Domain, ends: Any, what: str) -> Array:
    v = variable("v")
    try:
        found = stack(Program([domain.unconstrain(v)], [v])(np.array(ends, dtype=float)))[0]
    except (TypeError, ValueError):
        found = np.empty(0)
    if found.shape != (2,) or not (np.isfinite(found).all() and found[0] < found[1]):
        raise ModelError(f"{what} is {ends!r:.60}. Give (low, high), strictly inside {domain}.")
    return np.asarray(found)


@recorded
def reference_distance_prior(
    model: Model | str,
    family: Callable[..., Any],
    bounds: Any,
    *,
    n: int | None = None,
    data: Any = None,
    of: Sequence[QuantityLike] | None = None,
    region: Mapping[str, Any] | None = None,
    replicates: int = 400,
    rng: Any = None,
) -> NearestPrior:
    """Choose from a family the prior whose marginal posteriors are nearest the reference ones.

    `family(a, **parameters)` is a log density in jax.numpy, and `bounds` is (low, high) for a, or a
    list of such pairs if a is a vector. The Kullback-Leibler divergence is averaged over the
    quantities `of`, and over samples of size `n` from each reference prior, or else taken at
    `data`. `region` bounds the parameters that are drawn. By default those with an infinite range
    stay within ±2 on their unconstrained scale. Up to `replicates` distinct samples are used.
    """
    design, generator = Design.sample(as_model(model)), np.random.default_rng(seed_of(rng))
    if (n is None) == (data is None):
        raise ModelError("Give either n=, the sample size to prepare for, or data=.")
    if n is not None:
        _check_sizes(n, replicates)
    try:
        limits = np.array(bounds, dtype=float, ndmin=2)
    except (TypeError, ValueError):
        limits = np.empty((0, 0))
    if limits.shape[1:] != (2,) or not (np.isfinite(limits).all() and (np.diff(limits) > 0).all()):
        raise ModelError(f"bounds is {bounds!r:.60}. Give (low, high), or a list of such pairs.")
    check_count("The number of pairs of bounds", len(limits), _MOST_INDICES)
    a = [variable(f"a{i}") for i in range(len(limits))]
    index = a if np.ndim(bounds) > 1 else a[0]
    targets = []
    for quantity in _quantities(design, of):
        own, own_family, quantity = _leading(design, family, quantity, not region)
        prior = rules.derive(own, "reference", quantity)
        if n is None:
            target = ReferenceTarget.of(one_sample(own, data), np.ones(1), prior, quantity)
        else:
            target = ReferenceTarget.simulated(
                own, prior, quantity, _box(own, region), n, replicates, generator
            )
        targets.append((target, _traced(own, own_family, index)))

    def member(log: Expr, values: Array) -> Density:
        chosen = dict(zip(a, map(constant, values), strict=True))
        return Density("reference_distance", substitute(log, chosen))

    def distance(values: Array) -> float:
        return float(np.mean([target.divergence(member(log, values)) for target, log in targets]))

    best, least = nearest(distance, limits)
    value = best if np.ndim(bounds) > 1 else float(best[0])
    shown = np.array2string(np.array(value), precision=4)
    notes = [f"The member with a = {shown}, at a mean divergence of {max(least, 0):.3g}."]
    if np.isclose(best[:, None], limits, rtol=3e-3, atol=0).any():
        notes.append("That is on a bound: a wider range may hold a nearer prior.")
    result = NearestPrior(design, member(_traced(design, family, index), best), tuple(notes))
    result.value, result.distance = value, max(least, 0.0)
    return result


@recorded
def hierarchical_reference_prior(
    model: Model | str,
    family: Callable[..., Any],
    domain: Domain = positive,
    *,
    n: int,
    bounds: Any = None,
    replicates: int = 2000,
    rng: Any = None,
) -> MixedPrior:
    """Mix a family of proper priors over the reference prior of its one hyperparameter.

    `family(a, **parameters)` is a normalised log density in jax.numpy, with a in `domain`. The
    prior of a is Jeffreys' for the marginal model of a sample of size `n`. It is tabulated within
    `bounds`, by default ±5 on a's unconstrained scale, from up to `replicates` distinct samples,
    and continued as a power. The result's `hyperprior(a)` is its log density.
    """
    design, t = Design.sample(as_model(model)), variable("t")
    _check_sizes(n, replicates)
    if not isinstance(domain, Domain) or domain.discrete:
        raise ModelError(f"The domain is {domain!r}. Give one such as ob.positive or ob.real.")
    ends = np.array([-5.0, 5.0]) if bounds is None else _coordinates(domain, bounds, "bounds")
    log = _traced(design, family, domain.constrain(t))
    generator = np.random.default_rng(seed_of(rng))
    table = hyperinformation(design, log, t, ends, n, replicates, generator)
    note = f"The family mixed over its hyperparameter's reference prior, for samples of {n}."
    error = float(3 * np.median(table.error))
    density = Density("hierarchical_reference", table.mixture(log, t), error=error, notes=(note,))
    result = MixedPrior(design, density)
    result.hyperprior = partial(_log_hyperprior, table, domain)
    return result


@quietly
def _log_hyperprior(table: Hyperinformation, domain: Domain, a: Any) -> Any:
    v = variable("v")
    t = domain.unconstrain(v)
    at, jacobian = stack(Program([t, domain.log_jacobian(t)], [v])(np.asarray(a, dtype=float)))
    return np.where(np.isfinite(at), table(np.nan_to_num(at)) - jacobian, -np.inf)[()]
