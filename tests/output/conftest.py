import matplotlib
import pytest

import objbayes as ob

matplotlib.use("agg")


@pytest.fixture(scope="session")
def bearings():
    return ob.fit("weibull", ob.datasets.load("ball_bearings")["mrev"])


@pytest.fixture(scope="session")
def schools():
    table = ob.datasets.load("eight_schools")
    return ob.hierarchical(table["estimate"], se=table["se"], labels=table["school"])
