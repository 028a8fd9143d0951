import numpy as np

import objbayes as ob


def test_ball_bearings():
    fit = ob.fit("weibull", ob.datasets.load("ball_bearings")["mrev"])
    np.testing.assert_allclose(fit["shape"].interval(), (1.42960393, 2.70666426), rtol=1e-6)
