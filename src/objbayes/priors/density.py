"""What every rule returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from objbayes.models.charts import Chart
from objbayes.models.design import Design
from objbayes.models.functions import trace_scalar
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.continuation import continuations
from objbayes.numerics.separable import marked_error
from objbayes.numerics.symbolic import Expr, constant
from objbayes.numerics.symbolic.sums import collected

_ORDINARY = 2.0  # in u


@dataclass(frozen=True, eq=False)
class Density:
    """An unnormalised prior: `log` is its log density in the design's coordinates u.

    A rule that works in a chart also gives the log density `in_chart`, in that chart's w. `error`
    is the numerical error of the log density, and `notes` are remarks for the user. For a
    reference prior, `limit` says what the compact sets did: "factorises" and "proper" (conditional
    priors) need none, "unique" is the same for all that were tried, and "depends" is not. A
    rule whose solution has an arbitrary starting point gives `near`, which starts it from a batch
    of data instead.
    """

    rule: str
    log: Expr
    chart: Chart | None = None
    in_chart: Expr | None = None
    error: float = 0.0
    notes: tuple[str, ...] = ()
    limit: str | None = None
    near: Callable[[Likelihood], "Density"] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "error", max(self.error, marked_error(self.log)))

    def seen_in(self, chart: Chart) -> Expr:
        """Return the log density in the coordinates of `chart`."""
        if chart is self.chart and self.in_chart is not None:
            return self.in_chart
        return chart.from_u(self.log) + chart.log_jacobian


def with_reach(design: Design, density: Density) -> Density:
    """Add a note where the prior is only extrapolated at ordinary values of a parameter."""
    space, notes = design.space, list(density.notes)
    for x, *ends in continuations(density.log):
        if x in space.u and (domain := space.domains[space.u.index(x)]).transformed:
            name = space.names[space.u.index(x)]
            notes += [
                f"The information cannot be computed for {name} {side} "
                f"{domain.constrain(constant(end)).value:.3g}, where the prior is extrapolated."
                for side, end in zip(("below", "above"), ends, strict=True)
                if abs(end) < _ORDINARY
            ]
    return replace(density, notes=tuple(dict.fromkeys(notes))) if notes else density


def constant_prior(design: Design) -> Density:
    """Return the prior that is flat in the declared parameters."""
    return Density("constant", design.space.log_jacobian)


def function_prior(design: Design, function: Callable[..., Any], rule: str = "user") -> Density:
    """Return the prior whose log density, in the declared parameters, is `function`."""
    log = trace_scalar(function, "log prior", design.space.values, known=design.model.fixed)
    return design.memo.get(
        (rule, log), lambda: Density(rule, collected(log + design.space.log_jacobian))
    )
