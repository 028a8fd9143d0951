"""The distribution of a new observation, averaged over the posterior.

`given` holds the model's own coordinates and covariates for the new row, as expressions of u.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from objbayes.errors import ModelError
from objbayes.models.design import Design
from objbayes.models.domains import Domain, between
from objbayes.models.indices import normal_moments
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.models.scales import Scale, V
from objbayes.numerics.arrays import Array, Points, quietly, stack
from objbayes.numerics.peaks import Peak, climb
from objbayes.numerics.symbolic import Expr, Program, substitute
from objbayes.posterior import powers
from objbayes.posterior.collapsed import led_by, plan_for_noisy
from objbayes.posterior.counts import Counts, count_mixture
from objbayes.posterior.distribution import Distribution, Interpolated
from objbayes.posterior.importance import TOLERANCE, Sample
from objbayes.posterior.mixture import Mixture, continuous_mixture
from objbayes.posterior.quadrature import integrate_located
from objbayes.posterior.routes import affordable, exactly
from objbayes.posterior.sampled import exponential_of_location
from objbayes.posterior.sampling import Sampler, sampler
from objbayes.posterior.target import Target
from objbayes.priors.density import Density

NAME = "prediction"
_FINER = 10  # how much more accurate a prediction aims to be than a parameter's posterior


def observable(likelihood: Likelihood) -> Domain:
    """Return the values that a new observation may take, under any parameters."""
    form = likelihood.design.model.law.form
    if form.is_vector:
        raise ModelError(
            f"An observation of {form.model!r} is a vector, so it has no predictive interval. "
            "Simulate from fit.joint.draws() instead."
        )
    domain = form.domains[0]
    if domain.periodic:
        centre = likelihood.summary[0][0, 0]
        return between(centre - np.pi, centre + np.pi)
    if form.bounds is None or domain.transformed:
        return domain
    low, high = (bound.value for bound in form.bounds)
    return replace(
        domain, low=-np.inf if low is None else low, high=np.inf if high is None else high
    )


@quietly
def predictive(
    likelihood: Likelihood, prior: Density, given: Sequence[Expr]
) -> tuple[Distribution, str]:
    """Return the predictive distribution for one data set, and the route's name."""
    if mixture := powers.power_predictive(likelihood, prior, given):
        return mixture, powers.METHOD
    design, domain = likelihood.design, observable(likelihood)
    form = design.model.law.form
    if not (form.discrete or likelihood.walled or form.bounds):
        at = dict(zip(form.inputs, [V, *given], strict=True))
        density, scale = substitute(form.logpdf + form.log_jacobian, at), Scale.of(domain)
        result = None
        if normal := normal_moments(form):
            mean, variance = (substitute(x, at) for x in normal)
            plan = design.memo.get(
                ("predictive", prior, density, likelihood.term.term),
                lambda: plan_for_noisy(
                    likelihood, prior, Quantity(NAME, mean, mean, scale), variance
                ),
            )
            result = exactly(likelihood, prior, plan)
        d = len(design.space)
        if result is None and d <= 2 and density.smooth and affordable(likelihood, d + 1):
            source = sampler(likelihood, prior)
            if source.target.smooth and len(source.modes.x) == 1:
                target = _Extended(source.target, density, scale)
                result = integrate_located(target, target.peak(source, given), None, {})
        if result is not None and not result.failures:
            return result.single(), result.method
    return _averaged(sampler(likelihood, prior), given, domain)


class _Extended(Target):
    """The joint log density of the new observation, first, and the parameters."""

    def __init__(self, posterior: Target, density: Expr, scale: Scale) -> None:
        self.likelihood, self.prior, self.smooth = posterior.likelihood, posterior.prior, True
        space = self.likelihood.design.space
        self.chart = led_by(NAME, scale, space, list(range(len(space))))
        self._posterior, self._density = posterior, Program([density], [V, *space.u])

    def __call__(self, members: Array, w: Points, strict: bool = False) -> Array:
        """Return values of shape (K, L)."""
        return np.asarray(self._posterior(members, w[1:], strict) + self._density(*w)[0])

    def peak(self, source: Sampler, given: Sequence[Expr]) -> Peak:
        """Climb to the mode, from the posterior's and the median observation there."""
        design, mode = self.likelihood.design, source.modes[0]
        at = stack(Program(given, design.space.u)(*mode.x[:, None]), (1,))
        low, middle, high = design.model.law.quantile(np.array([[0.16], [0.5], [0.84]]), at)[:, 0]
        basis = np.zeros((1, len(mode.x) + 1, len(mode.x) + 1))
        basis[0, 0, 0], basis[0, 1:, 1:] = (high - low) / 2, mode.basis
        return climb(self, self.likelihood.members, np.append(middle, mode.x)[None], basis)


@quietly
def shared_error(design: Design, given: Sequence[Expr], sample: Sample) -> float:
    """Return the error of a prediction that a sample's replicates cannot show."""
    return sample.bias(lambda u: stack(Program(given, design.space.u)(*u), u[0].shape))


def _averaged(source: Sampler, given: Sequence[Expr], domain: Domain) -> tuple[Distribution, str]:
    """Average the model's density over ever more points, until the tails too have settled."""
    design = source.target.likelihood.design
    doubtful = exponential_of_location(design, Scale.of(between(domain.low, domain.high)), *given)

    def estimate(sample: Sample) -> tuple[Distribution, float]:
        mixture, tail_error = Mixture(design, given, sample), 0.0
        found: Counts | Interpolated
        if domain.discrete:
            found = count_mixture(mixture, domain)
        else:
            part = continuous_mixture(mixture, domain, doubtful)
            found, tail_error = part.distribution, part.tail_error
        error = found.error + shared_error(design, given, sample)
        # Cheap samples are used until the tail areas are within 1% too.
        unsettled = not sample.enough and max(_FINER * found.error[0], tail_error / 10) > TOLERANCE
        return replace(found, error=error), np.inf if unsettled else error[0]

    found, sample = source.refined(estimate, "the prediction", TOLERANCE)
    return found, sample.method
