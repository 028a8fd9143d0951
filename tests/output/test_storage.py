"""Pickling."""

import pickle
import struct
import subprocess
import sys
from importlib import import_module
from pkgutil import resolve_name

import jax.numpy as jnp
import numpy as np
import pytest
from output import stored_results
from scipy import stats

import objbayes as ob
from objbayes.api import pickles
from objbayes.api.storage import Recipe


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


def test_later_changes_to_censored_data_are_not_stored():
    low = np.array([1.0, 2.0, 4.0])
    fit = ob.fit("exponential", ob.Censored(low, low + 1))
    low /= 10
    assert again(fit)["rate"].median() == fit["rate"].median()


def test_nothing_is_stored_by_the_module_that_it_is_in():
    kinds = {"p": ob.simplex(3), "mu": ob.vector(ob.real, 2), "s": ob.positive}
    own = ob.Model(lambda y, p, mu, s: -y, kinds, ob.positive)
    for stored in (*stored_results.make().values(), own):
        assert b"objbayes." not in pickles.pack(Recipe(print, (stored,), {}))[-1]


def test_every_name_of_the_format_is_still_found():
    assert all(resolve_name(f"objbayes.{place}") for place in pickles.PLACES.values())


def test_results_stored_in_format_1_still_open():
    stored = pickle.loads(stored_results.PATH.read_bytes())
    assert stored.keys() == stored_results.make().keys()
    for name, (result, then) in stored.items():
        assert stored_results.figure(result) == pytest.approx(then, rel=1e-3), name
    exact = stats.gamma(3, scale=1 / 7).interval(0.95)
    assert stored["posterior"][0].interval() == pytest.approx(exact, rel=1e-4)


def test_another_format_is_refused(bearings, monkeypatch):
    stored = pickle.dumps(bearings)
    monkeypatch.setattr(pickles, "FORMAT", 2)
    with pytest.raises(ob.DataError, match="stored in format 1"):
        pickle.loads(stored)


def test_a_changed_observation_is_noticed():
    stored = pickle.dumps(ob.fit("exponential", [1.0, 2.5]))
    with pytest.raises(ob.DataError, match="damaged"):
        pickle.loads(stored.replace(struct.pack(">d", 2.5), struct.pack(">d", 3.5)))


def test_only_code_is_tied_to_a_version_of_python(monkeypatch):
    fit = ob.fit("exponential", [1.0, 2.5])
    plain, coded = pickle.dumps(fit), pickle.dumps(fit[lambda rate: 1 / rate])
    monkeypatch.setattr(pickles, "_PYTHON", "4.0")
    assert pickle.loads(plain).mle == fit.mle
    with pytest.raises(ob.DataError, match="compiled by Python 3"):
        pickle.loads(coded)


def test_a_module_that_has_gone_is_named(tmp_path, monkeypatch):
    (tmp_path / "gentle.py").write_text("def prior(rate):\n    return -rate\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        stored = pickle.dumps(ob.fit("exponential", [1.0], prior=import_module("gentle").prior))
    del sys.modules["gentle"]
    with pytest.raises(ob.DataError, match="No module named 'gentle'"):
        pickle.loads(stored)
