"""A quick part of the sweep."""

import pytest
from hierarchy.sweep import EXPECTED, outcome


@pytest.mark.parametrize(("kind", "count"), [("one", 60), ("cells", 6), ("sampled", 12)])
def test_no_fault(kind, count):
    found = (outcome(kind, seed) for seed in range(100, 100 + count))
    assert [each for each in found if each[0] not in EXPECTED] == []
