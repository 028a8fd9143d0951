"""A fitted normal hierarchical model, as users hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from objbayes.api.levels import check_level
from objbayes.api.marginal import Interval, Marginal, summary_table
from objbayes.api.presentation import HierarchyOutput
from objbayes.api.storage import recorded
from objbayes.calibration.experiment import check_count, seed_of
from objbayes.errors import DataError, ModelError, unknown_name
from objbayes.hierarchy.formulas import Formula, Term, as_list
from objbayes.hierarchy.hyperpriors.propriety import require_proper
from objbayes.hierarchy.hyperpriors.rules import hyperprior
from objbayes.hierarchy.inputs.covariates import build, stacked
from objbayes.hierarchy.inputs.estimates import Estimates
from objbayes.hierarchy.normal.names import Names
from objbayes.hierarchy.normal.posterior import Posterior
from objbayes.models.observations import as_numbers, require_finite
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.memo import Memo
from objbayes.output.tables import Table

if TYPE_CHECKING:
    from objbayes.api.study import Study

MOST_DRAWS = 10_000_000
_MOST_LISTED = 30  # values of θ in a default summary
_MOST_DRAWN = 100_000_000


@dataclass(frozen=True)
class Options:
    """The choices that `hierarchical` describes."""

    prior: Any
    between: str
    rescale: str
    levels: int
    plug_in: bool
    draws: int | None
    seed: int

    def __post_init__(self) -> None:
        if self.between not in ("full", "diagonal"):
            raise ModelError(unknown_name("form of V", self.between, ["full", "diagonal"]))
        if self.levels not in (2, 3):
            raise ModelError(f"levels is {self.levels!r}. Give 2 or 3.")
        if self.draws is not None:
            check_count("draws", self.draws, MOST_DRAWS)


class _Marginal(Marginal):
    """A posterior that can be calibrated, from the fit and the quantity that are its `source`."""

    source: tuple["Hierarchy", Term | Formula]

    @quietly
    def _calibrated_levels(self, probabilities: Array, rng: Any) -> Array:
        from objbayes.hierarchy.normal.calibration import Calibration

        meta, what = self.source
        calibration = Calibration(meta.data, meta.model, meta.prior, what)
        beta = np.array([meta[name].median() for name in meta.model.coefficients])
        return calibration.levels(probabilities, beta, meta["tau"].median(), seed_of(rng))


class _Calibrated(_Marginal):
    """A row of a summary whose interval is calibrated."""

    def __init__(self, plain: _Marginal) -> None:
        super().__init__(plain.name, plain.distribution, plain.prior, f"{plain.method}, calibrated")
        self.source = plain.source

    def interval(self, level: float = 0.95, kind: str = "equal-tailed", **_: Any) -> Interval:
        return super().interval(level, kind, calibrate=True, rng=self.source[0].options.seed)


class Hierarchy(HierarchyOutput):
    """A normal hierarchical model with its data. `meta[quantity]` is that quantity's posterior.

    With one outcome the names are mu, each covariate's, tau, V, I2, theta[i], shrinkage[i] and
    new. With more, each takes the outcome as a last index, and rho[i,j] is a correlation.
    """

    def __init__(
        self, data: Estimates, covariates: Mapping[str, Array], design: Any, options: Options
    ) -> None:
        self.data, self.covariates, self.options = data, dict(covariates), options
        known = replace(data, noise=None) if options.plug_in else data
        self.model, self._coding = build(known, covariates, design)
        units, self.m, self.k = self.model, *data.x.shape
        prior = hyperprior(
            units, options.prior, options.between == "diagonal", options.rescale, options.levels
        )
        self.prior = replace(prior, notes=(*prior.notes, *data.notes))
        third: list[str] = []  # the names of each outcome's coefficients, under a third level
        if prior.basis is not None:
            positions = [str(j) for j in range(len(prior.basis))]
            third = ["mu", *self._coding.names] if self._coding else positions
        new = units.design[0] if units.intercepts.all() else None
        exponents = require_proper(units, prior)
        self.names = Names(units, exponents, prior.diagonal, data.labels, data.outcomes, third, new)
        self._marginals = Memo()

    @property
    def estimates(self) -> Array:
        """The units' own estimates, of shape (m,) or (m, k); NaN where one is missing."""
        return self.data.estimates

    @property
    def se(self) -> Array:
        """Their standard errors."""
        return self.data.se

    @property
    def labels(self) -> list[str]:
        """The names of the units."""
        return list(self.data.labels or map(str, range(self.m)))

    @property
    def outcomes(self) -> list[str]:
        """The names of the outcomes."""
        return list(self.data.outcomes or map(str, range(self.k)))

    @property
    def parameters(self) -> list[str]:
        """The names of the hyperparameters."""
        return list(self.names.parameters)

    @property
    def title(self) -> str:
        """The model in a few words."""
        outcomes = f", {self.k} outcomes, {self.options.between} V" if self.k > 1 else ""
        levels = ", three levels" if self.options.levels == 3 else ""
        return f"normal hierarchical model, {self.m:,} units{outcomes}{levels}"

    @cached_property
    def posterior(self) -> Posterior:
        """The joint posterior, computed when it is first needed."""
        return Posterior(self.model, self.prior, self.options.draws, self.options.seed)

    @property
    def method(self) -> str:
        """How the variances are integrated out."""
        return self.posterior.engine.method

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The nodes and error of quadrature, or a sampler's least `ess` and greatest `rhat`."""
        return {"method": self.method, **self.posterior.engine.diagnostics}

    @recorded
    def __getitem__(self, quantity: Any) -> _Marginal:
        if not isinstance(quantity, str):
            return self._marginal(self.names, quantity, "quantity")
        return self._marginals.get(quantity, lambda: self._marginal(self.names, quantity, quantity))

    __iter__ = None  # it is indexed by quantity, not by position

    def _marginal(self, names: Names, quantity: Any, name: str) -> _Marginal:
        what = names.read(quantity)
        distribution, method = self.posterior.marginal(what)
        marginal = _Marginal(name, distribution, self.prior, method)
        marginal.source = self, what
        return marginal

    @recorded
    def predict(
        self,
        at: Any = None,
        /,
        *,
        outcome: int | str | None = None,
        of: str | None = None,
        **covariates: Any,
    ) -> Marginal:
        """Return the distribution of θ in a new unit, or of a quantity `of` such as "exp(new)".

        Give its covariates by name or as the mapping `at`. If the fit has a design, `at` is its Z.
        """
        if outcome is not None and of is not None:
            raise ModelError("Give outcome= or of=, not both: of= names its outcome, as in new[0].")
        if self._coding is not None:
            if at is not None and not isinstance(at, Mapping):
                raise ModelError(f"Give the new unit's covariates by name, not as {at!r:.60}.")
            columns = {name: [value] for name, value in {**(at or {}), **covariates}.items()}
            design = stacked(self._coding.matrix(columns, 1, self.k))[0]
        else:
            design = np.atleast_2d(as_numbers(at, "The entries of the new unit's design"))
            if covariates or design.shape != self.model.design.shape[1:]:
                raise DataError(
                    f"Give the new unit's design alone, of shape {self.model.design.shape[1:]}."
                )
            require_finite(design, "The entries of the new unit's design")
        single = self.k == 1 and outcome in (None, 0)
        name = of or ("new" if single else f"new[{outcome or 0!r}]")
        return self._marginal(replace(self.names, new=design), name, name)

    @recorded
    def with_prior(self, prior: Any) -> "Hierarchy":
        """Return the same model and data under another prior."""
        return self.refit(self.data, prior=prior)

    @recorded
    def refit(self, data: Estimates, **options: Any) -> "Hierarchy":
        """Return the same model for other estimates of the same units, or with other options."""
        design = None if self._coding else self.model.design
        return Hierarchy(data, self.covariates, design, replace(self.options, **options))

    def coverage(self, of: str | None = None, **options: Any) -> "Study":
        """Measure coverage and mean squared error by simulating data sets with this design.

        `of` is a quantity, by default the first coefficient, or "theta" for all the units alike.
        `at` maps parameters to true values or lists of them; the rest are at their posterior
        medians. `methods` are priors, "calibrated" and "reml". The other options are `level`,
        `replicates`, `rng`, `executor`, `checkpoint` and `progress`, as in `ob.coverage`.
        """
        from objbayes.api.hierarchical_studies import study

        return study(self, of or self.parameters[0], **options)

    def units(self, level: float = 0.95) -> dict[str, Array]:
        """Return every θ's `median`, `low`, `high` and `mean`, and its mean `shrinkage`."""
        check_level(level)
        p = np.array([[0.5], [(1 - level) / 2], [(1 + level) / 2]])
        table = self.posterior.mixtures.table(p)
        unseen = ~self.model.seen
        table[3, unseen & (self.names.exponents <= 0.5)] = table[4, unseen] = np.nan
        names = ("median", "low", "high", "mean", "shrinkage")
        return dict(zip(names, table[..., 0] if self.k == 1 else table, strict=True))

    def draws(
        self, size: int = 4000, of: Sequence[str] | None = None, *, rng: Any = None
    ) -> dict[str, Array]:
        """Draw the quantities `of` jointly: by default the parameters, and all of "theta"."""
        check_count("size", size, MOST_DRAWS)
        names = as_list(of) or [*self.parameters, "theta"]
        held = len(names) + len(self.names.coefficients) + self.k**2  # numbers for each draw
        if size * (held + (self.m * self.k if "theta" in names else 0)) > _MOST_DRAWN:
            raise ModelError(
                f"{size:,} draws of {self.m:,} units would be over {_MOST_DRAWN:,} numbers. Ask "
                "for fewer, or name the quantities with of=."
            )
        values, out = self.posterior.draw(size, np.random.default_rng(seed_of(rng))), {}
        for name in names:
            if name == "theta":
                theta = np.array([values.theta(i) for i in range(self.m)]).transpose(2, 0, 1)
                out[name] = theta[..., 0] if self.k == 1 else theta
            else:
                out[name] = self.names.read(name).value(values)
        return out

    def _many(self, of: Sequence[Any] | None, calibrate: bool) -> list[Marginal]:
        effects = self.names.effects if self.m * self.k <= _MOST_LISTED else []
        marginals = [self[q] for q in as_list(of) or self.parameters + effects]
        if not calibrate:
            return list(marginals)
        if not any(m.source[1].linear for m in marginals):
            marginals[0].interval(calibrate=True)  # says why not
        return [_Calibrated(m) if m.source[1].linear else m for m in marginals]

    def summary(
        self,
        of: Sequence[Any] | None = None,
        level: float = 0.95,
        kind: str = "equal-tailed",
        calibrate: bool = False,
    ) -> Table:
        """Tabulate the quantities `of`: by default the parameters, and each θ if there are few.

        `calibrate` corrects the intervals of those that are linear in β and θ.
        """
        table = summary_table(self.title, self._many(of, calibrate), level, kind)
        notes = [f"{self.prior.rule}: {self.prior.notes[0]}", *self.prior.notes[1:]]
        if self.data.outcomes:
            notes.append(f"Outcomes: {_numbered(self.data.outcomes)}")
        if self.data.labels and any("theta" in row[0] for row in table.rows):
            notes.append(f"Units: {_numbered(self.data.labels)}")
        if "ess" in (found := self.diagnostics):
            notes.append(
                f"{found['draws']:,} draws in {found['chains']} chains: least effective sample "
                f"size {found['ess']:,.0f}, greatest nested R-hat {found['rhat']:.3f}."
            )
        return replace(table, notes=notes)

    def to_dict(
        self,
        of: Sequence[Any] | None = None,
        level: float = 0.95,
        kind: str = "equal-tailed",
        calibrate: bool = False,
    ) -> dict[str, Any]:
        """Return the same as `summary`, as plain Python."""
        return {
            "model": self.title,
            "m": self.m,
            "k": self.k,
            "level": level,
            "kind": kind,
            "quantities": {m.name: m.to_dict(level, kind) for m in self._many(of, calibrate)},
            "diagnostics": self.diagnostics,
        }

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html()


def _numbered(labels: Sequence[str]) -> str:
    listed = ", ".join(f"{i} {label}" for i, label in enumerate(labels[:_MOST_LISTED]))
    return listed if len(labels) <= _MOST_LISTED else f"{listed}, ..."
