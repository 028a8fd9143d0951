"""Priors known in closed form, which the general algorithm must reproduce.

Each `known` is a density in the model's declared parameters, derived by algebra from the
information; see Berger, Bernardo and Sun for the multinomial and non-regular entries.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy import exp, sqrt
from priors import catalogue_models as m
from scipy.integrate import quad
from scipy.special import digamma, expit, i0e, i1e, polygamma

import objbayes as ob


@dataclass(frozen=True)
class Entry:
    number: int
    model: ob.Model
    known: Callable | None
    options: dict = field(default_factory=dict)
    limit: str | None = "factorises"
    rule: str = "reference"

    def derive(self):
        options = dict(self.options)
        if "design" in options:
            options["design"] = options["design"]()
        return ob.prior(self.model, self.rule, **options)

    @property
    def tolerance(self):
        exact = self.limit in ("factorises", None)
        return 1e-6 if exact else 1e-3

    def __str__(self):
        return (
            f"{self.number}-{self.rule}-{self.options.get('of') or self.options.get('order', '')}"
        )


def reference(number, model, known, *order, limit="factorises", **options):
    if len(order) == 1:
        options["of"] = order[0]
    elif order:
        options["order"] = list(order)
    return Entry(number, model, known, options, limit)


def jeffreys(number, model, known, **options):
    return Entry(number, model, known, options, None, "jeffreys")


def trigamma(x):
    return polygamma(1, x)


def by_sigma(sigma, **_):
    return 1 / sigma


def gamma_reference(a, mu):
    return sqrt(trigamma(a) - 1 / a) / mu


def von_mises(mu, kappa):
    ratio = i1e(kappa) / i0e(kappa)
    return sqrt(1 - ratio / kappa - ratio**2)


def t_b(nu):
    return trigamma(nu / 2) - trigamma((nu + 1) / 2) - 2 * (nu + 3) / (nu * (nu + 1) ** 2)


def t_c(nu):
    return trigamma(nu / 2) - trigamma((nu + 1) / 2) - 2 * (nu + 5) / (nu * (nu + 1) * (nu + 3))


def t_independence(mu, sigma, nu):
    return sqrt(nu * t_b(nu) / (nu + 3)) / sigma


def beta_jeffreys(a, b):
    return sqrt(trigamma(a) * trigamma(b) - trigamma(a + b) * (trigamma(a) + trigamma(b)))


def variances(sigma2, tau2, mu):
    return 1 / (sigma2 * (sigma2 + 3 * tau2))


def between_variance(kappa):
    a, b = sqrt(2), sqrt(3)
    e = a / (a + b * kappa) + b * kappa**2 * (b - a) / (2 * (a + b * kappa) ** 2)
    return lambda sigma2, tau2, mu: tau2**-e / sigma2 * sqrt(2 + (1 + 3 * tau2 / sigma2) ** -2)


def variance(eta):
    return expit(eta) * expit(-eta)


def log_odds_ratio(psi, lam):
    def weight(x):
        return sqrt(variance(x) + variance(x + psi))

    def weighted(x):
        return weight(x) * np.log(variance(x) * variance(x + psi) / weight(x) ** 2) / 2

    mass, total = (quad(f, -70, 70, points=[-8, 0, 8], limit=200)[0] for f in (weight, weighted))
    return exp(total / mass) * weight(lam) / mass


def uniform_to_square(theta):
    return (2 * theta - 1) / (theta * (theta - 1)) * exp(digamma(2 * theta / (2 * theta - 1)))


DOSES = np.array([-1.0, 0.0, 0.5, 2.0])


def logistic_jeffreys(Intercept, x):
    rows = np.column_stack([np.ones(4), DOSES])
    return sqrt(np.linalg.det(rows.T * variance(Intercept + x * DOSES) @ rows))


ENTRIES = [
    reference(1, m.binomial, lambda p: (p * (1 - p)) ** -0.5),
    reference(2, m.poisson, lambda lam: lam**-0.5),
    reference(3, m.failures, lambda p: 1 / (p * sqrt(1 - p))),
    reference(4, m.exponential, lambda theta: 1 / theta),
    reference(
        5,
        m.exponential,
        lambda theta: sqrt(1 - exp(-2 * theta)) / theta,
        limit=None,
        design=lambda: ob.TypeI(2.0),
    ),
    reference(6, m.normal, by_sigma, "mu"),
    reference(6, m.normal, by_sigma, "sigma"),
    jeffreys(7, m.normal, lambda mu, sigma: sigma**-2),
    reference(8, m.normal, by_sigma, "mu + 1.5 * sigma"),
    reference(
        9, m.normal, lambda mu, sigma: 1 / (sigma * sqrt(sigma**2 + mu**2 / 2)), "mu / sigma"
    ),
    reference(10, m.normal, lambda mu, sigma: sqrt(1 + sigma**2 / 2) / sigma, "mu + sigma**2 / 2"),
    reference(11, m.gumbel, by_sigma, "mu"),
    reference(11, m.gumbel, by_sigma, "sigma"),
    reference(12, m.cauchy, by_sigma, "mu + sigma"),
    reference(13, m.weibull, lambda b, eta: 1 / (b * eta), "b"),
    reference(13, m.weibull, lambda b, eta: 1 / (b * eta), "eta"),
    reference(14, m.weibull, lambda b, eta: 1 / (b * eta), "quantile(0.1)"),
    jeffreys(15, m.weibull, lambda b, eta: 1 / eta),
    reference(16, m.neyman_scott, by_sigma, "sigma"),
    reference(17, m.behrens_fisher, lambda sigma1, sigma2, **_: 1 / (sigma1 * sigma2), "mu1 - mu2"),
    reference(18, m.gamma, gamma_reference, "a"),
    reference(19, m.gamma, gamma_reference, "mu"),
    reference(20, m.gamma_by_rate, lambda beta, a: sqrt(trigamma(a)) / beta, "beta"),
    jeffreys(21, m.gamma, lambda a, mu: sqrt(a * trigamma(a) - 1) / mu),
    reference(22, m.inverse_gaussian, lambda mu, lam: mu**-1.5 / lam, "mu"),
    reference(22, m.inverse_gaussian, lambda mu, lam: mu**-1.5 / lam, "lam"),
    reference(23, m.von_mises, von_mises, "mu"),
    reference(23, m.von_mises, von_mises, "kappa"),
    reference(24, m.pareto, lambda xi, sigma: 1 / (sigma * (1 + xi)), "xi"),
    reference(25, m.pareto, lambda xi, sigma: 1 / (sigma * sqrt((1 + xi) * (1 + 2 * xi))), "sigma"),
    jeffreys(26, m.pareto, lambda xi, sigma: 1 / (sigma * (1 + xi) * sqrt(1 + 2 * xi))),
    reference(27, m.student, lambda mu, sigma, nu: sqrt(t_b(nu)) / sigma, "nu"),
    reference(28, m.student, lambda mu, sigma, nu: sqrt(t_c(nu)) / sigma, "mu"),
    Entry(
        29,
        m.student,
        t_independence,
        {"blocks": ["mu", ("sigma", "nu")]},
        None,
        "independence_jeffreys",
    ),
    jeffreys(
        30,
        m.student,
        lambda mu, sigma, nu: t_independence(mu, sigma, nu) * sqrt((nu + 1) / (nu + 3)) / sigma,
    ),
    jeffreys(31, m.beta, beta_jeffreys),
    reference(32, m.beta, None, "a", limit="none"),
    reference(
        32,
        m.beta,
        lambda a, b: sqrt((trigamma(a) - 1 / a) * (trigamma(b) - trigamma(a + b)) / a),
        "a",
        limit="depends",
        sets=lambda size: {"b": (1 / size, np.inf)},
    ),
    jeffreys(33, m.multinomial, lambda p: p.prod() ** -0.5),
    reference(34, m.multinomial, lambda p: p.prod() ** -0.5 / (1 - p[0]), "p[0]", ("p[1]", "p[2]")),
    reference(35, m.multinomial, lambda p: (p[:3] * (1 - p.cumsum()[:3])).prod() ** -0.5, "p[0]"),
    reference(36, m.ratio_of_means, lambda theta, mu2: (1 + theta**2) ** -0.5, "theta"),
    reference(36, m.two_means, lambda mu1, mu2: (mu1**2 + mu2**2) ** -0.5, "mu1 / mu2"),
    reference(
        37, m.positive_means, lambda mu1, mu2: np.hypot(mu1, mu2), "mu1 * mu2", limit="depends"
    ),
    reference(
        38,
        m.positive_means,
        lambda mu1, mu2: np.hypot(mu1, mu2) / (mu1 * mu2),
        "mu1 * mu2",
        sets=lambda size: {"mu1 * mu2": (1 / size, size), "sqrt(mu2 / mu1)": (1 / size, size)},
    ),
    reference(
        39, m.two_rates, lambda lam1, lam2: (lam1 * lam2 * (lam1 + lam2)) ** -0.5, "lam1 / lam2"
    ),
    reference(40, m.signal, lambda s, b: sqrt(1 / (s + b) + 2 / b), "s", limit="unique"),
    reference(
        41,
        m.bivariate,
        lambda rho, sigma1, sigma2, **_: 1 / (sigma1 * sigma2 * (1 - rho**2)),
        "rho",
    ),
    reference(42, m.bivariate_regression, lambda v, w, **_: 1 / (v * w), "beta"),
    reference(43, m.random_effects, variances, "mu", limit="unique"),
    reference(43, m.random_effects, variances, "sigma2", "tau2", "mu", limit="unique"),
    reference(44, m.random_effects, variances, "tau2 / sigma2", "sigma2", "mu"),
    reference(45, m.random_effects, between_variance(1), "tau2", limit="depends"),
    reference(
        45,
        m.random_effects,
        between_variance(2),
        "tau2",
        limit="depends",
        sets=lambda size: {"sigma2": (1 / size, size**2)},
    ),
    jeffreys(
        46, m.logistic, logistic_jeffreys, design=lambda: ob.design({"x": DOSES}, formula="~ x")
    ),
    reference(47, m.two_groups, log_odds_ratio, "psi", limit="proper"),
    reference(48, m.uniform, lambda theta: 1 / theta, limit=None),
    reference(49, m.uniform_to_square, uniform_to_square),
    reference(50, m.triangular, lambda theta: (theta * (1 - theta)) ** -0.5),
    reference(51, m.unit_shifted, lambda mu: 1.0, limit=None),
    reference(52, m.shifted, by_sigma, "mu", limit=None),
    reference(52, m.shifted, by_sigma, "sigma", limit=None),
]


def discrepancy(prior, known, count=8, spread=2.0):
    """Return the range of log(derived / known) over fixed points of the parameter space."""
    space = prior.design.space
    points = np.random.default_rng(0).uniform(-spread, spread, (count, len(space)))
    values = [space.constrain(u) for u in points]
    return np.ptp([prior.logpdf(**at) - np.log(known(**at)) for at in values])
