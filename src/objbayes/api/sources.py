"""Where the data sets of a coverage study come from: a design, or a fit."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from objbayes.api.prior import QuantityLike
from objbayes.calibration.enumeration import Outcomes, every_sample
from objbayes.calibration.experiment import Trial
from objbayes.calibration.samples import Samples
from objbayes.calibration.user_functions import Grouping
from objbayes.errors import ModelError
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.models.simulation import like, replicates
from objbayes.numerics.arrays import Array
from objbayes.numerics.memo import Memo

if TYPE_CHECKING:
    from objbayes.api.fit import Fit


@dataclass(frozen=True)
class Subject:
    """What is observed and what is wanted, in a form that can be sent to another process."""

    own_design: Design | None
    fit: Fit | None
    request: QuantityLike
    size: int
    listed: Memo = field(default_factory=lambda: Memo(4))  # enumerations, which are large

    @property
    def design(self) -> Design:
        """The design that was given or resized, or else the fit's."""
        if self.own_design is not None:
            return self.own_design
        assert self.fit is not None
        return self.fit.design

    @property
    def quantity(self) -> Quantity:
        """What the request means, at the fit's own setting of any covariates."""
        return (self.design if self.fit is None else self.fit).quantity(self.request)

    def simulate(self, u: Array, count: int, rng: np.random.Generator) -> Likelihood:
        """Draw `count` data sets at u."""
        if self.fit is not None and self.own_design is None:
            return like(self.fit.likelihood, u, count, rng)
        return replicates(self.design, u, self.size, count, rng)

    def resized(self, size: int) -> Subject:
        """Return the same with `size` observations: a design of fixed rows is repeated."""
        design = self.design
        if size == self.size:
            return self
        if self.fit is not None and design.scheme is None and not self.fit.likelihood.complete:
            raise ModelError(
                f"n is {size}, but the censoring of these {self.size} observations says nothing "
                "about other sizes. Pass censoring= to ob.fit, or design= to ob.coverage."
            )
        if design.size is not None:
            counts, scheme = design.counts, design.scheme
            if (
                counts is None
                or (scheme and scheme.failures)
                or (counts * size % design.size).any()
            ):
                raise ModelError(
                    f"n is {size}, but the design has {design.size:g} observations. Leave n out; "
                    "without type II censoring it may also be a multiple of that."
                )
            design = design.rows(np.arange(len(counts)), counts * size / design.size)
        if design.scheme is not None and (design.scheme.failures or 0) > size:
            raise ModelError(f"n is {size}, too few for {design.scheme.failures} failures.")
        return replace(self, own_design=design, size=size)


@dataclass(frozen=True)
class Source:
    """Simulates the data sets at one true value, or lists them if `exact`."""

    subject: Subject
    u: Array
    exact: bool = False
    grouping: Grouping | None = None

    def outcomes(self) -> Outcomes | None:
        """Return every possible data set, if they can be listed."""
        design, size, fit = self.subject.design, self.subject.size, self.subject.fit
        if fit is not None and not fit.likelihood.complete:
            return None
        return self.subject.listed.get((size, *self.u), lambda: every_sample(design, self.u, size))

    def __call__(self, start: int, count: int, rng: np.random.Generator) -> Trial:
        subject, weights = self.subject, None
        if self.exact and (outcomes := self.outcomes()) is not None:
            z, weights = outcomes.take(start, count)
            likelihood = Likelihood(subject.design.expanded, z, np.ones(subject.size))
        else:
            likelihood = subject.simulate(self.u, count, rng)
        samples = Samples(likelihood, subject.quantity, subject.simulate)
        if not np.isfinite(truth := samples.truth(self.u)).all():
            raise ModelError(
                f"{samples.quantity.name} is {truth[0]} at {subject.design.space.describe(self.u)}"
                ", so no interval can cover it. Choose other true values, or another quantity."
            )
        groups = None if self.grouping is None else self.grouping(likelihood)
        return Trial(samples, truth, weights, groups)
