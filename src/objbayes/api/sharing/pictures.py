"""Gathers from results what each picture needs."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from objbayes.api import rivals
from objbayes.api.fit import Fit
from objbayes.api.levels import check_level
from objbayes.api.marginal import Marginal
from objbayes.api.prior import Prior
from objbayes.api.sharing import goodness
from objbayes.api.study import Study
from objbayes.errors import ModelError, unknown_name
from objbayes.numerics.arrays import Array, stack
from objbayes.numerics.symbolic import Program
from objbayes.output.plots import densities, forests, frequency
from objbayes.output.plots.goodness import probability, return_levels
from objbayes.output.plots.style import axes, panels
from objbayes.output.writing import Records
from objbayes.posterior.optimum import maximum_likelihood

MOST_PANELS = 12


def quantities(fit: Any, of: Any) -> list[Any]:
    """List what `of=` asks for: one quantity, several, or by default the parameters."""
    return [of] if isinstance(of, str) or callable(of) else list(of or fit.parameters)


def _prior_shape(marginal: Marginal) -> Callable[[Array], Array] | None:
    """Return the log prior along the quantity, with the other coordinates at their estimates."""
    if marginal.origin is None or not isinstance(marginal.prior, Prior):
        return None
    (likelihood, quantity), density = marginal.origin, marginal.prior.density
    if not (charts := likelihood.design.charts(quantity)):
        return None
    chart = density.chart if density.chart in charts else charts[0]
    assert chart is not None
    others = chart.to_w(*maximum_likelihood(likelihood).x[0])[1:] if len(chart.w) > 1 else []

    def log(x: Array) -> Array:
        v = quantity.scale.coordinate(x)
        value = stack(Program([density.seen_in(chart)], chart.w)(v, *others), v.shape)[0]
        return np.asarray(value - quantity.scale.log_slope(v))

    return log


def posterior(marginal: Marginal, level: float, kind: str, ax: Axes | None) -> Axes:
    """Draw one posterior."""
    interval, shape = marginal.interval(level, kind), _prior_shape(marginal)
    rule = marginal.prior.rule
    return densities.posterior(axes(ax), marginal.name, marginal, interval, level, rule, shape)


def _posteriors(
    fit: Any, ax: Any, of: Any = None, level: float = 0.95, interval: str = "equal-tailed"
) -> Any:
    requests = quantities(fit, of)
    if isinstance(ax, Axes) and of is None:
        requests = requests[:1]
    if len(requests) > MOST_PANELS:
        raise ModelError(f"There are {len(requests)} quantities. Choose {MOST_PANELS} with of=.")
    marginals = [fit[request] for request in requests]
    places = panels(ax, len(marginals))
    drawn = [posterior(m, level, interval, on) for m, on in zip(marginals, places, strict=True)]
    return drawn[0] if len(drawn) == 1 else np.array(drawn)


def _priors(fit: Any, ax: Axes | None, of: Any = None, priors: Any = None) -> Axes:
    request = of or fit.parameters[0]
    found = rivals.posteriors(fit, request, priors)
    curves = {label: m for label, m in found.items() if isinstance(m, Marginal)}
    return densities.overlay(axes(ax), fit[request].name, curves)


def joint(whole: Any, of: Sequence[str] | None, levels: Sequence[float], ax: Axes | None) -> Axes:
    """Draw the highest-density regions of two parameters."""
    names = list(of or list(whole.likelihood.design.space.scalars)[:2])
    if isinstance(of, str) or len(names) != 2:
        raise ModelError(f"A joint plot needs two parameters, not {of or names}. Plot a posterior.")
    outlines = {level: whole.region(names, level).boundary() for level in np.ravel(levels).tolist()}
    return densities.regions(axes(ax), names, outlines, whole.prior.rule)


def _joint(fit: Fit, ax: Axes | None, of: Any = None, levels: Any = (0.5, 0.8, 0.95)) -> Axes:
    return joint(fit.joint, of, levels, ax)


def _probability(fit: Fit, ax: Axes | None, level: float = 0.95, label: str = "value") -> Axes:
    check_level(level)
    if fit.scope.given is None:
        band, data = goodness.residuals(fit, level)
        return probability(axes(ax), band, data, "residual, as a normal score", "linear")
    form, data = fit.model.law.form, goodness.empirical(fit)
    band = goodness.quantile_band(fit, data[1].min(initial=0.01), data[1].max(initial=0.99), level)
    axis = "log" if form.domains[0].low == 0 and form.domains[0].high == np.inf else "linear"
    return probability(axes(ax), band, data, label, "discrete" if form.discrete else axis)


def _return_level(
    fit: Fit, ax: Axes | None, level: float = 0.95, longest: float = 1000, label: str = "level"
) -> Axes:
    check_level(level)
    if not 1.1 < longest < 1e12:
        raise ModelError(f"The longest period is {longest!r}. Give one from 2 to 1e12.")
    data = goodness.empirical(fit)
    band = goodness.quantile_band(fit, data[1].min(initial=0.05), 1 - 1 / longest, level)
    return return_levels(axes(ax), band, data, label)


def coverage(study: Study, x: str | None, ax: Axes | None) -> Axes:
    """Draw coverage against a setting, or against the level if there is one point."""
    first = study.points[0]
    varied = [k for k, v in first.setting.items() if any(p.setting[k] != v for p in study.points)]
    if x is None and not varied:
        shares = {m: r.cdf_histogram for m, r in first.results.items()}
        known = {m: histogram for m, histogram in shares.items() if histogram is not None}
        some = next(iter(first.results.values()))
        if known and not some.exact:
            return frequency.calibration(axes(ax), known, some.replicates, study.title)
        bars = [100 * (r.coverage + np.array([-2, 0, 2]) * r.se) for r in first.results.values()]
        name = f"coverage of {100 * study.level:g}% intervals, %"
        return forests.intervals(axes(ax), study.methods, np.array(bars).T, name, 100 * study.level)
    x = x or max(varied, key=lambda k: len({str(p.setting[k]) for p in study.points}))
    if x not in first.setting or np.ndim(first.setting[x]):
        raise ModelError(unknown_name("scalar setting", x, first.setting))
    rows: dict[str, list[tuple[float, float, float]]] = {}
    for point in sorted(study.points, key=lambda p: p.setting[x]):
        rest = [f"{k} = {point.setting[k]}" for k in varied if k != x]
        for method, r in point.results.items():
            row = (point.setting[x], r.coverage, r.se)
            rows.setdefault(", ".join([method, *rest]), []).append(row)
    curves = {label: np.array(found).T for label, found in rows.items()}
    return frequency.coverage_curves(axes(ax), x, curves, study.level, study.title)


def _coverage(fit: Any, ax: Axes | None, of: Any = None, **options: Any) -> Axes:
    return coverage(fit.coverage(of or fit.parameters[0], **options), None, ax)


def significance(functions: Sequence[Any], level: float, ax: Axes | None) -> Axes:
    """Draw significance functions of one quantity."""
    check_level(level)
    ends = np.array([f.interval(1 - (1 - level) / 5) for f in functions] + [[np.inf, -np.inf]])
    low, high = np.quantile(ends[np.isfinite(ends)], [0, 1])
    x = (np.geomspace if 0 < 100 * low < high else np.linspace)(low, high, 120)
    curves = {f.method: f.pvalue(x, alternative="less") for f in functions}
    return frequency.significance(axes(ax), functions[0].name, x, curves, level)


def _significance(
    fit: Fit,
    ax: Axes | None,
    of: Any = None,
    level: float = 0.95,
    methods: Sequence[str] = ("rstar", "profile", "wald"),
) -> Axes:
    return significance([fit.significance(of or fit.parameters[0], m) for m in methods], level, ax)


def summary(records: Records, level: float, ax: Axes | None) -> Axes:
    """Draw the rows of a summary."""
    values = np.array([[r["low"], r["median"], r["high"]] for r in records]).T
    name, labels = f"median and {100 * level:g}% interval", [r["quantity"] for r in records]
    return forests.intervals(axes(ax, forests.height(len(labels))), labels, values, name)


def _units(meta: Any, level: float, outcome: int) -> tuple[Array, Array]:
    """Return (low, middle, high) of each unit, from its own data and from the posterior."""
    check_level(level)
    if outcome not in range(meta.k):
        raise ModelError(f"The outcome is {outcome!r}. Give a position from 0 to {meta.k - 1}.")
    units, margin = meta.units(level), ndtri((1 + level) / 2) * meta.se
    own = [meta.estimates - margin, meta.estimates, meta.estimates + margin]
    both = np.reshape([own, [units[k] for k in ("low", "median", "high")]], (2, 3, meta.m, -1))
    return both[0, :, :, outcome], both[1, :, :, outcome]


def _forest(meta: Any, ax: Axes | None, level: float = 0.95, outcome: int = 0) -> Axes:
    own, pooled = _units(meta, level, outcome)
    overall = {}
    if meta.names.new is not None:  # every unit has the same mean
        mean = meta[meta.parameters[outcome]]
        overall = {
            "overall mean": mean,
            "a new unit": meta["new" if meta.k == 1 else f"new[{outcome}]"],
        }
    p = [(1 - level) / 2, 0.5, (1 + level) / 2]
    summaries = {label: m.ppf(p) for label, m in overall.items()}
    name = f"{meta.outcomes[outcome] if meta.k > 1 else 'effect'}, with {100 * level:g}% intervals"
    on = axes(ax, forests.height(meta.m + len(summaries)))
    return forests.forest(on, list(meta.labels), own, pooled, summaries, name)


def _shrinkage(meta: Any, ax: Axes | None, outcome: int = 0) -> Axes:
    own, pooled = _units(meta, 0.95, outcome)
    name = meta.outcomes[outcome] if meta.k > 1 else "effect"
    return forests.shrinkage(axes(ax), list(meta.labels), own[1], pooled[1], name)


_Picture = Callable[..., Any]
_SHARED: dict[str, _Picture] = {"posterior": _posteriors, "priors": _priors, "coverage": _coverage}
_OF_FIT: dict[str, _Picture] = _SHARED | {
    "joint": _joint,
    "probability": _probability,
    "return_level": _return_level,
    "significance": _significance,
}
_OF_HIERARCHY: dict[str, _Picture] = _SHARED | {"forest": _forest, "shrinkage": _shrinkage}


def draw(result: Any, kind: str, ax: Any, options: Mapping[str, Any]) -> Any:
    """Draw the picture `kind` of a fit or of a hierarchical fit."""
    kinds = _OF_FIT if isinstance(result, Fit) else _OF_HIERARCHY
    if not isinstance(kind, str) or kind not in kinds:
        raise ModelError(f"{unknown_name('plot', kind, kinds)} Name a quantity with of=.")
    taken = list(inspect.signature(kinds[kind]).parameters)[2:]
    for name in options:
        if name not in taken and "options" not in taken:
            raise ModelError(unknown_name(f"option of the {kind} plot", name, taken))
    return kinds[kind](result, ax, **options)
