"""Tables of functions of several variables, within and beyond where they can be computed."""

import numpy as np
import pytest

from objbayes.numerics import grids
from objbayes.numerics.separable import additive
from objbayes.numerics.symbolic import Program, variables
from objbayes.numerics.tables import table_variables


@pytest.mark.parametrize("d", [2, 3])
def test_a_bend_along_the_diagonal_is_continued(d):
    def function(x):
        bend = 1.5 * (x[0] + x[1]) - 4 * np.logaddexp(np.logaddexp(x[0], x[1]), 0)
        return bend - np.logaddexp(x[2:], 0).sum(0)

    nodes = grids.points(d)
    hidden = nodes[:2].max(0) > 11.3 + 0.6 * np.sin(5 * nodes[:2].min(0))  # a ragged edge
    spline = grids.interpolant(np.where(hidden, np.nan, function(nodes)), grids.nodes(d))
    points = np.array([[12, 12, 0], [16, 12, 1], [12, 15, -2], [30, 28, 0], [5, 25, 3]]).T[:d]
    x = variables("x", d)
    assert Program([spline(*x)], x)(*points * 1.0)[0] == pytest.approx(function(points), abs=0.15)


def test_three_variables_that_share_a_scale_need_a_table_in_two():
    def function(x):
        return np.logaddexp(x[0] - x[2], 0) * np.tanh(x[1] + x[2]) + 0.5 * x[2]

    x = variables("x", 3)
    table = additive(function, np.zeros(3), x)
    assert table_variables(table) == 2
    points = np.array([[0.0, 0.0, 0.0], [1.0, -2.0, 0.5], [501.0, -499.0, 500.0]]).T
    found = Program([table], x)(*points)[0]
    assert found - found[0] == pytest.approx(function(points), abs=1e-5)
