"""`objbayes meta` and `objbayes multinomial`."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import objbayes as ob
from objbayes.cli.main import main


def run(line, text=None):
    result = CliRunner().invoke(main, [*line.split(), "--json"], input=text)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["quantities"]


def in_a_light_process(arguments, text=""):
    code = (
        "import sys; from objbayes.cli.main import main;"
        f"main({[*arguments, '--json']}, standalone_mode=False);"
        "assert not {'jax', 'pandas', 'scipy.stats', 'scipy.optimize'} & set(sys.modules)"
    )
    return json.loads(subprocess.check_output([sys.executable, "-c", code], input=text, text=True))


def test_multinomial_needs_no_slow_import():
    assert in_a_light_process(["multinomial", "-"], "count\n3\n0\n1\n")["n"] == 4


def test_meta_finds_the_usual_columns_without_a_slow_import():
    found = in_a_light_process(["meta", "example:eight_schools"])["quantities"]
    assert_allclose(found["tau"]["median"], 5.2277, atol=1e-4)
    assert "theta[7]" in found


def test_meta_computes_effect_sizes():
    columns = "events1=tpos non_events1=tneg events2=cpos non_events2=cneg".replace(
        " ", " --column "
    )
    found = run(
        f"meta example:bcg --measure log_risk_ratio --column {columns} --covariate ablat --of ablat"
    )
    assert_allclose(found["ablat"]["median"], -0.029, atol=0.002)  # metafor gives -0.0291 by REML


def test_meta_reads_two_outcomes():
    columns = "--y pd --y al --variance var_pd --variance var_al --cov cov"
    found = run(f"meta example:berkey {columns} --prior reference --of mu[1]")
    assert_allclose(found["mu[1]"]["interval"], [-0.663, -0.016], atol=0.008)


def test_meta_reads_raw_data_and_calibrates():
    assert_allclose(run("meta example:dyestuff2 --y yield --group batch")["mu"]["median"], 5.6656)
    plain, short = (
        run(f"meta example:eight_schools --of mu {x}")["mu"] for x in ("", "--calibrate")
    )
    assert plain["interval"][0] < short["interval"][0] < short["interval"][1] < plain["interval"][1]


def test_multinomial_reads_counts_observations_and_frequencies_of_counts():
    expected = ob.multinomial([2, 1, 1], cells=50)["unseen"].median()
    for options, text in [
        ("", "name,count\na,2\nb,1\nc,1\n"),
        ("--label word", "word\nb\na\nc\na\n"),
        ("--y x --repeats f", "x,f\n1,2\n2,1\n"),
    ]:
        assert_allclose(
            run(f"multinomial - --cells 50 {options}", text)["unseen"]["median"], expected
        )


@pytest.mark.parametrize(
    ("line", "text", "words"),
    [
        ("meta -", "y,se\n1,1\n2,1\n", "at least 3 units"),
        ("meta -", "y,se\n1,1\n2,0\n3,1\n", "is 0"),
        ("meta -", "a,b\n1,1\n2,1\n3,1\n", "--y"),
        ("meta - --y a --y b --se a --se b", "a,b\n1,1\n2,1\n3,1\n", "--correlation"),
        ("meta - --measure odds", "a,b\n1,1\n", "Unknown measure"),
        ("multinomial -", "count\n1\n2.5\n", "whole"),
    ],
)
def test_mistakes_get_one_message(line, text, words):
    result = CliRunner().invoke(main, line.split(), input=text)
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)
    assert words in result.output
