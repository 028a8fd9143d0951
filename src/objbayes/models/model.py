"""What a user declares about one observation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from objbayes.errors import ModelError, unknown_name
from objbayes.models.domains import Domain, Simplex, Vector, real
from objbayes.models.space import Declared, Space
from objbayes.numerics.memo import Memo

if TYPE_CHECKING:
    from objbayes.models.law import Law
    from objbayes.models.likelihood import Likelihood

Function = Callable[..., Any]

MOST_PARAMETERS = 200


def _size(declared: Declared) -> int:
    if isinstance(declared, Vector):
        return len(declared.items)
    return declared.size if isinstance(declared, Simplex) else 1


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The distribution of one observation: `logpdf(y, **parameters)`, in jax.numpy.

    `parameters` maps each name to its domain. `support` is a domain, a sequence of domains for a
    vector observation, or a function of the parameters returning `(low, high)`; with a function,
    set `discrete` for integer data. `covariates` names further arguments, known for each row.

    Everything else is derived when it is not given. `logcdf(y, ...)`, `logsf(y, ...)`,
    `quantile(p, ...)`, `mean(...)` and `sd(...)` are closed forms that make derived quantities
    faster, and `information(...)` is the Fisher information in the declared parameters.
    `linear` is the parameter that a formula predicts, and its link. `alternatives` are the priors,
    by label, that "auto" tries when the reference prior does not serve; `default_prior` names a
    rule that it tries before all others. `normalised=False` admits a density that integrates to 1
    only approximately, and so has no information. `recentre` may rewrite a likelihood in
    coordinates that suit its data.
    """

    logpdf: Function
    parameters: Mapping[str, Declared]
    support: Domain | Vector | Sequence[Domain] | Function = real
    _: KW_ONLY
    name: str = "user model"
    discrete: bool = False
    covariates: Sequence[str] = ()
    linear: tuple[str, str] | None = None
    logcdf: Function | None = None
    logsf: Function | None = None
    quantile: Function | None = None
    mean: Function | None = None
    sd: Function | None = None
    information: Function | None = None
    alternatives: Mapping[str, Function] = field(default_factory=dict)
    default_prior: str | None = None
    normalised: bool = True
    recentre: Callable[[Likelihood], Likelihood] | None = None
    fixed: Mapping[str, float] = field(default_factory=dict)
    memo: Memo = field(default_factory=Memo, init=False)

    def __post_init__(self) -> None:
        if not callable(self.logpdf):
            raise ModelError(f"logpdf is {self.logpdf!r}; give a function logpdf(y, **parameters).")
        if not isinstance(self.parameters, Mapping) or not self.parameters:
            raise ModelError(
                f"parameters is {self.parameters!r}. Map at least one name to its domain, as in "
                "{'mu': ob.real, 'sigma': ob.positive}."
            )
        support = self.support
        items = support if isinstance(support, Sequence) else [support]
        if not (callable(support) or all(isinstance(item, Domain | Vector) for item in items)):
            raise ModelError(
                f"support is {support!r}. Give a domain such as ob.positive or ob.between(a, b), a "
                "list of domains, or a function of the parameters that returns (low, high)."
            )
        count = sum(map(_size, self.parameters.values()))
        if count > MOST_PARAMETERS:
            raise ModelError(
                f"The model has {count:,} parameters; the limit is {MOST_PARAMETERS}. For many "
                "similar units use ob.hierarchical, and for many cells ob.multinomial."
            )
        object.__setattr__(self, "parameters", dict(self.parameters))
        _ = self.space

    def __repr__(self) -> str:
        fixed = [f"{name}={value:g}" for name, value in self.fixed.items()]
        return f"{self.name}({', '.join([*self.parameters, *fixed])})"

    @property
    def space(self) -> Space:
        """The parameter space."""
        return self.memo.get("space", lambda: Space(self.parameters))

    @property
    def law(self) -> Law:
        """The traced and checked distribution of one observation."""
        return self.memo.get("law", self._trace)

    def _trace(self) -> Law:
        from objbayes.models.law import Law

        return Law(self)

    def fix(self, **values: float) -> Model:
        """Return the model with some parameters or covariates held at known values."""
        for name, value in values.items():
            if name not in self.parameters and name not in self.covariates:
                raise ModelError(
                    unknown_name("parameter", name, [*self.parameters, *self.covariates])
                )
            domain = self.parameters.get(name, real)
            if not isinstance(value, int | float | np.number) or not isinstance(domain, Domain):
                raise ModelError(
                    f"{name} = {value!r} cannot be fixed: give one number for a scalar."
                )
            if not (domain.periodic or domain.low < value < domain.high):
                raise ModelError(f"{name} = {value} is not inside its domain, {domain}.")
        if values.keys() >= self.parameters.keys():
            raise ModelError(
                f"Fixing {', '.join(self.parameters)} leaves nothing to estimate in {self.name}. "
                "Leave at least one parameter free."
            )
        return self.memo.get(
            ("fix", *sorted(values.items())),
            lambda: replace(
                self,
                parameters={k: v for k, v in self.parameters.items() if k not in values},
                covariates=[name for name in self.covariates if name not in values],
                fixed={**self.fixed, **{name: float(value) for name, value in values.items()}},
                linear=None if self.linear and self.linear[0] in values else self.linear,
                information=None,
            ),
        )
