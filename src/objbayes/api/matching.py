"""Checks whether a prior's posterior limits are confidence limits, to each order in n."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np

from objbayes.api import auto, rules
from objbayes.api.levels import check_level
from objbayes.api.plans import as_design
from objbayes.api.prior import Prior, PriorLike, QuantityLike, explicit_density
from objbayes.api.storage import Stored, recorded
from objbayes.calibration.grids import MOST_POINTS
from objbayes.calibration.matching.terms import STEP, Expansion
from objbayes.errors import AccuracyError, ModelError, unknown_name
from objbayes.models.design import Design
from objbayes.models.model import Model
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.output.tables import Table
from objbayes.priors.density import Density
from objbayes.priors.information import anchor

MOST_PARAMETERS = 12
_ZERO = 1e-4
_WORST_ERROR = 1e-3
_OTHER_POINTS = 4
_OTHER_TAILS = 0.3, 0.8  # a prior matches for prediction only if it does at every tail
_MOST_ITEMS = 20_000_000  # in the largest array
_MOST_ROWS = 100_000_000  # at which the information is computed, over all the stencils
_TERMS = ("t1", "t2", "e3", "likelihood_ratio", "hpd", "s1", "s2")
# The terms that must vanish for each criterion.
_CRITERIA = {
    "first_order": ("t1",),
    "second_order": ("t1", "t2"),
    "distribution_function": ("t1", "likelihood_ratio", "e3"),
    "likelihood_ratio": ("likelihood_ratio",),
    "hpd": ("hpd",),
    "local_alternatives": ("t1", "t2", "e3", "s1", "s2"),
    "tolerance": ("t1",),
    "prediction": ("prediction",),
}


@dataclass(frozen=True, repr=False)
class Matching(Stored):
    """How well a prior matches for one quantity.

    Pr(quantity <= posterior p-quantile) = p + phi(z) (t1 / sqrt(n) + z t2 / n), with z the normal
    p-quantile. The terms are at the point asked for, and `error` bounds their numerical error.
    `criteria` says for each criterion whether its terms vanish, there and at points around it; it
    holds None, and the term is NaN, where the design does not provide the term.
    """

    name: str
    prior: Prior
    at: Mapping[str, Any]
    t1: Any
    t2: Any
    e3: Any
    likelihood_ratio: Any
    hpd: Any
    s1: Any
    s2: Any
    prediction: Any
    error: float
    criteria: Mapping[str, bool | None]
    notes: tuple[str, ...]

    @property
    def order(self) -> int:
        """The order to which posterior quantiles match: 0, 1 or 2."""
        return 2 if self.second_order else int(self.first_order)

    @property
    def first_order(self) -> bool:
        """Say whether one-sided coverage is right up to O(1/n)."""
        return bool(self.criteria["first_order"])

    @property
    def second_order(self) -> bool:
        """Say whether one-sided coverage is right up to o(1/n)."""
        return bool(self.criteria["second_order"])

    def coverage(self, p: float, n: float) -> Any:
        """Return the expansion of Pr(quantity <= posterior p-quantile) for n observations."""
        check_level(p)
        if not (isinstance(n, Real) and float(n) > 0):
            raise ModelError(f"n is {n!r}. Give a positive number of observations.")
        z = NormalDist().inv_cdf(p)
        return p + NormalDist().pdf(z) * (self.t1 / math.sqrt(n) + z * self.t2 / n)

    def summary(self) -> Table:
        """Tabulate each criterion with its verdict and its terms."""

        def term(name: str) -> str:
            value = np.round(getattr(self, name), 5) + 0.0
            return f"{name} = {np.array2string(np.asarray(value), precision=5)}"

        verdicts = {True: "yes", False: "no", None: "not known"}
        rows = [
            [name, verdicts[verdict], ", ".join(map(term, _CRITERIA[name]))]
            for name, verdict in self.criteria.items()
        ]
        where = ", ".join(
            f"{k} = {np.array2string(np.asarray(x), precision=4)}" for k, x in self.at.items()
        )
        title = f"The {self.prior.rule} prior for {self.name}, at {where}"
        return Table(title, ["criterion", "matches", "terms"], rows, (), self.notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html()


class JointMatching(Stored, Mapping[str, Matching]):
    """One prior's `Matching` for each of several quantities."""

    def __init__(self, results: dict[str, Matching]) -> None:
        self._results = results

    @recorded
    def __getitem__(self, name: str) -> Matching:
        if name not in self:
            raise ModelError(unknown_name("quantity in this check", name, self))
        return self._results[name]

    def __contains__(self, name: object) -> bool:
        return name in self._results

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def order(self) -> int:
        """The order to which the prior matches for all of them at once."""
        return min(result.order for result in self.values())

    @property
    def t1(self) -> Array:
        """T1 for each quantity."""
        return np.array([result.t1 for result in self.values()])

    @property
    def t2(self) -> Array:
        """T2 for each quantity."""
        return np.array([result.t2 for result in self.values()])

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))


@recorded
def matching(
    model: Model | str,
    prior: PriorLike = "reference",
    *,
    of: QuantityLike | Sequence[QuantityLike] | None = None,
    at: Mapping[str, Any] | None = None,
    design: Any = None,
    alpha: float = 0.05,
) -> Any:
    """Return the `Matching` of `prior` for the quantity `of`, at the parameter values `at`.

    For a list of quantities the result maps each to its `Matching`, under one prior: a rule is
    applied to the first. `alpha` is the tail probability of the prediction limit.
    """
    check_level(alpha)
    plan = as_design(model, design)
    if len(plan.space) > MOST_PARAMETERS:
        raise ModelError(
            f"The model has {len(plan.space)} parameters; ob.matching takes up to "
            f"{MOST_PARAMETERS}. Measure the coverage with ob.coverage instead."
        )
    several = isinstance(of, Sequence) and not isinstance(of, str)
    requests: Any = of if several else [plan.space.names[0] if of is None else of]
    if not (quantities := [plan.quantity(request) for request in requests]):
        raise ModelError("of is empty. Name at least one quantity.")
    density = explicit_density(plan, prior) or _derived(plan, str(prior), quantities[0])
    u, results = _points(plan, quantities[0], at), dict[str, Matching]()
    for quantity in quantities:
        name = quantity.name + f" {len(results) + 1}" * (quantity.name in results)
        results[name] = _check(plan, density, quantity, u, alpha)
    return JointMatching(results) if several else results[quantities[0].name]


def _derived(design: Design, rule: str, quantity: Quantity) -> Density:
    if rule in rules.DATA_RULES:
        raise ModelError(
            f"The {rule} prior depends on the data, so the expansion does not apply to it. "
            "Measure its coverage with ob.coverage."
        )
    if rule == "auto":
        return auto.first(auto.options(design, quantity))
    return rules.derive(design, rule, quantity)


def _points(design: Design, quantity: Quantity, at: Any) -> Array:
    """Return u, (d,) or (d, ...): by default a point at which the quantity is unremarkable."""
    space = design.space
    if at is None:
        chart = next(iter(design.charts(quantity)), design.plain_chart)
        return stack(chart.to_u(*anchor(design, chart)))
    if not isinstance(at, Mapping):
        raise ModelError(f"at is {at!r:.60}. Map each of {', '.join(space.parameters)} to a value.")
    u = space.point(at)
    if not 0 < u[0].size <= MOST_POINTS:
        raise ModelError(f"at has {u[0].size:,} points. Give from 1 to {MOST_POINTS:,}.")
    return u


@quietly
def _check(
    design: Design, density: Density, quantity: Quantity, u: Array, alpha: float
) -> Matching:
    asked, form = u.reshape(len(u), -1), design.model.law.form
    count = asked.shape[1]
    around = asked[:, :1] + 0.6 * scatter(len(u), _OTHER_POINTS)
    typical = 0.2 + 0.7 * scatter(len(u), 2)  # terms that die away at extreme points show here
    points = np.hstack([asked, around, typical])
    stencil, rows = (4 * len(u) + 1) ** 2, len(design.loadings)
    if stencil * rows * len(points.T) > _MOST_ROWS:
        raise ModelError(
            f"The design has {rows:,} rows; with {len(u)} parameters and {count:,} point(s) the "
            f"limit is {_MOST_ROWS // (stencil * len(points.T)):,}. The terms are for one "
            "observation on average, so a sample of the rows will do."
        )
    predicts = design.identical and design.scheme is None and not (form.discrete or form.is_vector)

    def evaluate_at(part: Array, step: float) -> dict[str, Array]:
        expansion = Expansion(design, quantity, density.log, part, step)
        terms = {name: getattr(expansion, name)[None] for name in _TERMS}
        tails = [expansion.prediction(a) for a in (alpha, *_OTHER_TAILS)] if predicts else []
        return terms | {"prediction": np.array(tails or [np.full(part.shape[1], np.nan)])}

    def evaluate(step: float) -> dict[str, Array]:
        most = max(_MOST_ITEMS // (stencil * len(u) * (len(u) + rows)), 1)
        parts = [evaluate_at(points[:, i : i + most], step) for i in range(0, len(points.T), most)]
        return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}

    terms, coarse = evaluate(0.6 * STEP), evaluate(STEP)
    errors = {
        name: np.abs(terms[name] - coarse[name]) + 10 * density.error + 1e-7 for name in terms
    }
    for name in ("t1", "t2"):
        value, error = terms[name][0, :count], errors[name][0, :count]
        wrong = ~(error < _WORST_ERROR * np.abs(value).clip(1))
        if wrong.any() and (name == "t1" or design.scheme is None):
            where = design.space.describe(asked[:, wrong.argmax()])
            raise AccuracyError(
                f"{name.upper()} cannot be computed at {where}: the model is not regular there, "
                f"the prior is not positive and smooth, or {quantity.name} is stationary. Choose "
                "another point, or use ob.coverage."
            )

    def vanishes(name: str) -> bool | None:
        if np.isnan(terms[name][:, :count]).any():
            return None
        return not (np.abs(terms[name]) > _ZERO + 3 * errors[name]).any()

    verdicts = {name: [vanishes(term) for term in needed] for name, needed in _CRITERIA.items()}
    notes = ("On discrete data the expansion is formal: coverage oscillates.",) * form.discrete
    return Matching(
        quantity.name,
        Prior(design, density),
        {name: x if x.ndim else float(x) for name, x in design.space.constrain(u).items()},
        **{name: _shaped(values[0, :count], u.shape[1:]) for name, values in terms.items()},
        error=float(np.nanmax([error[0, :count] for error in errors.values()])),
        criteria={
            name: None if None in v and False not in v else all(v) for name, v in verdicts.items()
        },
        notes=notes,
    )


def _shaped(values: Array, shape: tuple[int, ...]) -> Any:
    return values.reshape(shape) if shape else float(values[0])
