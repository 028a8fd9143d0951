"""`objbayes fit` on one sample."""

import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import objbayes as ob
from objbayes.cli.main import main

BEARINGS = ob.datasets.text("ball_bearings")


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def test_the_ball_bearing_analysis(tmp_path):
    (path := tmp_path / "bearings.csv").write_text(BEARINGS)
    for source in (path, "-", "example:ball_bearings"):
        shown = run(
            "fit", source, "-m", "weibull", "--of", "shape", "--of", "quantile(0.1)", stdin=BEARINGS
        )
        assert "(1.42960, 2.70666)" in shown.stdout
        assert "(15.1566, 39.8914)" in shown.stdout


def test_json_from_tab_separated_columns():
    options = ["--model", "normal", "--fix", "sigma=2", "--y", "x", "--level", "0.9", "--json"]
    shown = run("fit", "-", *options, "--kind", "lower", stdin="id\tx\na\t1\nb\t2\nc\t3\nd\t6\n")
    mu = json.loads(shown.stdout)["quantities"]["mu"]
    assert mu["median"] == pytest.approx(3)
    assert mu["interval"] == [pytest.approx(stats.norm.ppf(0.1, 3)), None]
    assert mu["prior"] == "reference"
    assert mu["error"] < 1e-5


def test_a_model_and_prior_from_a_file(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "import jax.numpy as jnp\nimport objbayes as ob\n"
        "wait = ob.Model(lambda y, r: jnp.log(r) - r * y, {'r': ob.positive}, ob.positive)\n"
        "gentle = lambda r: -r\n"
    )
    shown = run(
        "fit", "-", "-m", f"{path}:wait", "--prior", f"{path}:gentle", "--json", stdin="y\n1\n3\n"
    )
    assert json.loads(shown.stdout)["quantities"]["r"]["median"] == pytest.approx(
        stats.gamma.median(3) / 5
    )


@pytest.mark.parametrize(
    "arguments, stdin, message",
    [
        (["-", "-m", "wiebull"], BEARINGS, "Did you mean 'weibull'"),
        (["-", "-m", "weibull"], "y\n1\nn/a?\n3\n", "line 3"),
        (["-", "-m", "weibull"], "y\n1\n-2\n", "-2"),
        (["-", "-m", "weibull"], "y\n2\n2\n", "equal 2"),
        (["-", "-m", "weibull"], "", "empty"),
        (["-", "-m", "weibull"], "a,b\n1,2\n3,4\n", "--y"),
        (["-", "-m", "weibull", "--fix", "shape"], BEARINGS, "NAME=VALUE"),
        (["-", "-m", "absent.py:model"], BEARINGS, "names no file"),
        (["absent.csv", "-m", "weibull"], "", "absent.csv"),
    ],
)
def test_mistakes_give_one_message(arguments, stdin, message):
    shown = run("fit", *arguments, stdin=stdin)
    assert shown.exit_code == 1
    assert shown.stdout == ""
    assert message in shown.stderr
    assert shown.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "event, words",
    [
        ("e", "1 0 1"),
        ("e", "Yes no YES"),
        ("e", "TRUE FALSE TRUE"),
        ("e", "failed Censored Failed"),
        ("e=worn", "Worn lost worn"),
        ("e=2", "2 1 2.0"),
        ("e=no", "no yes no"),
    ],
)
def test_events_may_be_words(event, words):
    table = "t,e\n1,{}\n2,{}\n4,{}\n".format(*words.split())
    shown = run("fit", "-", "-m", "exponential", "--event", event, "--json", stdin=table)
    median = json.loads(shown.stdout)["quantities"]["rate"]["median"]
    assert median == pytest.approx(stats.gamma.median(2) / 7)


def test_a_value_is_tested():
    shown = run("fit", "-", "-m", "exponential", "--value", 1, "--json", stdin="1\n2\n4\n")
    methods = json.loads(shown.stdout)["comparisons"]["rate"]["methods"]
    assert methods["rstar"]["above"] == pytest.approx(stats.gamma.sf(7, 3), rel=0.02)


def test_a_prior_is_derived_for_a_design():
    def log_ratio(*arguments, at, stdin=None):
        shown = run("prior", *arguments, "--at", at[0], "--at", at[1], "--json", stdin=stdin)
        first, second = (point["logpdf"] for point in json.loads(shown.stdout)["values"])
        return second - first

    found = log_ratio("exponential", "--censor-at", 1, at=["rate=1", "rate=2"])
    assert found == pytest.approx(0.5 * np.log(np.expm1(-2) / np.expm1(-1) / 4))
    design = ["--design", "-", "--formula", "~ x", "--rule", "jeffreys"]
    found = log_ratio(
        "poisson", *design, at=["Intercept=0,x=0", "Intercept=1,x=2"], stdin="x\n0\n1"
    )
    assert found == pytest.approx(2)


def test_a_family_with_options_and_a_vector_parameter():
    points = ["--at", "p[0]=0.5,p[1]=0.5", "--at", "p[0]=0.1,p[1]=0.9"]
    shown = run("prior", "categorical", "--fix", "cells=2", *points, "--json")
    even, odd = (point["logpdf"] for point in json.loads(shown.stdout)["values"])
    assert odd - even == pytest.approx(np.log(0.5 / 0.3))


def test_a_test_that_stops_at_a_failure_takes_its_size_from_n():
    words = "coverage -m exponential --at rate=1 -n 5 --failures 3 --replicates 20 --json"
    expected = ob.coverage("exponential", at={"rate": 1}, design=ob.TypeII(3, 5), replicates=20)
    (point,) = json.loads(run(*words.split()).stdout)["points"]
    assert point["methods"]["auto"]["length"] == pytest.approx(expected["auto"].length)


def test_a_report_does_not_replace_the_data(tmp_path):
    (path := tmp_path / "lives.csv").write_text(BEARINGS)
    assert run("fit", path, "-m", "weibull", "--report", path).exit_code != 0
    assert path.read_text() == BEARINGS


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "objbayes", *arguments]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_help_does_not_import_jax():
    assert "click" in (modules := imported_by("--help"))
    assert "jax" not in modules


def test_a_plain_fit_imports_nothing_heavy_but_jax():
    modules = imported_by("fit", "example:ball_bearings", "--model", "weibull")
    assert not modules & {"pandas", "sympy", "matplotlib", "scipy.stats", "blackjax"}


def test_examples_are_listed_with_citations():
    assert "Lieblein" in run("examples").stdout
    assert run("examples", "ball_bearings").stdout == BEARINGS


def test_every_public_name_resolves():
    assert all(getattr(ob, name) is not None for name in ob.__all__)
