"""Posterior cdfs that owe nothing to the library: closed forms and dense quadrature."""

import numpy as np
from core.twins import log_density, twin
from scipy import special, stats
from scipy.interpolate import make_interp_spline
from scipy.optimize import brentq


def _dense(log_density, low, high, size=4001):
    """Return nodes and weights over the part of (low, high) that holds the mass."""
    for _ in range(4):
        u = np.linspace(low, high, size)
        logs = np.nan_to_num(log_density(u), nan=-np.inf)
        inside = np.flatnonzero(logs > logs.max() - 36)
        low, high = u[max(inside[0] - 1, 0)], u[min(inside[-1] + 1, size - 1)]
    return u, np.exp(logs - special.logsumexp(logs))


def _cdf(u, weights, x):
    area = make_interp_spline(u, weights, k=5).antiderivative()
    return (area(np.clip(x, u[0], u[-1])) - area(u[0])) / (area(u[-1]) - area(u[0]))


def normal(y, quantity, x):
    n, s = len(y), y.std(ddof=1)
    if quantity == "sigma":
        return stats.chi2.sf((n - 1) * (s / x) ** 2, n - 1)
    shift = 0 if quantity == "mu" else stats.norm.ppf(0.9)
    u, weights = _dense(lambda u: -(n - 1) * (u + np.exp(-2 * u) / 2), -6, 40)
    sigma = s * np.exp(u)
    return weights @ special.ndtr(np.sqrt(n) * ((x - y.mean()) / sigma[:, None] - shift))


def lognormal(y, quantity, x):
    return normal(np.log(y), quantity, np.log(x) if quantity == "quantile(0.9)" else x)


def _smallest_extreme(z, shift, x):
    """For the logs of Weibull data: the cdf of log shape, or of log scale + shift / shape."""
    n, centre = len(z), z.mean()

    def log_total(u):
        return np.array([special.logsumexp(b * (z - centre)) for b in np.exp(u)])

    def score(u):
        return np.exp(-u) - special.softmax(np.exp(u) * (z - centre)) @ (z - centre)

    start = brentq(score, *(np.array([-9, 9]) - np.log(z.std())))
    width = 45 if n < 100 else 14 / np.sqrt(n)
    u = np.linspace(-width, min(width, 5), 3001 if n < 100 else 161) + start
    logs = (n - 1) * u - n * (totals := log_total(u))
    weights = np.exp(logs - special.logsumexp(logs))
    if shift is None:
        return _cdf(u, weights, x)
    exponent = shift + totals[:, None] - np.exp(u)[:, None] * (x - centre)
    return weights @ special.gammaincc(n, np.exp(np.minimum(exponent, 700)))


def weibull(y, quantity, x):
    shift = {"shape": None, "scale": 0.0, "quantile(0.9)": np.log(np.log(10))}[quantity]
    return _smallest_extreme(np.log(y), shift, np.log(x))


def gumbel(y, quantity, x):
    if quantity == "sigma":
        return 1 - _smallest_extreme(-y, None, -np.log(x))
    return 1 - _smallest_extreme(-y, 0.0, -x)


def gamma(y, quantity, x):
    n, gap = len(y), np.log(y.mean()) - np.log(y).mean()

    def log_density(u):
        a = np.exp(u)
        prior = np.where(a < 1e4, special.polygamma(1, a) - 1 / a, (1 + 1 / (3 * a)) / (2 * a * a))
        return (
            u
            + np.log(prior) / 2
            + special.gammaln(n * a)
            - n * (special.gammaln(a) + a * (gap + np.log(n)))
        )

    u, weights = _dense(log_density, -40, np.log(40 / gap))
    if quantity == "shape":
        return _cdf(u, weights, np.log(x))
    a = np.exp(u)[:, None]
    return weights @ special.gammaincc(n * a, a * y.sum() / x)


def exponential(y, quantity, x):
    return stats.gamma.cdf(x * y.sum(), len(y))


def poisson(y, quantity, x):
    return stats.gamma.cdf(x * len(y), y.sum() + 0.5)


def bernoulli(y, quantity, x):
    return stats.beta.cdf(x, y.sum() + 0.5, len(y) - y.sum() + 0.5)


def binomial(y, quantity, x):
    return stats.beta.cdf(x, y.sum() + 0.5, 12 * len(y) - y.sum() + 0.5)


def geometric(y, quantity, x):
    return stats.beta.cdf(x, len(y), y.sum() + 0.5)


def laplace(y, quantity, x):
    """The posterior of mu is proportional to S(mu) ** -n, with S piecewise linear."""
    n, y = len(y), np.sort(y)

    def total(at):
        k, sums = np.searchsorted(y, at), np.append(0, np.cumsum(y))
        return (2 * k - n) * at + sums[-1] - 2 * sums[k]

    edges = np.sort(np.append(y, x))
    log_s = np.log(total(edges) / total(np.median(y)))
    step = np.diff(log_s)
    pieces = (
        np.diff(edges)
        * np.exp(-n * log_s[:-1])
        * special.exprel((1 - n) * step)
        / special.exprel(step)
    )
    tails = total(edges[[0, -1]]) * np.exp(-n * log_s[[0, -1]]) / (n * (n - 1))
    below = tails[0] + np.append(0, np.cumsum(np.nan_to_num(pieces)))
    return below[np.searchsorted(edges, x)] / (below[-1] + tails[1])


def von_mises(y, quantity, x):
    n, length = len(y), np.abs(np.exp(1j * y).sum())

    def log_density(u):
        k = np.exp(u)
        ratio = special.i1e(k) / special.i0e(k)
        prior = np.where(k < 1e4, 1 - ratio / k - ratio**2, (1 + 1 / (2 * k)) / (2 * k * k))
        return (
            u
            + np.log(prior) / 2
            + np.log(special.i0e(k * length))
            - n * np.log(special.i0e(k))
            - k * (n - length)
        )

    return _cdf(*_dense(log_density, -40, 25), np.log(x))


def inverse_gaussian(y, quantity, x):
    n = len(y)

    def log_density(u):  # of the log mean, with the shape integrated out
        ratio = y.mean() * np.exp(-u)
        return -u / 2 - n / 2 * np.log((ratio - 1) ** 2 + y.mean() * (1 / y).mean() - 1)

    width = np.sqrt((y.mean() * (1 / y).mean() - 1) / n)
    u, weights = _dense(
        lambda t: log_density(np.log(y.mean()) + width * np.sinh(t)) + np.log(np.cosh(t)),
        -np.arcsinh(200 / width),
        np.arcsinh(200 / width),
    )
    return _cdf(u, weights, np.arcsinh(np.log(x / y.mean()) / width))


def _location_scale(name):
    def cdf(y, quantity, x):
        """The cdf of mu, on a dense grid stretched about the data."""
        n, standard = len(y), twin(name, mu=0.0, sigma=1.0)
        centre, width = np.median(y), np.subtract(*np.quantile(y, [0.75, 0.25]))
        if n < 100:
            t, log_sigma = np.linspace(-12, 12, 24001), np.linspace(-12, 14, 131)
        else:
            t, log_sigma = (
                np.linspace(-3.2, 3.2, 81),
                np.linspace(-0.4, 0.4, 41) * np.sqrt(1000 / n)
                + np.log(
                    brentq(lambda s: _scale_score(standard, (y - centre) / (s * width)), 0.05, 5)
                ),
            )
        mu, sigma = centre + width / np.sqrt(n) * np.sinh(t), width * np.exp(log_sigma)
        logs = [log_density(standard, (y[:, None] - mu) / s).sum(0) - n * np.log(s) for s in sigma]
        logs = special.logsumexp(logs, axis=0) + np.log(np.cosh(t))
        return _cdf(t, np.exp(logs - logs.max()), np.arcsinh((x - centre) / width * np.sqrt(n)))

    return cdf


def _scale_score(standard, z):
    return (log_density(standard, z * 1.001) - log_density(standard, z / 1.001)).mean() / 0.002 + 1


cauchy, logistic = _location_scale("cauchy"), _location_scale("logistic")


def loglogistic(y, quantity, x):
    return logistic(np.log(y), "mu", np.log(x))
