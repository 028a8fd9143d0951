"""A quick part of the sweep, over the families whose priors are quickest to derive."""

import pytest
from core.sweep import EXPECTED, outcome
from core.twins import SEED, TWINS

SLOW = {"student_t", "gev", "gpd", "beta", "negative_binomial", "inverse_gaussian", "gamma"}


@pytest.mark.parametrize("name", [name for name in TWINS if name not in SLOW])
def test_no_fault(name):
    seeds = ((10 * SEED + i) * len(TWINS) + list(TWINS).index(name) for i in range(10))
    assert [found for found in map(outcome, seeds) if found[0] not in EXPECTED] == []
