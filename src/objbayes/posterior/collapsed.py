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
from objbayes.numerics.arrays import Array, Points, quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute, variable
from objbayes.numerics.symbolic.expression import div
from objbayes.posterior.gaussian import Block, polynomial_in, quadratic_coordinates
from objbayes.posterior.locating import Located, look_around
from objbayes.posterior.modes import climb_from
from objbayes.posterior.quadrature import WORST_ERROR
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

_STARTS = 5
_EPSILON = float(np.finfo(float).eps)
_ZERO, _X = constant(0), variable("x")
# Steps down a log scale, to where rounding is the only spread.
_COLLAPSE = np.arange(-1.5, -46, -1.5)


@dataclass(frozen=True, eq=False)
class Plan:
    """How to integrate the coordinates `inner` out, leaving x = (v, some outer coordinates).

    `terms` computes from x the outer coordinates and the rest of the log prior. If the plan is
    `tied`, v fixes a linear form in the block, plus any noise, at 0: `terms` then goes on to that
    form's constant, the noise's variance and the form's slopes.
    """

    inner: list[int]
    log_prior: Expr
    chart: Chart
    from_u: Program
    terms: Program
    tied: bool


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
    tie: tuple[Expr, Expr] | None,
) -> Plan:
    """Finish a plan, from expressions of v, as _X, and the coordinates `kept` of u."""
    x = [_X, *(space.u[i] for i in kept)]
    if tie is not None:
        (form, variance), block = tie, [space.u[i] for i in inner]
        offset = substitute(form, dict.fromkeys(block, 0))
        terms = [*terms, offset, variance, *(derivative(form, u) for u in block)]
    from_u = Program([quantity.v, *x[1:]], space.u)
    chart = led_by(quantity.name, quantity.scale, space, kept)
    return Plan(inner, log_prior, chart, from_u, Program(terms, x), tie is not None)


@quietly
def _without(expression: Expr, inputs: list[Expr], suspects: list[Expr]) -> Expr:
    """Remove those of `suspects` that appear in `expression` but cancel, as a Jacobian's do."""
    sizes = np.outer([1, -1], 10.0 ** np.arange(-12.3, 13)).reshape(-1, 1)
    for u in (u for u in suspects if expression.depends_on(u)):
        points = dict(zip(inputs, 0.5 * scatter(len(inputs), 3), strict=True))
        values = Program([expression], inputs)(*{**points, u: sizes}.values())[0]
        if np.ptp(values, axis=0).max() < 1e-10:
            expression = substitute(expression, {u: 1})
    return expression


def plan_for_chart(likelihood: Likelihood, prior: Density, chart: Chart) -> Plan | None:
    """Plan the marginal of a chart's first coordinate, if any other can be integrated exactly."""
    quadratic = _quadratic(likelihood, prior)
    space, quantity = chart.space, chart.quantity

    def make() -> Plan | None:
        names = [_X, *(space.u[i] for i in chart.kept)]
        seen, jacobian, solved = (
            substitute(part, dict(zip(chart.w, names, strict=True)))
            for part in (prior.seen_in(chart), chart.log_jacobian, chart.u[chart.replaced])
        )
        replaced = space.u[chart.replaced]
        if solved.op is div and solved.args[1].op is div:  # a ratio, solved for its numerator
            solved = solved.args[0] * solved.args[1].args[1] / solved.args[1].args[0]
        usable = [space.u[i] for i in quadratic if i != chart.replaced]
        if tied := chart.replaced in quadratic and chart.linear:
            usable = polynomial_in(solved, usable, 1)
        else:
            usable = [u for u in usable if not solved.depends_on(u)]
        seen = _without(seen, names, [u for u in usable if jacobian.depends_on(u)])
        # The prior is either free of the block once v is known, or quadratic in it.
        block, log_prior, rest = [u for u in usable if not seen.depends_on(u)], _ZERO, seen
        if len(block) < len(usable):
            usable = [replaced] * tied + [u for u in usable if not jacobian.depends_on(u)]
            curved = polynomial_in(prior.log, usable, 2)
            if (replaced in curved) == tied and len(curved) - tied > len(block):
                block, log_prior, rest = curved[tied:], prior.log, jacobian
        if not block:
            return None
        block += [replaced] * tied
        inner = [i for i, u in enumerate(space.u) if u in block]
        outer = [solved if u is replaced else u for u in space.u if u not in block]
        kept = [i for i in chart.kept if i not in inner]
        tie = (replaced - solved, _ZERO) if tied else None
        return _plan(space, inner, quantity, kept, log_prior, [*outer, rest], tie)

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
    return (
        _plan(space, inner, mean, kept, log_prior, terms, (mean.v - _X, variance))
        if inner
        else None
    )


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
    terms = [substitute(term, {u: _X}) for term in terms]
    return _plan(space, inner, quantity, kept, log_prior, terms, None)


class Collapsed(Target):
    """The log posterior of a plan's coordinates x, which stand in for a chart's."""

    def __init__(self, likelihood: Likelihood, prior: Density, plan: Plan) -> None:
        self.likelihood, self.prior, self.chart, self.plan = likelihood, prior, plan.chart, plan
        self.block = likelihood.memo.get(
            ("block", plan.log_prior, *plan.inner),
            lambda: Block(likelihood, plan.inner, plan.log_prior),
        )
        self.smooth = plan.terms.smooth and likelihood.smooth

    def settle(self, members: Array, u: Array, value: Array) -> None:
        """Do nothing: rounding is checked once, at the mode."""

    def __call__(self, members: Array, w: Points, strict: bool = False) -> Array:
        """Return values of shape (K, L)."""
        terms, count = self.plan.terms(*w), len(self.block.outer)
        given = self.block.conditional(members, terms[:count])
        value = given.log_mass + terms[count]
        if self.plan.tied:
            offset, variance, *rest = terms[count + 1 :]
            slopes = np.moveaxis(stack(rest), 0, -1)
            length = ((slopes[..., None, :] @ given.root) ** 2).sum((-2, -1))
            miss = offset + (slopes * given.mean).sum(-1)
            variance = variance + length * given.spread**2
            value = value - 0.5 * (miss**2 / variance + np.log(2 * np.pi * variance))
        else:
            value = np.where(np.isnan(stack(terms[:count])).any(0), -np.inf, value)
        return np.where(value == np.inf, np.nan, value)

    def _starts(self) -> tuple[Array, Array]:
        """Return the best starting points x (r, C, members), and their step sizes."""
        likelihood, block, members = self.likelihood, self.block, self.likelihood.members
        domains, trials = likelihood.design.space.domains, [block.start[:, None]]
        for i in (i for i in block.outer if domains[i].transformed):
            trials.append(trials[0] + np.eye(len(domains))[i, :, None, None] * _COLLAPSE[:, None])
        if not block.only_scales:
            trials.append(candidates(likelihood, wide=True)[0])
        u = np.concatenate(trials, axis=1)
        u[block.inner] = np.moveaxis(block.conditional(members, u[block.outer]).mean, -1, 0)
        x = np.nan_to_num(stack(self.plan.from_u(*u), u[0].shape), posinf=0.0, neginf=0.0)
        best = np.argsort(-np.fmax(self(members, x), -np.inf), axis=0, kind="stable")
        best = best[None, : 1 if block.only_scales else _STARTS]
        u, x = (np.take_along_axis(part, best, axis=1) for part in (u, x))
        moved = u[:, None] + np.eye(len(u))[:, :, None, None] * block.steps[:, None, None]
        sd = np.abs(stack(self.plan.from_u(*moved), moved[0].shape) - x[:, None]).max(1)
        return x, np.where((sd > 0) & np.isfinite(sd), sd, 1.0)

    def locate(self) -> Located:
        """Find each member's modes, and the members with no proper posterior."""
        members, (x, sd) = self.likelihood.members, self._starts()
        basis = np.moveaxis(sd, 0, -1)[..., None] * np.eye(len(x))
        peak, others, failures = look_around(self, *climb_from(self, members, x, basis))
        return Located(peak, others, failures | self._degenerate(x[:, 0]))

    def rounding(self, x: Array) -> Array:
        """Return each member's rounding error at x (r, members), in the block's own spread."""
        block = self.block
        outer = self.plan.terms(*x[:, None])[: len(block.outer)]
        given = block.conditional(self.likelihood.members, outer)
        sd = np.linalg.norm(given.root, axis=-1) * given.spread[..., None]
        return np.asarray(_EPSILON * ((np.abs(given.mean) / sd).max(-1)[0] + block.condition))

    def _degenerate(self, x: Array) -> dict[int, ObjbayesError]:
        """Refuse a block that is singular, or as narrow as rounding because the fit is exact."""
        block, rounding = self.block, self.rounding(x)
        names = ", ".join(self.likelihood.design.space.names[i] for i in block.inner[:8])
        refusal = f"The posterior under the {self.prior.rule} prior is improper:"
        failures: dict[int, ObjbayesError] = {}
        for member in map(int, np.flatnonzero(~(rounding < WORST_ERROR))):
            if np.isnan(block.condition[member]):
                failures[member] = ImproperPosteriorError(
                    f"{refusal} the data do not determine all of {names}."
                )
            elif _EPSILON * block.condition[member] > WORST_ERROR / 2:
                failures[member] = AccuracyError(
                    f"The data hardly tell {names} apart (condition number "
                    f"{block.condition[member]:.0e}). Centre the covariates, or use a formula."
                )
            else:
                failures[member] = ImproperPosteriorError(
                    f"{refusal} the model fits the data exactly, to within rounding, so they show "
                    "no spread."
                )
        return failures
