"""Turns the options that users give into designs and likelihoods."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from objbayes.errors import DataError, ModelError, unknown_name
from objbayes.models.censoring import TypeI, TypeII, as_censoring
from objbayes.models.design import Design
from objbayes.models.families import as_model
from objbayes.models.frames import as_cells, columns_of, is_table
from objbayes.models.likelihood import Likelihood
from objbayes.models.model import Model
from objbayes.models.observations import one_sample
from objbayes.models.plans import Observations, design_of
from objbayes.models.readings import Plan
from objbayes.models.responses import is_censored

_OPTIONS = [field.name for field in fields(Plan)][1:]


def design(table: Any = None, **options: Any) -> Plan:
    """Describe how data are collected, for `design=` in `ob.prior` and `ob.coverage`.

    The options are those of `ob.fit`, without the response. `groups` may also map each group to
    its size.
    """
    given = {k: v for k, v in options.items() if v is not None and k in _OPTIONS}
    covariates = {k: v for k, v in options.items() if k not in _OPTIONS}
    if "covariates" in given:
        if not is_table(given["covariates"]):
            raise ModelError(
                f"covariates is {given['covariates']!r:.60}. Give a table, or map each covariate "
                "to its values or to a column's name."
            )
        columns = columns_of(given.pop("covariates"))
        named = {k: v for k, v in columns.items() if isinstance(v, str) or np.ndim(v) == 0}
        table = {
            **({} if table is None else columns_of(table)),
            **{k: v for k, v in columns.items() if k not in named},
        }
        covariates |= named
    if isinstance(sizes := given.get("groups"), Mapping):
        given |= {"groups": list(sizes), "weights": list(sizes.values())}
    given["censoring"] = as_censoring(given.get("censoring"))
    return Plan(table, covariates=covariates, **given)


def _check_covariates(model: Model, plan: Plan) -> None:
    for name in plan.covariates.keys() - set(model.covariates):
        if name in model.parameters:
            raise ModelError(f"To fix {name}, use ob.family(..., {name}=value) or model.fix().")
        choices = [*model.covariates, "prior", "y", "event", *_OPTIONS]
        raise ModelError(unknown_name("option", name, choices))


def as_design(model: Model | str, plan: Any = None) -> Design:
    """Return the design that `design=` means: a fit's, a censoring, or one from `ob.design`."""
    model = as_model(model)
    if isinstance(own := getattr(plan, "design", plan), Design):
        if (own.model.logpdf, own.model.fixed) != (model.logpdf, model.fixed):
            raise ModelError(f"The design is that of a fit of {own.model!r}, not of {model!r}.")
        return own
    if plan is None and not model.covariates:
        return Design.sample(model)
    if plan is None or isinstance(plan, TypeI | TypeII | str):
        plan = design(censoring=plan)
    if isinstance(plan, Mapping):
        plan = design(**plan)
    if not isinstance(plan, Plan):
        raise ModelError(
            f"The design is {plan!r:.60}. Give ob.design(...), a fit, ob.TypeI(limit) or "
            "ob.TypeII(failures, n)."
        )
    _check_covariates(model, plan)
    return design_of(model, plan)


def as_likelihood(
    model: Model, data: Any, y: Any = None, event: Any = None, **options: Any
) -> Likelihood:
    """Return the likelihood that the arguments of `ob.fit` describe."""
    bare = all(x is None for x in (y, event, *options.values())) and not model.covariates
    if bare and not (is_table(data) or is_censored(data) or _has_text(data)):
        likelihood = one_sample(Design.sample(model), data)
    else:
        likelihood = as_observations(model, data, y, event, **options).likelihood()
    return recentred(likelihood)


def recentred(likelihood: Likelihood) -> Likelihood:
    """Let a model move to coordinates that suit the data's units."""
    recentre = getattr(likelihood.design.model, "recentre", None)
    return recentre(likelihood) if recentre else likelihood


def as_observations(model: Model, data: Any, y: Any, event: Any, **options: Any) -> Observations:
    """Read and check the data, as the arguments of `ob.fit` describe them."""
    options = {k: v for k, v in options.items() if v is not None}
    table = data if is_table(data) else None
    if table is None and y is not None:
        raise ModelError("y= picks the response from a table. These data are the response already.")
    if data is None or isinstance(data, str | bytes | set):
        raise DataError(f"The data must be a table or an array of numbers, not {data!r:.60}.")
    if table is not None and options.get("groups") is True:
        table = None
        data, options["groups"] = _stacked(columns_of(data))
    plan = design(table, **options)
    _check_covariates(model, plan)
    if table is None:
        y = data
    elif y is None and plan.formula is None:
        ends = plan.censoring.__dict__.values() if plan.censoring else ()
        roles = [event, *options.values(), *plan.covariates.values(), *model.covariates, *ends]
        roles += plan.truncation if isinstance(plan.truncation, tuple | list) else []
        y = _leftover(model, list(columns_of(table)), roles)
    return Observations(model, plan, y, event)


def _has_text(data: Any) -> bool:
    try:
        cells = np.asarray(data)
        return cells.ndim == 1 and cells.dtype.kind in "OUT"
    except (TypeError, ValueError):
        return False


def _stacked(samples: Mapping[str, Any]) -> tuple[Any, Any]:
    """Join one sample for each group into a column of values and a column of labels."""
    columns = [np.atleast_1d(as_cells(x, f"Group {name!r}")) for name, x in samples.items()]
    if not columns or not all(map(len, columns)):
        raise DataError("A group is empty. Give at least one observation for each.")
    return np.concatenate(columns), np.repeat(list(samples), [len(x) for x in columns])


def _leftover(model: Model, names: list[str], roles: list[Any]) -> Any:
    """Return the response: the columns that no option uses, if they are as many as it needs."""
    form = model.law.form
    spare = [name for name in names if not any(name == r for r in roles if isinstance(r, str))]
    if len(spare) != len(form.z):
        raise DataError(
            f"The table has the columns {', '.join(names) or '(none)'}. Name the response with y= "
            "or formula=, or pass groups=True if each column is a sample."
        )
    return spare if form.is_vector else spare[0]
