"""The models of the catalogue, as bare log densities with no closed forms attached."""

import jax.numpy as jnp
from jax.nn import softplus
from jax.scipy.special import betaln, gammaln, i0e

import objbayes as ob

R, P, U = ob.real, ob.positive, ob.unit
LOG_ROOT_2PI = 0.9189385332046727


def normal_term(y, mu, sigma):
    return -0.5 * ((y - mu) / sigma) ** 2 - jnp.log(sigma) - LOG_ROOT_2PI


def poisson_term(y, rate):
    return y * jnp.log(rate) - rate - gammaln(y + 1)


def model(name, parameters, support=R, **options):
    return lambda logpdf: ob.Model(logpdf, parameters, support, name=name, **options)


@model("binomial", {"p": U}, ob.integers(0, 10))
def binomial(y, p):
    ways = gammaln(11.0) - gammaln(y + 1) - gammaln(11 - y)
    return ways + y * jnp.log(p) + (10 - y) * jnp.log1p(-p)


@model("Poisson", {"lam": P}, ob.counts)
def poisson(y, lam):
    return poisson_term(y, lam)


@model("negative binomial, 3 successes", {"p": U}, ob.counts)
def failures(y, p):
    return jnp.log((y + 1) * (y + 2) / 2) + 3 * jnp.log(p) + y * jnp.log1p(-p)


@model("exponential", {"theta": P}, P)
def exponential(y, theta):
    return jnp.log(theta) - theta * y


@model("normal", {"mu": R, "sigma": P})
def normal(y, mu, sigma):
    return normal_term(y, mu, sigma)


@model("Gumbel", {"mu": R, "sigma": P})
def gumbel(y, mu, sigma):
    z = (y - mu) / sigma
    return -z - jnp.exp(-z) - jnp.log(sigma)


@model("Cauchy", {"mu": R, "sigma": P})
def cauchy(y, mu, sigma):
    return -jnp.log1p(((y - mu) / sigma) ** 2) - jnp.log(jnp.pi * sigma)


@model("Weibull", {"b": P, "eta": P}, P)
def weibull(y, b, eta):
    return jnp.log(b / y) + b * jnp.log(y / eta) - (y / eta) ** b


@model("Neyman-Scott, 3 pairs", {"sigma": P, "mu": ob.vector(R, 3)}, ob.vector(R, 6))
def neyman_scott(y, sigma, mu):
    return normal_term(y.reshape(3, 2), mu[:, None], sigma).sum()


@model("Behrens-Fisher", {"mu1": R, "mu2": R, "sigma1": P, "sigma2": P}, [R, R])
def behrens_fisher(y, mu1, mu2, sigma1, sigma2):
    return normal_term(y[0], mu1, sigma1) + normal_term(y[1], mu2, sigma2)


def gamma_term(y, a, rate):
    return a * jnp.log(rate * y) - rate * y - jnp.log(y) - gammaln(a)


@model("gamma", {"a": P, "mu": P}, P)
def gamma(y, a, mu):
    return gamma_term(y, a, a / mu)


@model("gamma", {"beta": P, "a": P}, P)
def gamma_by_rate(y, beta, a):
    return gamma_term(y, a, beta)


@model("inverse Gaussian", {"mu": P, "lam": P}, P)
def inverse_gaussian(y, mu, lam):
    return 0.5 * jnp.log(lam / y**3) - LOG_ROOT_2PI - lam * (y - mu) ** 2 / (2 * mu**2 * y)


@model("von Mises", {"mu": ob.circle, "kappa": P}, ob.circle)
def von_mises(y, mu, kappa):
    return kappa * (jnp.cos(y - mu) - 1) - jnp.log(2 * jnp.pi * i0e(kappa))


@model(
    "generalised Pareto",
    {"xi": ob.between(-0.5, jnp.inf), "sigma": P},
    lambda xi, sigma: (0.0, jnp.where(xi < 0, -sigma / xi, jnp.inf)),
)
def pareto(y, xi, sigma):
    return -(1 + 1 / xi) * jnp.log1p(xi * y / sigma) - jnp.log(sigma)


@model("Student t", {"mu": R, "sigma": P, "nu": P})
def student(y, mu, sigma, nu):
    constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - jnp.log(jnp.sqrt(jnp.pi * nu) * sigma)
    return constant - (nu + 1) / 2 * jnp.log1p(((y - mu) / sigma) ** 2 / nu)


@model("beta", {"a": P, "b": P}, U)
def beta(y, a, b):
    constant = gammaln(a + b) - gammaln(a) - gammaln(b)
    return constant + (a - 1) * jnp.log(y) + (b - 1) * jnp.log1p(-y)


@model("multinomial, 4 cells", {"p": ob.simplex(4)}, ob.integers(0, 3))
def multinomial(y, p):
    return jnp.where(y == jnp.arange(4), jnp.log(p), 0.0).sum()


@model("two normal means", {"mu1": R, "mu2": R}, [R, R])
def two_means(y, mu1, mu2):
    return normal_term(y[0], mu1, 1.0) + normal_term(y[1], mu2, 1.0)


@model("two positive normal means", {"mu1": P, "mu2": P}, [R, R])
def positive_means(y, mu1, mu2):
    return normal_term(y[0], mu1, 1.0) + normal_term(y[1], mu2, 1.0)


@model("two normal means", {"theta": R, "mu2": R}, [R, R])
def ratio_of_means(y, theta, mu2):
    return normal_term(y[0], theta * mu2, 1.0) + normal_term(y[1], mu2, 1.0)


@model("two Poisson rates", {"lam1": P, "lam2": P}, [ob.counts, ob.counts])
def two_rates(y, lam1, lam2):
    return poisson_term(y[0], lam1) + poisson_term(y[1], lam2)


@model("Poisson signal over background, t = 2", {"s": P, "b": P}, [ob.counts, ob.counts])
def signal(y, s, b):
    return poisson_term(y[0], s + b) + poisson_term(y[1], 2 * b)


@model(
    "bivariate normal",
    {"rho": ob.between(-1, 1), "sigma1": P, "sigma2": P, "mu1": R, "mu2": R},
    [R, R],
)
def bivariate(y, rho, sigma1, sigma2, mu1, mu2):
    a, b = (y[0] - mu1) / sigma1, (y[1] - mu2) / sigma2
    form = (a * a - 2 * rho * a * b + b * b) / (1 - rho**2)
    return -form / 2 - jnp.log(2 * jnp.pi * sigma1 * sigma2 * jnp.sqrt(1 - rho**2))


@model("bivariate normal", {"beta": R, "v": P, "w": P, "mu1": R, "mu2": R}, [R, R])
def bivariate_regression(y, beta, v, w, mu1, mu2):
    given_first = normal_term(y[1], mu2 + beta * (y[0] - mu1), jnp.sqrt(v))
    return normal_term(y[0], mu1, jnp.sqrt(w)) + given_first


@model("random effects, groups of 3", {"sigma2": P, "mu": R, "tau2": P}, ob.vector(R, 3))
def random_effects(y, sigma2, mu, tau2):
    total, within = sigma2 + 3 * tau2, ((y - y.mean()) ** 2).sum()
    form = within / sigma2 + 3 * (y.mean() - mu) ** 2 / total
    return -form / 2 - jnp.log(sigma2) - jnp.log(total) / 2 - 3 * LOG_ROOT_2PI


@model("logistic regression", {"p": U}, ob.integers(0, 1), linear=("p", "logit"))
def logistic(y, p):
    return y * jnp.log(p) + (1 - y) * jnp.log1p(-p)


@model("logistic, two equal groups", {"psi": R, "lam": R}, ob.vector(ob.integers(0, 1), 2))
def two_groups(y, psi, lam):
    return y[0] * lam - softplus(lam) + y[1] * (lam + psi) - softplus(lam + psi)


@model("uniform", {"theta": P}, lambda theta: (0.0, theta))
def uniform(y, theta):
    return -jnp.log(theta)


@model(
    "uniform on (theta, theta^2)",
    {"theta": ob.between(1, jnp.inf)},
    lambda theta: (theta, theta**2),
)
def uniform_to_square(y, theta):
    return -jnp.log(theta * (theta - 1))


@model("triangular", {"theta": U}, U)
def triangular(y, theta):
    return jnp.log(2 * jnp.where(y < theta, y / theta, (1 - y) / (1 - theta)))


@model("shifted exponential, known scale", {"mu": R}, lambda mu: (mu, jnp.inf))
def unit_shifted(y, mu):
    return mu - y


@model("shifted exponential", {"mu": R, "sigma": P}, lambda mu: (mu, jnp.inf))
def shifted(y, mu, sigma):
    return (mu - y) / sigma - jnp.log(sigma)


def beta_binomial(y, a, b):
    ways = gammaln(13.0) - gammaln(y + 1) - gammaln(13 - y)
    return ways + betaln(y + a, 12 - y + b) - betaln(a, b)


BETA_BINOMIAL = ob.Model(beta_binomial, {"a": P, "b": P}, ob.integers(0, 12))
