"""Links: how a linear predictor sets one of a model's parameters."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from objbayes.errors import ModelError, unknown_name
from objbayes.models import functionals
from objbayes.models.domains import Domain, positive, real, unit
from objbayes.models.model import Model
from objbayes.numerics.arrays import Array
from objbayes.numerics.symbolic import Expr, affine_slopes, substitute
from objbayes.numerics.symbolic.expression import square
from objbayes.numerics.symbolic.functions import exp, log, log1p, logit, sigmoid
from objbayes.numerics.symbolic.special import log_gumbel_tail, ndtr, ndtri


@dataclass(frozen=True)
class _Probit(Domain):
    def constrain(self, u: Expr) -> Expr:
        return ndtr(u)

    def unconstrain(self, x: Expr) -> Expr:
        return x.args[0] if x.op is ndtr else ndtri(x)

    def log_jacobian(self, u: Expr) -> Expr:
        return -0.5 * square(u) - 0.5 * float(np.log(2 * np.pi))


@dataclass(frozen=True)
class _Cloglog(Domain):
    def constrain(self, u: Expr) -> Expr:
        return sigmoid(log_gumbel_tail(u) + exp(u))

    def unconstrain(self, x: Expr) -> Expr:
        return log(-log1p(-x))

    def log_jacobian(self, u: Expr) -> Expr:
        return u - exp(u)


# Each link is the unconstrained coordinate of a domain.
_DOMAINS = {
    "identity": real,
    "log": positive,
    "logit": unit,
    "probit": _Probit(0.0, 1.0),
    "cloglog": _Cloglog(0.0, 1.0),
}


@dataclass(frozen=True)
class Link:
    """Coordinate `index` of `model` is slope * predictor + others @ u + shift."""

    model: Model
    target: str
    name: str
    index: int
    slope: float
    others: Array
    shift: float

    def __str__(self) -> str:
        return self.target if self.name == "identity" else f"{self.name}({self.target})"


def find_link(model: Model, link: Any = None) -> Link:
    """Return the model's declared link, or `link`: a link's name, or (parameter, name)."""
    declared = model.linear
    if isinstance(link, str) and declared is not None:
        link = declared[0], "-" * declared[1].startswith("-") + link.lstrip("-")
    link = declared if link is None else link
    if not (isinstance(link, tuple | list) and [type(x) for x in link] == [str, str]):
        first = next(iter(model.parameters))
        raise ModelError(
            f"{model!r} does not say what a formula or an exposure predicts. Give link=(parameter, "
            f"link), as in link=({first!r}, 'log'), or declare the same as linear= in the Model."
        )
    return model.memo.get(("link", *link), lambda: _resolve(model, link[0], link[1]))


def _resolve(model: Model, target: str, name: str) -> Link:
    if (domain := _DOMAINS.get(name.lstrip("-"))) is None:
        raise ModelError(unknown_name("link", name, _DOMAINS))
    declared = model.parameters.get(target)
    if isinstance(declared, Domain):
        if declared.low > domain.low or declared.high < domain.high or declared.periodic:
            fitting = [
                k for k, d in _DOMAINS.items() if (d.low, d.high) == (declared.low, declared.high)
            ]
            raise ModelError(
                f"The {name} link would take {target} outside {declared}. Use "
                f"{''.join(f'link={k!r}, ' for k in fitting)}or a Model with covariates=."
            )
        if declared != domain:
            model = replace(model, parameters={**model.parameters, target: domain})
        predictor = model.space.u[model.space.names.index(target)]
    elif target == "mean":
        mean = functionals.mean(model.law)
        predictor = logit(mean) if name == "logit" else domain.unconstrain(mean)
    else:
        raise ModelError(unknown_name("parameter to predict", target, [*model.parameters, "mean"]))
    u = model.space.u
    slopes = affine_slopes(predictor, u)
    at_zero = substitute(predictor, dict.fromkeys(u, 0.0)).value
    if slopes is None or at_zero is None:
        raise ModelError(
            f"The {name} link for the mean of {model!r} is not supported. Use the default link, "
            "or a Model with covariates=."
        )
    gradient = np.array(slopes) * (sign := -1 if name.startswith("-") else 1)
    index = int(np.flatnonzero(gradient)[-1])
    others = np.where(np.arange(len(u)) == index, 0.0, -gradient / gradient[index])
    shift = -sign * at_zero / gradient[index]
    return Link(model, target, name, index, 1 / gradient[index], others, shift)
