"""A study gives one result, wherever it runs and however often it is interrupted."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_info, threadpool_limits

import objbayes as ob
from objbayes.api.study import run_study
from objbayes.calibration.experiment import Experiment, Trial
from objbayes.calibration.tally import Limits
from objbayes.cli.main import main

MODEL = ob.Model(
    lambda y, theta: 2 * jnp.log(theta) - jnp.log1p(theta) + jnp.log1p(y) - theta * y,
    {"theta": ob.positive},
    ob.positive,
)


def run(function=lambda y: (0.5 / y.mean(), 3 / y.mean()), **options):
    """Return the figures of a study of 12 chunks, as text."""
    settings = {"at": {"theta": [1, 2]}, "n": 4, "replicates": 5500, "rng": 3, **options}
    return ob.coverage(MODEL, methods={"auto": "auto", "own": function}, **settings).to_json()


@pytest.fixture(scope="module")
def serial():
    return run(executor="serial")


def test_threads_and_processes_give_the_serial_result(serial):
    assert run(executor=2) == serial
    options = {"at": {"theta": 1}, "n": 4, "replicates": 2500}
    assert (
        ob.coverage(MODEL, **options).to_json()
        == ob.coverage(MODEL, **options, executor="serial").to_json()
    )
    with ThreadPoolExecutor(3) as threads:
        assert run(executor=threads) == serial


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


def test_dask_gives_the_serial_result_though_a_worker_is_killed(serial, cluster, tmp_path):
    assert run(executor=cluster) == serial
    workers, marker, calls = set(cluster.run(os.getpid).values()), tmp_path / "killed", []

    def fatal(y):
        calls.append(None)
        if len(calls) == 1500 and os.getpid() in workers:
            try:
                with marker.open("x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                pass
            else:
                os.kill(os.getpid(), signal.SIGKILL)
        return 0.5 / y.mean(), 3 / y.mean()

    assert run(fatal, executor=cluster) == serial
    assert int(marker.read_text()) in workers - set(cluster.run(os.getpid).values())


def test_the_command_runs_on_a_scheduler(cluster):
    words = "coverage -m exponential --at rate=1,2 -n 3 --method auto,wald --replicates 300 --json"
    here = CliRunner().invoke(main, words.split())
    there = CliRunner().invoke(main, [*words.split(), "--scheduler", cluster.scheduler.address])
    expected = ob.coverage("exponential", at={"rate": [1, 2]}, n=3, replicates=300)["auto"].below
    assert here.stdout == there.stdout
    assert [p["methods"]["auto"]["below"] for p in json.loads(here.stdout)["points"]] == list(
        expected
    )


def test_an_interrupted_study_resumes(serial, tmp_path):
    path, calls = tmp_path / "study.json", []

    def interrupted(y):
        calls.append(None)
        if len(calls) == 3500:
            raise KeyboardInterrupt
        return 0.5 / y.mean(), 3 / y.mean()

    with pytest.raises(KeyboardInterrupt):
        run(interrupted, checkpoint=path, executor="serial")
    assert json.loads(path.read_text())["done"] == 3
    assert run(interrupted, checkpoint=path) == serial
    assert len(calls) == 3500 + 16 + 8000
    assert [file.name for file in tmp_path.iterdir()] == ["study.json"]


def test_a_checkpoint_serves_only_its_own_study(tmp_path):
    path = tmp_path / "study.json"
    options = {"replicates": 50, "checkpoint": path}
    run(**options)
    stored = path.read_text()
    for change, message in (
        ({"rng": 4}, "seed"),
        ({"n": 5}, "sizes"),
        ({"level": 0.9}, "level"),
        ({"function": lambda y: (0, 1)}, "a function or the design"),
    ):
        with pytest.raises(ob.DataError, match=message):
            run(**options, **change)
    assert path.read_text() == stored
    for text, message in (
        (stored.replace('"version": 1', '"version": 2'), "version 2"),
        ("time\n1.5\n", "another kind"),
    ):
        path.write_text(text)
        with pytest.raises(ob.DataError, match=message):
            run(**options)
        assert path.read_text() == text
    with pytest.raises(ob.DataError, match="cannot be written"):
        run(checkpoint=tmp_path / "missing" / "study.json")


def test_a_damaged_checkpoint_costs_only_time(tmp_path):
    path = tmp_path / "study.json"
    expected, stored = run(replicates=50, checkpoint=path), path.read_text()
    for text in (stored[:-20], stored[:9], stored.replace('"count", 50.0', '"count", 58.0')):
        path.write_text(text)
        with pytest.warns(UserWarning, match="damaged"):
            assert run(replicates=50, checkpoint=path) == expected
        assert path.read_text() == stored


def test_studies_in_several_threads_do_not_disturb_each_other(tmp_path):
    def study(seed, **options):
        model = ob.family("gamma", shape=2.5)
        return ob.coverage(model, at={"rate": 2}, n=3, replicates=1200, rng=seed, **options)

    with threadpool_limits(2), ThreadPoolExecutor(4) as threads:
        before = threadpool_info()
        found = [*threads.map(lambda k: study(k, checkpoint=tmp_path / f"{k}"), [1, 2, 1, 2])]
        assert all(library in threadpool_info() for library in before)
    expected = [study(seed, executor="serial").to_json() for seed in (1, 2)]
    assert [each.to_json() for each in found] == 2 * expected


ENDLESS = """
import signal, sys, time
from objbayes.api.study import run_study
from objbayes.calibration.experiment import Experiment

def source(start, count, rng):
    print("started", flush=True)
    while True:
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    run_study("endless", [Experiment({}, source, {}, 50, 1)], executor=eval(sys.argv[1]))
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.parametrize(
    ("executor", "number", "code"),
    [("None", signal.SIGINT, 130), ("1", signal.SIGINT, 130), ("1", signal.SIGKILL, -9)],
)
def test_a_signal_stops_every_worker_in_the_middle_of_a_chunk(executor, number, code):
    """The chunks never end, and the pipes close only when every worker has gone."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", ENDLESS, executor]
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            assert "started" in process.stdout.readline()
            process.send_signal(number)
            errors = process.communicate(timeout=60)[1]
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert (process.returncode, "Traceback" in errors) == (code, False)


def test_a_failed_study_frees_the_threads_that_it_borrowed():
    started = threading.Event()

    def source(start, count, rng):
        while start:
            started.set()
            time.sleep(0.01)
        started.wait()
        raise ZeroDivisionError

    with ThreadPoolExecutor(2) as threads:
        with pytest.raises(ZeroDivisionError):
            run_study("endless", [Experiment({}, source, {}, 50, 1)], executor=threads)
        both = threading.Barrier(2, timeout=60)
        assert sorted(threads.map(lambda _: both.wait(), range(2))) == [0, 1]


def test_memory_is_flat_in_the_replicates():
    def source(start, count, rng):
        return Trial(rng.normal(size=count), 0.0)

    def method(trial, level, rng):
        return Limits(trial.data - 2, trial.data + 2)

    def peak(replicates):
        tracemalloc.start()
        run_study("z", [Experiment({}, source, {"z": method}, replicates)], executor="serial")
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(1_000_000) < 1_500_000  # bytes; one number for each replicate takes 8 million


def test_the_command_reports_sizes_progress_and_mistakes(tmp_path):
    words = (
        "coverage -m normal --fix sigma=1 --at mu=0 -n 10,40 --replicates 20 --length 1 --progress"
    )
    result = CliRunner().invoke(main, words.split())
    assert "auto: n = 16 gives" in result.stdout
    assert "100%" in result.stderr
    (table := tmp_path / "doses.csv").write_text("dose\n" + "\n".join(map(str, np.arange(5))))
    words = "coverage -m normal --at Intercept=0,dose=1,sigma=1 --of dose --replicates 20 --csv"
    result = CliRunner().invoke(
        main, [*words.split(), "--design", str(table), "--formula", "~ dose"]
    )
    assert result.stdout.splitlines()[1].startswith("0.0,1.0,1.0,5,")
    result = CliRunner().invoke(main, ["coverage", "-m", "normal", "--at", "mu", "-n", "5"])
    assert (result.exit_code, "NAME=VALUE" in result.stderr) == (1, True)
