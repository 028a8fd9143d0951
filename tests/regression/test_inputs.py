"""Bad input, and the command line."""

import json
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import objbayes as ob
from objbayes.cli.main import main

X = np.arange(1.0, 9.0)
TABLE = {
    "y": [2.0, 1, 4, 3, 7, 5, 9, 8],
    "x": X,
    "g": list("aabbccaa"),
    "d": [1, 1, 0, 1, 1, 0, 1, 1],
}


@pytest.mark.parametrize(
    "changes, options, message",
    [
        ({"x": [1, None, 3, 4, np.nan, 6, 7, 8]}, {}, "Column 'x': rows 2, 5.*missing='drop'"),
        ({"g": ["a", "", *"bbccaa"]}, {"formula": "y ~ g"}, "Column 'g': row 2"),
        ({"z": 2 * X + 3}, {"formula": "y ~ x + g + z"}, "'z' is a linear .* 'Intercept', 'x',"),
        (
            {"z": 0 * X + 7.3},
            {"formula": "y ~ x + z"},
            "'z' is a linear combination of 'Intercept',",
        ),
        ({"z": 0 * X}, {"formula": "y ~ z"}, "'z' is 0 in every row"),
        ({}, {"formula": "y ~ C(x) + d"}, "9 coefficients, but there are only 8"),
        ({"x": [1, 2, "3a", 4, 5, 6, 7, 8]}, {}, r"'3a' \(row 3\)"),
        ({"x": X[:5]}, {}, "has 5 values"),
        ({"x": [*X[:7], np.inf]}, {}, "x is inf in row 8"),
        ({}, {"formula": "y ~ log(x - 1)"}, "is -inf in row 1"),
        ({}, {"formula": "y ~ xx"}, "Did you mean 'x'"),
        ({}, {"formula": "y ~ x + (1 | g)"}, "cannot be read"),
        ({}, {"formula": "y ~ 0"}, "0 coefficients"),
        ({}, {"formula": "~ x"}, "No response"),
        ({}, {"formula": "y ~ I(x + 9**9**9)"}, "plain number"),
        ({}, {"formula": "y ~ x.cumsum()"}, "not allowed"),
        ({}, {"formula": None}, "Name the response"),
        ({}, {"link": "logt"}, "Did you mean 'logit'"),
        ({}, {"link": "identity"}, "outside"),
        ({}, {"event": "x"}, "The event is 2.0 in rows 2, 3"),
        ({}, {"weights": -X}, "negative"),
        ({}, {"exposure": X - 1}, "exposure is 0 in row 1"),
        ({}, {"truncation": (2.5, None)}, "rows 1, 2 lie outside"),
        ({}, {"truncation": 3}, r"\(low, high\)"),
        ({}, {"censoring": "right"}, "'type I'"),
        ({}, {"formula": None, "y": "y", "event": "d", "censoring": "I"}, "each unit's own limit"),
        ({}, {"formula": None, "y": "y", "event": "d", "censoring": "II"}, "last failure"),
        ({}, {"formula": "~ x", "y": ob.Censored("x", "y")}, "low end 2 exceeds the high end 1"),
        ({}, {"formula": "~ x", "y": ob.Censored(-2, -X / 9)}, "holds no value"),
        ({"y": ["<2", "n.d.", *X[2:]]}, {}, "'n.d.' in row 2"),
        ({}, {"evnt": "d"}, "Did you mean 'event'"),
        ({}, {"shape": 2}, "To fix shape"),
    ],
)
def test_refusals_name_the_cause(changes, options, message):
    with pytest.raises(ob.ObjbayesError, match=message):
        ob.fit("weibull", {**TABLE, **changes}, **{"formula": "y ~ x", **options})


@pytest.mark.parametrize(
    "trials, message", [([5, 2], "row 2.*trials = 2.*below the value 3"), (4.5, "whole number")]
)
def test_counts_must_fit_their_trials(trials, message):
    with pytest.raises(ob.DataError, match=message):
        ob.fit("binomial", [1, 3], trials=trials)


@pytest.mark.parametrize(
    "use, message",
    [
        (lambda fit: fit["mean"], r"\.at\(\)"),
        (lambda fit: fit["scale"], r"\.at\(\)"),
        (lambda fit: fit.at(x=1), "No value is given for g"),
        (lambda fit: fit.at(x=1, g="z"), "level of g"),
        (lambda fit: fit.at(x=[1, 2], g="a"), "one finite number"),
        (lambda fit: fit.at(x=1, g="a", w=2), "Unknown covariate 'w'"),
        (lambda fit: fit.contrast([1, 2]), "a weight for each"),
        (lambda fit: fit.coef["g"], "Unknown coefficient"),
        (lambda fit: fit.difference("mean"), "Say what to compare"),
    ],
)
def test_bad_requests_are_refused(use, message):
    with pytest.raises(ob.ObjbayesError, match=message):
        use(ob.fit("weibull", TABLE, formula="y ~ x + g"))


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, lambda t: pd.DataFrame(t).convert_dtypes()]
)
def test_dropping_is_explicit_and_reported(frame):
    table = frame({**TABLE, "x": [1, None, 3, 4, 5, 6, 7, 8], "unused": [None] * 8})
    with pytest.raises(ob.DataError, match="row 2"):
        ob.fit("normal", table, formula="y ~ center(x)")
    slope = ob.fit("normal", table, formula="y ~ center(x)", missing="drop")["Intercept"]
    kept = {name: np.delete(TABLE[name], 1) for name in "xy"}
    assert_allclose(slope.median(), kept["y"].mean())
    assert "row 2" in slope.prior.notes[-1]


def test_categories_may_be_compared_on_the_left_and_chosen_as_the_baseline():
    table = {"y": list("abbabb"), "g": pd.Categorical([1, 1, 1, 2, 2, 2])}
    mle = ob.fit("bernoulli", table, formula="I(y == 'b') ~ C(g, Treatment(2))").mle
    assert_allclose(list(mle.values()), [np.log(2), 0], atol=1e-6)
    assert list(mle)[1].endswith("[T.1]")


def test_a_column_name_is_never_executed(tmp_path):
    name = f"open({str(tmp_path / 'made')!r}, 'w')"
    table = {"y": TABLE["y"], name: X}
    expected = ob.fit("normal", TABLE, formula="y ~ x")["x"].interval()
    for formula in ("y ~ .", f"y ~ `{name}`"):
        fit = ob.fit("normal", table, formula=formula)
        assert_allclose(fit.coef[name].interval(), expected)
        assert np.isfinite(fit.at({name: 2})["mean"].median())
    assert f"log({name})" in ob.fit("normal", table, formula=f"y ~ log(`{name}`)").coef
    with pytest.raises(ob.ModelError, match="not allowed"):
        ob.fit("normal", table, formula=f"y ~ {name}")
    assert not list(tmp_path.iterdir())


def run(arguments, stdin=None):
    return CliRunner().invoke(main, ["fit", *shlex.split(arguments)], stdin, catch_exceptions=False)


@pytest.mark.parametrize(
    "arguments, stdin, expected",
    [
        (
            "example:motorettes -m weibull --formula 'time ~ temp' --event event "
            "--at temp=130 --of median",
            None,
            lambda: ob.fit(
                "weibull", ob.datasets.load("motorettes"), formula="time ~ temp", event="event"
            ).at(temp=130)["median"],
        ),
        (
            "- -m lognormal --y c --of mu --drop-missing",
            "id;c\na;<0,5\nb;1,2\nc;\nd;3\ne;> 100\nf;0,8\n",
            lambda: ob.fit("lognormal", ["<0.5", 1.2, 3, ">100", 0.8])["mu"],
        ),
        (
            "- -m weibull --low a --high b --weights w --of shape",
            "a,b,w\n1,2,3\n,3,1\n4,,2\n2,2,1\n",
            lambda: ob.fit(
                "weibull", ob.Censored([1, 0, 4, 2], [2, 3, np.inf, 2]), weights=[3, 1, 2, 1]
            )["shape"],
        ),
        (
            "- -m poisson --exposure t --groups g --of 'rate[a] / rate[b]'",
            "g,k,t\na,3,20\nb,9,25\n",
            lambda: ob.fit("poisson", [3, 9], exposure=[20, 25], groups=["a", "b"]).ratio("rate"),
        ),
        (
            "- -m binomial --formula 'k ~ C(dose)' --trials 10 --link probit --of 'C(dose)[T.2]'",
            "Dose,k\n1,1\n2,4\n",
            lambda: ob.fit(
                "binomial", {"k": [1, 4], "x": [0, 1]}, formula="k ~ x", trials=10, link="probit"
            )["x"],
        ),
        (
            "- -m exponential --censor-at 9 --truncate-below 1",
            "t\n2\n5\n>9\n",
            lambda: ob.fit("exponential", [2, 5, ">9"], censoring="I", truncation=(1, None))[
                "rate"
            ],
        ),
    ],
)
def test_the_command_agrees_with_python(arguments, stdin, expected):
    (found,) = json.loads(run(arguments + " --json", stdin).stdout)["quantities"].values()
    assert_allclose(found["interval"], expected().interval(), rtol=1e-5)


def test_the_command_adds_predictions_limits_and_comparisons():
    shown = run(
        "example:ball_bearings -m lognormal --of mu --predict --tolerance 0.9 --compare --json"
    )
    plain, fit = json.loads(shown.stdout), ob.fit("lognormal", ob.datasets.load("ball_bearings"))
    assert_allclose(plain["quantities"]["prediction"]["interval"], fit.predict().interval())
    assert_allclose(plain["tolerance"]["interval"], list(fit.tolerance(0.9)))
    assert "rstar" in plain["comparisons"]["mu"]["methods"]


def test_the_command_fits_by_group_and_says_which_have_no_answer():
    shown = run("example:motorettes -m weibull --y time --event event --by temp --of median")
    assert "150: The posterior" in shown.stdout and shown.stdout.count("reference  ") == 3


@pytest.mark.parametrize(
    "arguments, stdin, message",
    [
        ("- -m normal --formula 'y ~ x'", "y,x\n1,2\n3,\n4,5\n", "line 3"),
        ("- -m normal --formula 'y ~ z'", "y,x\n1,2\n3,1\n", "Unknown column 'z'"),
        ("- -m normal --formula 'y ~ x' --y y", "y,x\n1,2\n3,1\n", "named twice"),
        ("- -m binomial", "k\n3\n", "--trials"),
        ("- -m normal --trials 3", "k\n3\n", "no covariate 'trials'"),
        ("- -m normal --by g --predict", "y,g\n1,a\n", "cannot be combined"),
    ],
)
def test_the_command_refuses_with_one_message(arguments, stdin, message):
    shown = run(arguments, stdin)
    assert shown.exit_code == 1 and message in shown.stderr
