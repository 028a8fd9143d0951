"""Pickling."""

import pickle
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest

import objbayes as ob
from objbayes.api import storage


def again(result):
    return pickle.loads(pickle.dumps(result))


def test_results_come_back_the_same(bearings, schools):
    motors = ob.fit("weibull", ob.datasets.load("motorettes"), y="time", event="event")
    for result in (bearings, bearings["mean"], bearings.predict(), motors, schools, schools["tau"]):
        assert again(result).to_dict() == result.to_dict()
    assert again(bearings.joint).mode() == bearings.joint.mode()
    for prior in (bearings["mean"].prior, ob.prior("weibull", of="mean")):
        assert again(prior).logpdf(shape=2, scale=3) == prior.logpdf(shape=2, scale=3)


def test_a_family_is_stored_by_name(bearings):
    fixed = ob.family("normal", sigma=2)
    assert again(ob.fit(fixed, [1.0, 2.0])).model is fixed
    assert len(pickle.dumps(bearings)) < 1000


def test_later_changes_to_the_data_are_not_stored():
    y = np.array([1.0, 2.0, 4.0])
    fit = ob.fit("exponential", y)
    y *= 10
    assert again(fit)["rate"].median() == fit["rate"].median()


def test_a_model_of_ones_own_loads_in_a_new_process():
    model = ob.Model(lambda y, r: jnp.log(r) - r * y, {"r": ob.positive}, ob.positive)
    marginal = ob.fit(model, [1.0, 2.0], prior=lambda r: -r)[lambda r: 1 / r]
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).median())"
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(marginal), capture_output=True, check=True
    )
    assert float(done.stdout) == marginal.median()


def test_another_format_is_refused(bearings, monkeypatch):
    stored = pickle.dumps(bearings)
    monkeypatch.setattr(storage, "FORMAT", 2)
    with pytest.raises(ob.DataError, match="stored in format 1"):
        pickle.loads(stored)
