"""Every catalogue entry, from its bare log density."""

import pytest
from priors.catalogue import ENTRIES, discrepancy

import objbayes as ob

KNOWN = [entry for entry in ENTRIES if entry.known is not None]


def test_the_catalogue_is_whole():
    assert {entry.number for entry in ENTRIES} == set(range(1, 53))


@pytest.mark.parametrize("entry", KNOWN, ids=str)
def test_the_derived_prior_is_the_known_one(entry):
    prior = entry.derive()
    assert discrepancy(prior, entry.known) < entry.tolerance
    assert prior.density.limit == entry.limit
    assert ("depends on the compact sets" in " ".join(prior.notes)) == (entry.limit == "depends")


def test_the_beta_shape_has_no_limit():
    (entry,) = (entry for entry in ENTRIES if entry.known is None)
    with pytest.raises(ob.NoPriorError, match=r"no limit over boxes in \(a, b\).*sets="):
        entry.derive()


def test_most_entries_print_a_closed_form():
    assert len({entry.number for entry in KNOWN if entry.derive().formula is not None}) >= 35
