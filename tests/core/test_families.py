"""One harness for every family, with its closed forms and with them all derived instead."""

from functools import cache

import numpy as np
import pytest
from core.twins import SEED, TWINS, family, log_density, twin
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob
from objbayes.models.design import Design
from objbayes.numerics.symbolic import Program

pytestmark = pytest.mark.parametrize("name", TWINS)
PROBABILITIES = np.array([1e-4, 0.1, 0.5, 0.9, 1 - 1e-4])


@cache
def stripped(name):
    full = family(name)
    return ob.Model(
        full.logpdf, full.parameters, full.support, discrete=full.discrete, fixed=full.fixed
    )


@pytest.fixture(params=[family, stripped])
def model(request, name):
    return request.param(name)


def point(model, name):
    return model.space.point(TWINS[name][0])


def evaluate(model, name, text):
    expression = Design.sample(model).scope.parse(text)
    with np.errstate(all="ignore"):
        return float(Program([expression], model.space.u)(*point(model, name))[0])


def test_log_density(name):
    model, y = family(name), twin(name).ppf(PROBABILITIES)
    form = model.law.form
    ours = Program([form.logpdf], form.inputs)(*form.to_z([y]), *point(model, name))[0]
    assert_allclose(ours, log_density(twin(name), y), rtol=1e-11, atol=1e-12)


def test_information(model, name):
    exact, (values, _) = twin(name), TWINS[name]
    if model.law.form.discrete:
        y = np.arange(min(exact.support()[1], 400) + 1)
        weights = exact.pmf(y)
    else:  # the tanh-sinh rule in the probability, on each side of the median
        t = np.linspace(-2.4, 2.4, 97) if name == "inverse_gaussian" else np.linspace(-3, 3, 121)
        p = 0.5 / (1 + np.exp(-np.pi * np.sinh(t)))
        weights = np.tile(0.05 * np.pi * np.cosh(t) * p * (1 - 2 * p), 2)
        y = np.concatenate([exact.ppf(p), exact.isf(p)])
    scores = []
    for key, value in values.items():
        up, down = (log_density(twin(name, **{key: value + h}), y) for h in (1e-6, -1e-6))
        scores.append(np.nan_to_num((up - down) / 2e-6, posinf=0, neginf=0))
    expected = np.array(scores) * weights @ np.transpose(scores)

    u = point(model, name)
    root = Design.sample(model).information_root(u[:, None])[0][0]
    moved = model.space.constrain(u + 1e-6), model.space.constrain(u - 1e-6)
    root = root / [(moved[0][key] - moved[1][key]) / 2e-6 for key in values]
    assert_allclose(root.T @ root, expected, atol=2e-5 * expected.max())


def test_tail_probabilities(model, name):
    exact = twin(name)
    for x in exact.ppf([0.01, 0.6 if name == "bernoulli" else 0.999]):
        assert_allclose(evaluate(model, name, f"cdf({x})"), exact.cdf(x), rtol=1e-6)
        assert_allclose(evaluate(model, name, f"sf({x})"), exact.sf(x), rtol=1e-6)


def test_quantiles(model, name):
    z = model.law.quantile(PROBABILITIES[:, None], point(model, name)[:, None])
    expected = twin(name).ppf(PROBABILITIES)
    assert_allclose(model.law.form.to_y([z[:, 0]])[0], expected, rtol=1e-6, atol=1e-8)
    if not model.law.form.discrete:
        assert_allclose(evaluate(model, name, "return_level(10)"), expected[3], rtol=1e-6)


def test_moments(model, name):
    if name == "cauchy":
        with pytest.raises(ob.ModelError, match="mean"):
            ob.fit(model, [1.0, 2.0, 4.0])["mean"]
        return
    exact = twin(name)
    sd = np.sqrt(exact.expect(np.square)) if name == "von_mises" else exact.std()
    assert_allclose(evaluate(model, name, "mean"), exact.mean(), rtol=1e-6, atol=1e-7)
    assert_allclose(evaluate(model, name, "sd"), sd, rtol=1e-6)


def test_simulation(model, name):
    z = Design.sample(model).simulate(point(model, name), 4000, 1, np.random.default_rng(SEED))
    y, exact = np.sort(model.law.form.to_y(z).ravel()), twin(name)
    distance = np.abs(np.searchsorted(y, y, "right") / len(y) - exact.cdf(y)).max()
    assert distance < stats.kstwo.isf(1e-8, len(y))
