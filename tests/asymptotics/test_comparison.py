"""The table of Bayesian and frequentist answers, and the same methods in coverage studies."""

import json

import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob
from objbayes.cli.main import main


def test_rows_are_the_methods_own_answers():
    fit = ob.fit("exponential", [0.5, 1.0, 1.5])
    table = fit.compare("rate", 0.9, value=2.0)
    exact = stats.gamma(3, scale=1 / 3)
    assert_allclose(table["posterior"]["interval"], exact.interval(0.9), rtol=1e-5)
    assert_allclose(table["posterior"]["below"], exact.cdf(2), atol=1e-6)
    assert_allclose(table["rstar"]["above"], 0.0621722924, atol=1e-8)
    assert_allclose(table["wald"]["interval"], fit.significance("rate", "wald").interval(0.9))
    assert "Fraser-Reid-Wu" in str(table)
    assert len(table.to_csv().splitlines()) == 7


def test_the_posterior_stands_where_the_formulas_do_not():
    table = ob.fit("poisson", [0, 0, 0]).compare("rate")
    assert list(table.rows) == ["posterior"]
    assert "boundary" in table.refusals["rstar"] and "boundary" in str(table)


def test_command_line():
    command = ["fit", "example:ball_bearings", "--model", "weibull", "--of", "shape", "--compare"]
    result = CliRunner().invoke(main, [*command, "--json"])
    rows = json.loads(result.output)["comparisons"]["shape"]["methods"]
    assert_allclose(rows["rstar"]["interval"], (1.4306, 2.7078), atol=5e-5)
    assert "lugannani_rice" in CliRunner().invoke(main, command).output


@pytest.mark.parametrize(
    "method",
    [
        "rstar",
        "lugannani_rice",
        "bayes_rstar",
        "laplace",
        "edgeworth",
        "strong_matching",
        "data_jeffreys",
    ],
)
def test_methods_run_in_coverage_studies(method):
    """For an exponential rate they all come close to the exact interval, sample by sample."""
    options = {"at": {"rate": 1}, "n": 40, "replicates": 30, "rng": 0}
    study = ob.coverage("exponential", methods=["reference", method], **options)
    assert study[method].failed == 0
    assert_allclose(study[method].length, study["reference"].length, rtol=0.005)
