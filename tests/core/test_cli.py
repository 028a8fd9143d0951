"""`objbayes fit` on one sample."""

import json
import subprocess
import sys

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
