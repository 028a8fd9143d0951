"""A prior in other samplers: as source code, or directly in NumPyro."""

from collections.abc import Callable
from typing import Any

import numpy as np

import objbayes
from objbayes.api.prior import Prior
from objbayes.errors import ModelError, unknown_name
from objbayes.numerics.arrays import quietly, scatter
from objbayes.numerics.symbolic import Expr, Program, substitute, variable
from objbayes.output.export import programs
from objbayes.output.export.expressions import TARGETS, Code, print_code
from objbayes.output.export.formulas import from_formula
from objbayes.output.export.pieces import NotWritable


def _symbols(prior: Prior) -> dict[str, Expr]:
    return {name: variable(f"={name}") for name in prior.design.space.scalars}


def _numerical(prior: Prior) -> Expr:
    """Return the log density as an expression of the declared parameters."""
    space = prior.design.space
    inverse = dict(zip(space.u, space.inverse, strict=True))
    return substitute(prior.density.log - space.log_jacobian, inverse)


@quietly
def _closed_form(prior: Prior) -> Expr:
    """Return the formula's logarithm, with the constant that makes it equal `prior.logpdf`."""
    space, symbols = prior.design.space, _symbols(prior)
    log = from_formula(prior.log_formula, symbols)
    in_u = substitute(log, {symbols[name]: value for name, value in space.scalars.items()})
    gap = Program([prior.density.log - space.log_jacobian - in_u], space.u)
    offset = float(np.nanmedian(gap(*0.5 * scatter(len(space), 9))[0]))
    return log + offset if abs(offset) > 1e-7 else log


def _remarks(prior: Prior) -> list[str]:
    layout = prior.design.layout
    design = f", {layout.description}" if layout and layout.description else ""
    return [
        f"Written by objbayes {objbayes.__version__}. The density is unnormalised, and is in the",
        "constrained parameters: the sampler adds the Jacobian of its own transforms.",
        f"The {prior.rule} prior for {prior.design.model!r}{design}.",
        *prior.notes,
    ]


def _write(prior: Prior, target: str) -> str:
    symbols = _symbols(prior)
    parameters = programs.parameters_of(prior.design.space.parameters)
    names = {symbols[k]: code for p in parameters for k, code in p.items(target == "stan").items()}
    log = _numerical(prior) if prior.formula is None else _closed_form(prior)
    code = print_code(log, names, target)
    if target == "stan":
        return programs.stan(code, parameters, _remarks(prior))
    return programs.python(target, code, parameters, _remarks(prior))


def source(prior: Prior, target: str) -> str:
    """Return the prior as source code, from its formula or else from its tabulated factors."""
    if str(target).lower() not in TARGETS:
        raise ModelError(unknown_name("target", target, TARGETS))
    try:
        return _write(prior, target.lower())
    except NotWritable as reason:
        raise ModelError(
            f"The {prior.rule} prior for {prior.design.model!r} cannot be written as {target} "
            f"source: {reason}. Call prior.numpyro() inside a NumPyro model to use it directly."
        ) from None


def _declaration(prior: Prior) -> Callable[[], Any]:
    """Run the exported module. If there can be none, its density calls back into this library."""
    module: dict[str, Any] = {}
    try:
        text = _write(prior, "numpyro")
    except NotWritable:
        from objbayes.output.export.callback import as_jax

        parameters = programs.parameters_of(prior.design.space.parameters)
        module["factor0"] = as_jax(_numerical(prior), list(_symbols(prior).values()))
        vector = f"1.0 * jnp.hstack([{', '.join(p.name for p in parameters)}])"
        text = programs.python("numpyro", Code({}, f"factor0({vector})", []), parameters, [])
    try:
        exec(text, module)
    except ImportError:
        raise ModelError("NumPyro is not installed. Run: pip install numpyro") from None
    declare: Callable[[], Any] = module["prior"]
    return declare


def in_numpyro(prior: Prior) -> dict[str, Any]:
    """Declare the prior's parameters in the NumPyro model that is running."""
    values = prior.design.memo.get(("numpyro", prior.density), lambda: _declaration(prior))()
    names = prior.design.space.parameters
    return dict(zip(names, values if len(names) > 1 else [values], strict=True))
