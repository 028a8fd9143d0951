"""Every script in examples/ runs, and reaches its conclusion."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SAYS = {
    "counting": "0 events: the signal is below",
    "exposure": "the 95th percentile exceeds 50",
    "floods": "return_level(100)",
    "meta_analysis": "The risk ratio in a new trial",
    "reliability": "nine bearings in ten outlast",
}


def test_every_script_is_listed():
    assert {path.stem for path in EXAMPLES.glob("*.py")} == {*SAYS, "bearings_picture"}


@pytest.mark.parametrize("name", SAYS)
def test_script(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert SAYS[name] in capsys.readouterr().out


def test_the_picture(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "picture.png")])
    runpy.run_path(str(EXAMPLES / "bearings_picture.py"))
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
