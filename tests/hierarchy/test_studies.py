"""Coverage, risk and calibration of hierarchical models."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import objbayes as ob
from objbayes.hierarchy.normal import reml

SE = np.linspace(0.5, 1.5, 5)


def test_the_reference_prior_is_exact_for_equal_variances_and_large_tau():
    meta = ob.hierarchical(np.arange(4.0), 1.0, prior="reference")
    for name in ("mu", "tau", "new"):
        found = meta.coverage(name, at={"tau": 1e3}, replicates=2000, rng=np.random.default_rng())
        assert found["reference"].uniformity.distance < stats.kstwo.isf(1e-6, 2000) + 1e-3
        assert found["reference"].failed == 0


def test_five_studies_are_overcovered_by_default_and_undercovered_by_reml():
    options = {"methods": ["auto", "reml", "calibrated"], "rng": np.random.default_rng()}
    study = ob.hierarchical(np.zeros(5), SE).coverage(
        at={"tau": [0.5, 2]}, replicates=5000, **options
    )
    assert_allclose(study["auto"].coverage, [0.997, 0.977], atol=0.012)
    assert_allclose(study["reml"].coverage, [0.925, 0.867], atol=0.027)
    assert_allclose(study["calibrated"].coverage, [0.961, 0.930], atol=0.025)
    assert (study["calibrated"].length < 0.85 * study["auto"].length).all()


def test_calibration_finds_students_t_when_tau_is_large():
    y = 1e3 * np.array([1.0, 4, 2, 8, 3])
    found = ob.hierarchical(y, 1.0)["mu"].interval(calibrate=True, rng=np.random.default_rng())
    assert_allclose(stats.t(4, y.mean(), stats.sem(y)).cdf(found), [0.025, 0.975], atol=0.006)
    with pytest.raises(ob.ModelError, match="Calibration serves"):
        ob.hierarchical(y, 1.0)["tau"].interval(calibrate=True)


def test_the_risk_for_theta_lies_between_the_oracle_s_and_the_raw_estimates():
    meta = ob.hierarchical(np.zeros(20), 1.0)
    found = meta.coverage("theta", at={"tau": 1}, replicates=4000, rng=np.random.default_rng())[
        "auto"
    ]
    assert 0.5 - 5 * found.mse_se < found.mse < 0.65


def test_reml_maximises_the_restricted_likelihood():
    y = np.array([0.0, 3, 1, -2, 4])

    def loss(v):
        w = 1 / (SE**2 + v)
        return np.log(w.sum()) - np.log(w).sum() + w @ (y - w @ y / w.sum()) ** 2

    units = ob.hierarchical(y, SE).model
    best = optimize.minimize_scalar(loss, bounds=(0, 50), method="bounded").x
    assert_allclose(
        reml.plugged_in(units, True).variances.v.item() * units.typical_se**2, best, rtol=1e-4
    )
    x = np.random.default_rng(0).normal(size=(9, 2)) @ [[5, 2], [0, 4]]
    found = reml.plugged_in(ob.hierarchical(x, 1.0).model, False).variances.v[..., 0, 0]
    assert_allclose(found, np.cov(x.T) - np.eye(2), rtol=1e-4)


def test_studies_of_sampled_models_and_raw_data_run():
    rng = np.random.default_rng(0)
    raw = ob.hierarchical(rng.normal(size=18), groups=np.arange(18) % 6).coverage(
        "sigma", replicates=20
    )
    assert raw["auto"].coverage >= 0.6
    vectors = ob.hierarchical(rng.normal(size=(24, 2)), groups=np.arange(24) % 6, draws=512)
    found = vectors.coverage("theta", replicates=8)
    assert found["auto"].failed == found["reml"].failed == 0
    assert found["auto"].coverage >= 0.25


def test_a_study_can_be_sent_to_a_worker():
    class Copying:
        def submit(self, function, *arguments):
            from concurrent.futures import Future

            future = Future()
            future.set_result(function(*pickle.loads(pickle.dumps(arguments))))
            return future

    meta = ob.hierarchical(np.arange(5.0), SE)
    here, there = (meta.coverage(replicates=300, executor=e) for e in ("serial", Copying()))
    assert here.to_dict() == there.to_dict()
