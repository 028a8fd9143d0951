"""SciPy's and NumPyro's distributions as models."""

from pkgutil import resolve_name

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import objbayes as ob
from objbayes.models.families._counterparts import COUNTERPARTS
from objbayes.numerics.symbolic import Program


@pytest.mark.parametrize("name", COUNTERPARTS)
def test_the_stated_correspondence_gives_the_other_librarys_density(name):
    foreign = resolve_name(name)
    known = {"trials": 7} if "trials" in COUNTERPARTS[name][1] else {}
    model = ob.family(foreign, **known)
    values = dict(zip(model.parameters, (0.7, 1.9, 0.3), strict=False))
    form = model.law.form
    y = np.array([0.0, 1.0] if form.discrete else [2.0, 2.5] if "areto" in name else [0.8, 0.9])
    ours = Program([form.logpdf], form.inputs)(*form.to_z(y[None]), *model.space.point(values))[0]
    call = model.name.partition(" = ")[0].replace(name, "foreign")
    with jax.enable_x64(True):
        theirs = eval(call, {"foreign": foreign, "exp": np.exp, **values, **known})
        method = "log_prob" if "numpyro" in name else "logpmf" if form.discrete else "logpdf"
        np.testing.assert_allclose(ours, getattr(theirs, method)(y), rtol=1e-6)


def test_a_fit_equals_the_familys_and_shows_the_parametrisation():
    y = [1.2, 0.4, 3.1, 2.2]
    fit = ob.fit(stats.expon, y)
    assert fit["rate"].interval() == pytest.approx(stats.gamma(4, scale=1 / 6.9).interval(0.95))
    assert "scipy.stats.expon(loc=0, scale=1/rate)" in str(fit)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: stats.gamma(2), "already has values"),
        (lambda: stats.Normal(mu=1, sigma=2), "already has values"),
        (lambda: dist.Gamma(2.0), "already has values"),
        (lambda: stats.geom, "Subtract 1"),
        (lambda: stats.rice, "ob.Model"),
        (lambda: dist.Dirichlet, "ob.Model"),
    ],
)
def test_distributions_without_a_counterpart_are_refused(make, message):
    with pytest.raises(ob.ModelError, match=message):
        ob.fit(make(), [1, 2, 3])
