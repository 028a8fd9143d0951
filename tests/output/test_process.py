"""The command as a process: Ctrl-C, and output that has nowhere to go."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="It sends POSIX signals.")
COMMANDS = [
    "fit example:ball_bearings -m weibull",
    "prior weibull",
    "coverage -m normal --at mu=0,sigma=1 -n 5",
    "meta example:eight_schools",
    "multinomial example:bcg --y tpos",
]


@pytest.fixture(autouse=True)
def as_from_a_terminal():
    """A job in the background ignores Ctrl-C, and would hand that down to the command."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def start(words, *flags, **streams):
    return subprocess.Popen(
        [sys.executable, *flags, "-m", "objbayes", *words.split()],
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


def interrupt(process, after):
    """Press Ctrl-C once standard error has shown `after`, and return the rest of it."""
    with process:
        try:
            assert any(after in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) != 0
            return process.stderr.read()
        finally:
            process.kill()


@pytest.mark.parametrize("words", COMMANDS)
def test_ctrl_c_during_imports(words):
    assert "Traceback" not in interrupt(start(words, "-X", "importtime"), after="numpy")


def test_ctrl_c_during_an_endless_study(tmp_path):
    (path := tmp_path / "method.py").write_text(
        "import sys\ndef noisy(y, level):\n    print('running', file=sys.stderr)\n    return 0, 1\n"
    )
    words = f"coverage -m exponential --at rate=1 -n 3 --replicates 100000000 --method {path}:noisy"
    assert "Traceback" not in interrupt(start(words), after="running")


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    process = start("examples", stdout=writing)
    os.close(writing)
    assert process.communicate()[1] == ""


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It needs a device that is full.")
def test_a_full_disk_gives_one_message():
    with open("/dev/full", "w") as full:
        said = start("examples", stdout=full).communicate()[1]
    assert said.count("\n") == 1
    assert "No space left" in said
