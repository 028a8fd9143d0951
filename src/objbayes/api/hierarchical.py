"""`ob.hierarchical`: from its arguments to a normal hierarchical model."""

from dataclasses import replace
from typing import Any

from objbayes.api.hierarchy import Hierarchy, Options
from objbayes.api.storage import recorded
from objbayes.calibration.experiment import seed_of
from objbayes.errors import ModelError
from objbayes.hierarchy.inputs.covariates import named_columns
from objbayes.hierarchy.inputs.estimates import Estimates, as_labels, checked, with_freedom
from objbayes.hierarchy.inputs.groups import Grouping, summarise
from objbayes.models.observations import as_numbers


@recorded
def hierarchical(
    estimates: Any,
    se: Any = None,
    *,
    variance: Any = None,
    cov: Any = None,
    covariates: Any = None,
    design: Any = None,
    labels: Any = None,
    outcomes: Any = None,
    prior: Any = "auto",
    between: str = "full",
    rescale: str = "sd",
    levels: int = 2,
    df: Any = None,
    groups: Any = None,
    within: Any = None,
    pooled: bool = True,
    plug_in: bool = False,
    draws: int | None = None,
    rng: Any = None,
) -> Hierarchy:
    """Fit x_i ~ N(θ_i, Σ_i), θ_i ~ N(Z_i β, V) to m units with k outcomes.

    `estimates` has shape (m,) or (m, k), with NaN for a missing outcome, and comes with `se`,
    `variance` or `cov` (m, k, k); or it is the result of `effect_sizes`. `df` says that those are
    estimates too. Each outcome has an intercept, mu, and a slope for each of the `covariates`;
    `design` gives the Z_i outright. `between` is "full" or "diagonal", the form of V, and
    `levels=3` makes the outcomes' coefficients exchangeable.

    With `groups`, the first argument holds raw observations, and θ_i is a group's mean or its
    regression on `within`. Their variance is `pooled` or each group's own, and has its reference
    prior unless `plug_in` is set or `se` gives it.

    `prior` is a rule's name, or a log density function of `tau` or of `V`. `rescale` is how "auto"
    and "bss" make covariates unitless: "sd" or "max". `draws` and `rng` govern any sampling.
    """
    columns = named_columns(covariates)
    if groups is not None:
        if any(given is not None for given in (variance, cov, labels, df)):
            raise ModelError("With groups=, the only other description of the data is se=.")
        y = as_numbers(estimates)
        grouping = Grouping(groups, len(y))
        data = summarise(y, grouping, named_columns(within), se, pooled)
        columns = grouping.per_group(columns)
    elif within is not None or not pooled:
        raise ModelError("within= and pooled= describe raw observations. Give groups= with them.")
    elif isinstance(estimates, Estimates):
        if any(given is not None for given in (se, variance, cov)):
            raise ModelError("These estimates carry their own standard errors. Give no others.")
        data = replace(estimates, labels=as_labels(labels, len(estimates.x)) or estimates.labels)
    else:
        data = checked(estimates, se, variance, cov, labels)
    if df is not None:
        data = with_freedom(data, df)
    if outcomes is not None:
        data = replace(data, outcomes=as_labels(outcomes, data.x.shape[1], "names of outcomes"))
    if data.noise is not None:
        how = "are plugged in as if known" if plug_in else "have their reference prior"
        data = replace(data, notes=(*data.notes, f"The first-level variances {how}."))
    seed = 0 if rng is None else seed_of(rng)
    options = Options(prior, between, rescale, levels, plug_in, draws, seed)
    return Hierarchy(data, columns, design, options)
