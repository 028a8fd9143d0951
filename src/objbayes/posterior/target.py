"""The unnormalised log posterior, in the coordinates of a chart."""

import numpy as np

from objbayes.models.charts import Chart
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, Points, stack
from objbayes.numerics.symbolic import Program
from objbayes.priors.density import Density
from objbayes.priors.nonregular import is_regular

_FAR = 10.0  # on a log scale: this far from the start, a likelihood may cancel catastrophically
_FAR_SCALE = 30.0  # the same for a parameter that only rescales the data
_NOISIEST = 0.01
_IRRELEVANT = 45.0


def barely_proper(likelihood: Likelihood, prior: Density) -> bool:
    """Say whether scant data meet a rule's prior, so that a hard posterior is likely improper."""
    return prior.rule != "user" and likelihood.scant


class Target:
    """log prior + log likelihood as a batched function of w. NaN means that rounding swamps it."""

    fades = False  # smooth, except where it fades to zero at the edge of the support

    def __init__(self, likelihood: Likelihood, prior: Density, chart: Chart) -> None:
        self.likelihood, self.prior, self.chart = likelihood, prior, chart

        def make() -> tuple[Program, bool]:
            log = prior.seen_in(chart)
            return Program([*chart.u, log], chart.w), all(x.smooth for x in (log, *chart.u))

        self._program, smooth = likelihood.design.memo.get(("target", prior, chart), make)
        self.smooth = smooth and likelihood.smooth
        design = likelihood.design
        if smooth and design.model.law.form.moving and design.identical and likelihood.complete:
            self.fades = likelihood.term.term.smooth and is_regular(design)
        scales = [g.pivot for g in design.model.law.symmetry.generators] if design.identical else []
        self._logs = [
            (i, _FAR_SCALE if i in scales else _FAR)
            for i, domain in enumerate(chart.space.domains)
            if domain.transformed
        ]
        self._origin = np.zeros((len(chart.w), len(likelihood.members)))
        self._floor = np.full(len(likelihood.members), -np.inf)

    def settle(self, members: Array, u: Array, value: Array) -> None:
        """Record a good value of each member, so that rounding is checked only where it matters.

        The point u is trusted not to cancel only if it is the first, placed by the data.
        """
        first = self._floor[members] == -np.inf
        self._origin[:, members[first]], self._floor[members] = u[:, first], value - _IRRELEVANT

    def __call__(self, members: Array, w: Points, strict: bool = False) -> Array:
        """Return values of shape (K, L). With `strict`, check the rounding even of tiny ones."""
        *u, log_prior = self._program(*w)
        log_likelihood = self.likelihood(members, u)
        value = log_likelihood + log_prior
        if self.likelihood.walled:  # outside the support the prior need not be defined
            value[log_likelihood == -np.inf] = -np.inf
        far, origin = np.False_, self._origin.take(members, axis=1)
        for i, limit in self._logs:
            far = far | (np.abs(u[i] - origin[i]) > limit)
        if far.any():
            if not self.likelihood.walled:
                value[far & (value == -np.inf) & (log_prior != -np.inf)] = np.nan
            suspect = np.nonzero(far & (value > (-np.inf if strict else self._floor[members])))
            if suspect[0].size:
                at = stack(u, value.shape)[:, suspect[0], suspect[1]]
                noise = self.likelihood.rounding(members[suspect[1]], at)
                drop = np.nan_to_num(
                    np.abs(self._floor[members[suspect[1]]] - value[suspect]), posinf=0
                )
                value[suspect] += np.where(noise < _NOISIEST + 1e-6 * drop, 0.0, np.nan)
        value[value == np.inf] = np.nan
        if not self.chart.linear:
            value = np.where(np.isnan(u[self.chart.replaced]), -np.inf, value)
        return np.asarray(value)
