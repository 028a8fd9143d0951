"""The posterior that is left when a Gaussian block has been integrated out."""

from dataclasses import dataclass

import numpy as np

from objbayes.errors import AccuracyError, ImproperPosteriorError, ObjbayesError
from objbayes.models.charts import Chart
from objbayes.models.domains import real
from objbayes.models.fences import fences
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.models.scales import Scale
from objbayes.models.space import Space
from objbayes.models.starts import candidates
from objbayes.numerics.arrays import Array, Points, stack
from objbayes.numerics.memo import Memo
from objbayes.numerics.peaks import Peak
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute, variables
from objbayes.posterior.gaussian import Block, polynomial_in, quadratic_coordinates
from objbayes.posterior.modes import climb_from
from objbayes.posterior.propriety import probe_rays
from objbayes.posterior.quadrature import improper
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

_STARTS = 5
_ZERO = constant(0)


def memo_of(likelihood: Likelihood) -> Memo:
    """Return the cache of what has been computed for these data."""
    memo: Memo = vars(likelihood).setdefault("memo", Memo(64))
    return memo


@dataclass(frozen=True, eq=False)
class Plan:
    """How to integrate the coordinates `inner` out, leaving x = (v, some outer coordinates).

    `terms` computes from x the outer coordinates and the rest of the log prior. If v is `normal`
    given them, it goes on to v's mean at a block of zeros, its own variance and its slopes.
    """

    inner: list[int]
    log_prior: Expr
    chart: Chart
    from_u: Program
    terms: Program
    normal: bool


def led_by(name: str, scale: Scale, space: Space, kept: list[int]) -> Chart:
    """Return a chart that names a new first coordinate, and then the coordinates `kept` of u."""
    left = Space({"": real, **{space.names[i]: space.domains[i] for i in kept}})
    return Chart(left, Quantity(name, left.u[0], left.u[0], scale), 0)


def _quadratic(likelihood: Likelihood, prior: Density) -> list[int]:
    found = quadratic_coordinates(likelihood)
    return [] if found and fences(prior.log) else found


def _plan(
    space: Space,
    inner: list[int],
    quantity: Quantity,
    kept: list[int],
    log_prior: Expr,
    terms: list[Expr],
    variance: Expr | None,
) -> Plan:
    """Finish a plan. `terms` are written in v, as "x0", and the coordinates `kept` of u."""
    x = variables("x", 1)[:1] + [space.u[i] for i in kept]
    if variance is not None:
        block = [space.u[i] for i in inner]
        offset = substitute(quantity.v, dict.fromkeys(block, 0))
        terms = [*terms, offset, variance, *(derivative(quantity.v, u) for u in block)]
    from_u = Program([quantity.v, *x[1:]], space.u)
    chart = led_by(quantity.name, quantity.scale, space, kept)
    return Plan(inner, log_prior, chart, from_u, Program(terms, x), variance is not None)


def plan_for_chart(likelihood: Likelihood, prior: Density, chart: Chart) -> Plan | None:
    """Plan the marginal of a chart's first coordinate, if any other can be integrated exactly."""
    quadratic = _quadratic(likelihood, prior)
    space, quantity = chart.space, chart.quantity

    def make() -> Plan | None:
        names = [*variables("x", 1), *(space.u[i] for i in chart.kept)]
        seen, jacobian, solved = (
            substitute(part, dict(zip(chart.w, names, strict=True)))
            for part in (prior.seen_in(chart), chart.log_jacobian, chart.u[chart.replaced])
        )
        replaced = space.u[chart.replaced]
        usable = [space.u[i] for i in sorted(quadratic, key=lambda i: i != chart.replaced)]
        usable = polynomial_in(quantity.v, usable, 1)
        # The prior is either free of the block once v is known, or quadratic in it.
        free = [u for u in usable if not seen.depends_on(u)]
        curved = usable if len(free) == len(usable) else polynomial_in(prior.log, usable, 2)
        block, flat = (free, True) if len(free) >= len(curved) else (curved, False)
        if not (normal := replaced in block):
            block = [u for u in block if not quantity.v.depends_on(u)]
        if len(block) <= normal:
            return None
        inner = [i for i, u in enumerate(space.u) if u in block]
        outer = [solved if u is replaced else u for u in space.u if u not in block]
        rest = (seen if flat else jacobian) - (jacobian if normal else 0)
        kept = [i for i in chart.kept if i not in inner]
        log_prior, variance = _ZERO if flat else prior.log, _ZERO if normal else None
        return _plan(space, inner, quantity, kept, log_prior, [*outer, rest], variance)

    key = ("collapse", prior, chart, *quadratic)
    return likelihood.design.memo.get(key, make) if quadratic else None


def _split(likelihood: Likelihood, prior: Density, usable: list[Expr]) -> tuple[list[int], Expr]:
    """Return the block's coordinates, and the part of the log prior that depends on them."""
    block = polynomial_in(prior.log, usable, 2)
    inner = [i for i, u in enumerate(likelihood.design.space.u) if u in block]
    return inner, prior.log if prior.log.depends_on(*block) else _ZERO


def plan_for_noisy(
    likelihood: Likelihood, prior: Density, mean: Quantity, variance: Expr
) -> Plan | None:
    """Plan the marginal of a normal variable whose mean is `mean.v`, linear in the block."""
    space = likelihood.design.space
    usable = [space.u[i] for i in _quadratic(likelihood, prior)]
    usable = polynomial_in(mean.v, [u for u in usable if not variance.depends_on(u)], 1)
    inner, log_prior = _split(likelihood, prior, usable)
    kept = [i for i in range(len(space)) if i not in inner]
    terms = [*(space.u[i] for i in kept), prior.log - log_prior]
    return _plan(space, inner, mean, kept, log_prior, terms, variance) if inner else None


def plan_for_outer(likelihood: Likelihood, prior: Density) -> Plan | None:
    """Plan the joint posterior of the outer coordinates, of which at least one is left."""
    space = likelihood.design.space
    usable = [space.u[i] for i in _quadratic(likelihood, prior)][: len(space) - 1]
    inner, log_prior = _split(likelihood, prior, usable)
    if not inner:
        return None
    first, *kept = (i for i in range(len(space)) if i not in inner)
    u = space.u[first]
    quantity = Quantity(space.names[first], u, u, Scale.of(space.domains[first]))
    terms = [u, *(space.u[i] for i in kept), prior.log - log_prior]
    terms = [substitute(term, {u: variables("x", 1)[0]}) for term in terms]
    return _plan(space, inner, quantity, kept, log_prior, terms, None)


class Collapsed(Target):
    """The log posterior of a plan's coordinates x, which stand in for a chart's."""

    def __init__(self, likelihood: Likelihood, prior: Density, plan: Plan) -> None:
        self.likelihood, self.prior, self.chart, self.plan = likelihood, prior, plan.chart, plan
        self.block = memo_of(likelihood).get(
            ("block", plan.log_prior, *plan.inner),
            lambda: Block(likelihood, plan.inner, plan.log_prior),
        )
        self.smooth = plan.terms.smooth and likelihood.smooth

    def settle(self, members: Array, u: Array, value: Array) -> None:
        """Do nothing: rounding is checked once, at the mode."""

    def _parts(self, members: Array, x: Points) -> tuple[Array, Array, Array]:
        """Return the log density of the outer coordinates, and the mean and variance of v."""
        terms, count = self.plan.terms(*x), len(self.block.outer)
        given = self.block.conditional(members, terms[:count])
        value = given.log_mass + terms[count]
        if not self.plan.normal:
            return (
                np.where(np.isnan(stack(terms[:count])).any(0), -np.inf, value),
                x[0],
                np.ones(()),
            )
        offset, variance, *rest = terms[count + 1 :]
        slopes = np.moveaxis(stack(rest), 0, -1)
        length = ((slopes[..., None, :] @ given.root) ** 2).sum((-2, -1))
        return value, offset + (slopes * given.mean).sum(-1), variance + length * given.spread**2

    def __call__(self, members: Array, w: Points, strict: bool = False) -> Array:
        """Return values of shape (K, L)."""
        value, mean, variance = self._parts(members, w)
        if self.plan.normal:
            value = value - 0.5 * ((w[0] - mean) ** 2 / variance + np.log(2 * np.pi * variance))
        return np.where(value == np.inf, np.nan, value)

    def locate(self) -> tuple[Peak, Peak | None, dict[int, ObjbayesError]]:
        """Find each member's modes, and the members with no proper posterior."""
        likelihood, block, members = self.likelihood, self.block, self.likelihood.members
        u = block.start[:, None]
        if not block.only_scales:
            u = candidates(likelihood, wide=True)[0]
        x = stack(self.plan.from_u(*u), u[0].shape)
        moved = [
            stack(self.plan.from_u(*(u + step[:, None, None] * block.steps[:, None])), u[0].shape)
            for step in np.eye(len(u))[block.outer]
        ]
        sd = np.abs(np.array([x, *moved]) - x).max(0)
        value, mean, variance = self._parts(members, x)
        if self.plan.normal:
            x[0], sd[0] = mean, np.sqrt(variance)
        value = np.fmax(np.broadcast_to(value, x[0].shape), -np.inf)
        best = np.argsort(-value, axis=0, kind="stable")[None, :_STARTS]
        x, sd = (np.take_along_axis(part, best, axis=1) for part in (x, sd))
        sd = np.where((sd > 0) & np.isfinite(sd), sd, 1.0)
        basis = np.moveaxis(sd, 0, -1)[..., None] * np.eye(len(x))
        peak, others = climb_from(self, members, x, basis)
        directions = probe_rays(self, members, peak).divergences
        failures: dict[int, ObjbayesError] = {
            member: improper(self.prior, direction) for member, direction in directions.items()
        }
        return peak, others, {**failures, **self._degenerate(peak)}

    def _degenerate(self, peak: Peak) -> dict[int, ObjbayesError]:
        """Refuse a block that is singular, or narrower than rounding because the fit is exact."""
        block, members = self.block, self.likelihood.members
        outer = self.plan.terms(*peak.x.T[:, None])[: len(block.outer)]
        given = block.conditional(members, outer)
        sd = (np.linalg.norm(given.root, axis=-1) * given.spread[..., None])[0]
        size = np.abs(given.mean[0]).max(-1) / np.sqrt(self.likelihood.size)
        names = ", ".join(self.likelihood.design.space.names[i] for i in block.inner[:8])
        failures: dict[int, ObjbayesError] = {}
        for member in np.flatnonzero(~(sd.max(-1) > 1e-13 * size)):
            cause = (
                "the model fits the data exactly, to within rounding"
                if np.isfinite(block.condition[member])
                else f"the data do not determine all of {names}"
            )
            failures[int(member)] = ImproperPosteriorError(
                f"The posterior under the {self.prior.rule} prior is improper: {cause}."
            )
        for member in np.flatnonzero(block.condition > 1e11):
            failures[int(member)] = AccuracyError(
                f"The data hardly tell {names} apart (condition number "
                f"{block.condition[member]:.0e}). Centre the covariates, or use a formula."
            )
        return failures
