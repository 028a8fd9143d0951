"""Frames, JSON, CSV, ArviZ, and files that are whole or absent."""

import csv
import json
import os

import numpy as np
import pytest
from scipy import stats

import objbayes as ob
from objbayes.output.writing import csv_text, write_whole


@pytest.mark.parametrize("backend", ["pandas", "polars"])
def test_a_frame_has_a_row_for_each_quantity(bearings, backend):
    frame = bearings.to_frame(["shape", "mean"], level=0.9, backend=backend)
    assert type(frame).__module__.startswith(backend)
    assert list(frame["quantity"]) == ["shape", "mean"]
    assert (frame["low"][1], frame["high"][1]) == bearings["mean"].interval(0.9)


def test_files_keep_every_digit(bearings, schools, tmp_path):
    bearings.to_csv(tmp_path / "fit.csv")
    schools.to_json(tmp_path / "meta.json", of=["tau"], kind="lower")
    rows = list(csv.DictReader((tmp_path / "fit.csv").read_text().splitlines()))
    assert float(rows[1]["high"]) == bearings["scale"].interval().high
    saved = json.loads((tmp_path / "meta.json").read_text())["quantities"]["tau"]
    assert saved["interval"] == [schools["tau"].interval(kind="lower").low, None]


def test_a_posterior_and_a_study_are_tables_too(bearings):
    assert bearings["shape"].to_frame(0.8)["low"][0] == bearings["shape"].interval(0.8).low
    study = ob.coverage("bernoulli", at={"p": [0.2, 0.4]}, n=5, methods=["reference"])
    assert list(study.to_frame()["coverage"]) == list(study["reference"].coverage)


def test_csv_text_is_not_run_by_a_spreadsheet():
    text = csv_text([{"=name": "=1+1", "b": " @SUM(A1)", "c": -1.5, "d": "x;=2\n+3"}])
    assert text == '"\'=name","b","c","d"\n"\'=1+1","\' @SUM(A1)",-1.5,"x;=2\n+3"\n'


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = write_whole(tmp_path / "result", "old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ob.DataError, match="No space left"):
        write_whole(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(ob.DataError, match="cannot be written"):
        write_whole(tmp_path / "absent" / "result", "new")


def test_an_interrupted_write_leaves_the_old_file_and_a_new_one_stays_private(
    tmp_path, monkeypatch
):
    (path := write_whole(tmp_path / "result", "old")).chmod(0o600)
    modes = []

    def interrupt(descriptor):
        modes.append(os.fstat(descriptor).st_mode)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_whole(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    assert modes == [path.stat().st_mode]


def test_labels_cannot_steer_a_terminal():
    shown = str(ob.fit("poisson", [1, 2], by=["a\x1b[2J", "b\nc"]))
    assert "a [2J" in shown
    assert "b c" in shown


def test_arviz_gets_draws_and_the_pointwise_likelihood(bearings, schools):
    tree = bearings.to_arviz(500)
    shape, scale = (tree.posterior[name].values[0, :, None] for name in ("shape", "scale"))
    y = tree.observed_data["y"].values
    np.testing.assert_allclose(y, sorted(ob.datasets.load("ball_bearings")["mrev"]))
    expected = stats.weibull_min.logpdf(y, shape, scale=scale)
    np.testing.assert_allclose(tree.log_likelihood["y"].values[0], expected)
    assert schools.to_arviz(100).posterior["theta"].shape == (1, 100, 8)
