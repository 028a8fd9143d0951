"""The information that a sample is expected to give, and the prior that maximises it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from objbayes.api.prior import PriorLike
from objbayes.api.prior import prior as derive
from objbayes.calibration.experiment import seed_of
from objbayes.errors import AccuracyError, ModelError
from objbayes.models.design import Design
from objbayes.models.families import as_model
from objbayes.models.law import Law
from objbayes.models.likelihood import Likelihood
from objbayes.models.model import Model
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import Array, quietly
from objbayes.output.tables import Table, significant
from objbayes.posterior.routes import marginals
from objbayes.priors.density import Density
from objbayes.priors.expected.capacity import maximise, merged
from objbayes.priors.expected.channel import channel, mutual_information, pooled
from objbayes.priors.mass import Measure, prior_mass

LARGEST_SAMPLE = 2000
_SCRAMBLES, _DRAWS = 8, 512
_GRID = 1201
_END = 36.0  # in u: a finite end of the range, to within rounding


@dataclass(frozen=True)
class Information:
    """An expected information in nats, with its numerical error."""

    value: float
    error: float
    method: str

    def __float__(self) -> float:
        return self.value


@dataclass(frozen=True, repr=False)
class DiscretePrior:
    """A prior with probabilities `weights` at the values `points` of one parameter."""

    name: str
    points: Array
    weights: Array
    information: Information

    def cdf(self, x: Any) -> Any:
        """Return the probability of values at most `x`."""
        return (self.points <= np.asarray(x, dtype=float)[..., None]) @ self.weights

    def table(self) -> Table:
        """Tabulate the points and their probabilities."""
        pairs = zip(significant(self.points.tolist(), 4), self.weights, strict=True)
        title = f"Most informative prior: {self.information.value:.6g} nats"
        return Table(title, [self.name, "probability"], [[x, f"{w:.4f}"] for x, w in pairs], [0, 1])

    def __repr__(self) -> str:
        return str(self.table())


def expected_information(
    model: Model | str, prior: PriorLike = "reference", *, n: int = 1, rng: Any = 0
) -> Information:
    """Return the expected Kullback-Leibler divergence of the posterior from a proper prior.

    This is the information that `n` observations are expected to give about all the parameters.
    It is summed exactly for counts where that is possible, and otherwise simulated with `rng`.
    """
    design, generator = _sample_design(model, n), np.random.default_rng(seed_of(rng))
    density = derive(design.model, prior).density
    mass = prior_mass(design, density)
    if not mass.proper:
        cause = f"infinite as {mass.divergences[0]}" if mass.divergences else "out of reach"
        raise ModelError(
            f"The mass of the {density.rule} prior is {cause}, so it has no expected information. "
            "Give a proper prior, in which at most two parameters depend on each other."
        )
    measure, law = Measure(design.space, density), design.model.law
    if len(design.space) == 1 and law.form.discrete and (found := _summed(law, measure, n)):
        return found
    return _simulated(design, density, measure, mass.log_mass, n, generator)


def _sample_design(model: Model | str, n: int) -> Design:
    model = as_model(model)
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= LARGEST_SAMPLE:
        raise ModelError(f"n is {n!r}. Give a whole number from 1 to {LARGEST_SAMPLE}.")
    if model.covariates or model.law.form.is_vector or model.law.form.atoms:
        raise ModelError(
            f"{model!r} has covariates, a vector observation or a support of moving points. The "
            "expected information is for single numbers from one density; fix any covariates."
        )
    return Design.sample(model)


@quietly
def _summed(law: Law, measure: Measure, n: int) -> Information | None:
    """Sum over the outcomes, with a double-exponential rule in the prior's probabilities."""
    domain = law.form.domains[0]
    reach = min(n * min(domain.high - domain.low, 1000), 4000)  # about how many outcomes there are
    t = np.linspace(-2.7, 2.7, 2 * int(60 + 24 * reach**0.5) + 1)
    p = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    weights = p * (1 - p) * np.cosh(t)
    try:
        found = channel(law, measure.quantiles(p[None])[0].clip(-700, 700), n)
    except AccuracyError:
        return None
    if found is None or not found[1]:
        return None
    fine, coarse = (
        mutual_information(found[0][:, ::k], weights[::k] / weights[::k].sum()) for k in (1, 2)
    )
    error = abs(fine - coarse) + 5e-6
    return Information(fine, error, "summation") if error < 1e-3 else None


@quietly
def _simulated(
    design: Design,
    density: Density,
    measure: Measure,
    log_total: float,
    n: int,
    rng: np.random.Generator,
) -> Information:
    """Average log p(data | parameters) / p(data) over scrambled Sobol points."""
    from scipy.stats import qmc

    d = len(design.space)
    cubes = [qmc.Sobol(d + n, rng=rng).random(_DRAWS) for _ in range(_SCRAMBLES)]
    cube = np.concatenate(cubes).T.clip(1e-12, 1 - 1e-12)
    u = measure.quantiles(cube[:d])
    likelihood = Likelihood(design, design.model.law.quantile(cube[d:], u)[None], np.ones(n))
    result = marginals(likelihood, density, design.plain_chart.quantity, 1e-4)
    ratios = likelihood(likelihood.members, u[:, None])[0]
    if result.failures or not np.isfinite(ratios).all():
        raise AccuracyError(
            f"The {density.rule} prior puts mass on values so extreme that the data's marginal "
            "density cannot be computed. Use a prior with lighter tails."
        )
    means = (ratios - result.log_mass + log_total).reshape(_SCRAMBLES, -1).mean(1)
    # 3.5 standard errors, estimated from 8 scrambles, hold 99% of the time.
    error = 3.5 * means.std(ddof=1) / _SCRAMBLES**0.5 + 1e-4
    return Information(float(means.mean()), float(error), "quasi-Monte Carlo")


@quietly
def most_informative_prior(
    model: Model | str, *, n: int = 1, within: tuple[float, float] | None = None
) -> DiscretePrior:
    """Return the prior, for one parameter, under which `n` observations are most informative.

    `within` is the closed range of the parameter, by default its domain, which must be bounded.
    As `n` grows, the prior approaches the reference prior on that range.
    """
    design = _sample_design(model, n)
    law, space = design.model.law, design.space
    if len(space) > 1:
        raise ModelError(f"{design.model!r} has {len(space)} parameters. Fix all but one.")
    domain, scale = space.domains[0], Scale.of(space.domains[0])
    low, high = _range(space.names[0], domain.low, domain.high, within)
    ends = scale.coordinate(np.array([low, high]))
    ends = np.where(np.isinf(ends), np.sign(ends) * _END, ends)
    u = np.linspace(ends[0], ends[1], 400)
    for size, count in ((1, _GRID), (n, 0)):
        if (found := channel(law, u, size)) is None:
            raise ModelError(
                f"The outcomes of {size} observation(s) from {design.model!r} cannot be listed. "
                "The support must be fixed, and n > 1 needs an exponential family. If both hold, "
                "narrow within= so that the data never become degenerate."
            )
        # Space the grid evenly in Hellinger distance, which is what the data can resolve.
        length = np.append(0, np.cumsum(np.linalg.norm(np.diff(found[0] ** 0.5), axis=0) + 1e-13))
        u = np.interp(np.linspace(0, length[-1], count), length, u) if count else u
    assert found is not None
    if length[-1] > 75:
        raise ModelError(
            f"{n} observation(s) can tell too many values of {space.names[0]} apart for the prior "
            "to be resolved. Narrow within=, or use the reference prior, which it then resembles."
        )
    probabilities, exact = found
    weights, error = maximise(probabilities)
    value = mutual_information(probabilities, weights)
    error += 1e-6 + (length[-1] / _GRID) ** 2
    if not exact:  # each doubling of the sample has lost about as much as one more pooling would
        error += np.log2(2 * n) * (value - mutual_information(pooled(probabilities), weights))
    values = np.concatenate([[low], scale.value(u[1:-1]), [high]])
    information = Information(value, float(error), "summation")
    return DiscretePrior(space.names[0], *merged(values, weights), information)


def _range(name: str, least: float, most: float, within: Any) -> tuple[float, float]:
    try:
        low, high = (least, most) if within is None else map(float, within)
    except (TypeError, ValueError):
        low = high = np.nan
    if not (least <= low < high <= most and np.isfinite(high - low)):
        raise ModelError(
            f"The range of {name} is {(low, high) if within is None else within!r}. Give "
            f"within=(low, high), finite and inside ({least:g}, {most:g}): on an unbounded range "
            "the information has no maximum."
        )
    return low, high
