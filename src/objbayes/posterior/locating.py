"""Where a posterior's mass lies, and whether it is finite: the step before any integration."""

from typing import NamedTuple

import numpy as np

from objbayes.errors import AccuracyError, ObjbayesError
from objbayes.models.charts import Chart
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import stack
from objbayes.numerics.peaks import Peak
from objbayes.posterior.modes import climb_from, first_modes
from objbayes.posterior.placed import probe_placed
from objbayes.posterior.propriety import improper, probe_corners, probe_rays
from objbayes.posterior.target import Target


class Located(NamedTuple):
    """Each member's highest mode and any others, and the members with no proper posterior."""

    peak: Peak
    others: Peak | None
    failures: dict[int, ObjbayesError]


def locate(target: Target, whole: Likelihood | None = None) -> Located:
    """Find modes and divergences. If the likelihood is a stand-in, `whole` has the true ties."""
    likelihood, prior, chart = target.likelihood, target.prior, target.chart
    if chart.sheared or not chart.linear:  # far points would each cost a long root search
        found = locate(Target(likelihood, prior, likelihood.design.plain_chart), whole)
        peak = _seen_in(chart, found.peak)
        target.settle(likelihood.members, found.peak.x.T, peak.value)
        return Located(peak, found.others and _seen_in(chart, found.others), found.failures)
    peak, others, failures = look_around(target, *first_modes(target))
    placed = probe_placed(whole or likelihood, prior, peak.value)
    for member, direction in probe_corners(target, likelihood.members, peak).items():
        failures.setdefault(member, improper(prior, direction))
    failures |= {member: improper(prior, direction) for member, direction in placed.items()}
    for member in np.flatnonzero(~np.isfinite(peak.value)).tolist():
        failures[member] = AccuracyError(
            "No parameter values were found at which the data have positive posterior density. "
            "Check that the data lie in the model's support, and that the prior allows them."
        )
    return Located(peak, others, failures)


def look_around(target: Target, peak: Peak, others: Peak | None) -> Located:
    """Follow rays from the highest mode, and climb again wherever the density rises along one."""
    members = target.likelihood.members
    probe = probe_rays(target, members, peak)
    if probe.members.size:
        known = (peak[None] if others is None else others).x
        rises = np.repeat(peak.x.T[:, None], len(probe.rises[0]), axis=1)
        rises[:, :, probe.members] = probe.rises
        w = np.hstack([np.where(np.isnan(known), peak.x, known).transpose(2, 0, 1), rises])
        peak, others = climb_from(target, members, w, np.tile(peak.basis, (w.shape[1], 1, 1, 1)))
    directions = probe.divergences.items()
    return Located(peak, others, {m: improper(target.prior, text) for m, text in directions})


def _seen_in(chart: Chart, peak: Peak) -> Peak:
    """Carry a peak from the coordinates u to those of `chart`."""
    u = np.moveaxis(peak.x, -1, 0)
    w, slopes = np.moveaxis(stack(chart.to_w(*u), u[0].shape), 0, -1), chart.inverse_jacobian(u)
    return Peak(w, peak.value - np.linalg.slogdet(slopes)[1], slopes @ peak.basis, peak.converged)
