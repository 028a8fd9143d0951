"""Timing, and the rows that benchmarks report."""

import statistics
import subprocess
import sys
import time
from typing import NamedTuple


class Row(NamedTuple):
    """One job, timed in seconds for objbayes and for a baseline in the same run."""

    job: str
    ours: float
    baseline: str
    theirs: float
    note: str = ""


def warm(function, repeats=15):
    """Return the median time of function(i) over i = 1..repeats, after one call with i = 0."""
    function(0)
    times = []
    for i in range(1, repeats + 1):
        start = time.perf_counter()
        function(i)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def process(*arguments, repeats=3):
    """Return the median wall time of a fresh Python process with these arguments."""
    command = [sys.executable, *arguments]
    return warm(lambda _: subprocess.run(command, check=True, capture_output=True), repeats)
