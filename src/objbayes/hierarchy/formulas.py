"""Arithmetic on named quantities, of which a model may have too many to declare them all."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.errors import ModelError, unknown_name
from objbayes.models.domains import Domain, real
from objbayes.models.model import Model
from objbayes.models.quantities import LONGEST_TEXT, Quantity, Scope
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.symbolic import Expr, Program, affine_slopes
from objbayes.posterior.empirical import Empirical, from_points

DRAWS, REPLICATES = 2**16, 32  # of independent draws, and the sets whose spread gives their error
# A name in backticks, or a word with any indices that is not a function.
_TOKEN = re.compile(r"`[^`]*`|(?<![\w.])[^\W\d]\w*+(?:\[[^\]]*\])*+(?!\s*\()")


@dataclass(frozen=True, eq=False)
class Linear:
    """A linear function of the coefficients, the units' θ and a new unit's departure from Zβ."""

    coefficients: Array
    effects: Mapping[int, Array] = field(default_factory=dict)
    fresh: Array | None = None


@dataclass(frozen=True)
class Term:
    """A named quantity. Its moments exist below the order `moments`, if that is known.

    It is `linear` in β and θ, or its logarithm is `line` = (name, offset): one of the variables of
    quadrature plus a constant, or it is known only by its `value` at each draw.
    """

    value: Callable[[Any], Array]
    domain: Domain = real
    moments: float | None = None
    linear: Linear | None = None
    line: tuple[str, float] | None = None


@dataclass(frozen=True)
class Formula:
    """A `quantity` of the unconstrained coordinates `u` of some terms."""

    terms: Sequence[Term]
    u: Sequence[Expr]
    quantity: Quantity
    evaluate: Callable[[Sequence[Array]], Array]

    def value(self, values: Any) -> Array:
        """Return the quantity at each draw."""
        return self.evaluate([term.value(values) for term in self.terms])

    @cached_property
    def affine(self) -> tuple[list[float], float] | None:
        """The slopes and offset of the quantity's own coordinate, if that is affine in u."""
        if (slopes := affine_slopes(self.quantity.v, self.u)) is None:
            return None
        offset = Program([self.quantity.v], self.u)(*np.zeros(len(self.u)))[0]
        return slopes, float(offset)

    @cached_property
    def linear(self) -> Linear | None:
        """The same less its offset, if every term is linear in β and θ."""
        parts = [term.linear for term in self.terms if term.linear is not None]
        if self.affine is None or len(parts) < len(self.terms):
            return None
        pairs, effects = list(zip(self.affine[0], parts, strict=True)), dict[int, Array]()
        for slope, part in pairs:
            for row, w in part.effects.items():
                effects[row] = effects.get(row, 0.0) + slope * w
        fresh = [slope * part.fresh for slope, part in pairs if part.fresh is not None]
        coefficients = np.sum([slope * part.coefficients for slope, part in pairs], 0)
        linear = Linear(coefficients, effects, np.sum(fresh, 0) if fresh else None)
        if not any(np.any(w) for w in (coefficients, linear.fresh, *effects.values())):
            raise ModelError(f"{self.quantity.name} is constant: its names mean the same thing.")
        return linear

    def sampled(self, v: Array, replicates: int = REPLICATES) -> Empirical:
        """Return the distribution from draws of the quantity's own coordinate."""
        if (share := np.isnan(v).mean()) > 0:
            raise ModelError(
                f"{self.quantity.name} is undefined with posterior probability {share:.2g}, so it "
                "has no interval. Ask for a quantity that exists at every value of the parameters."
            )
        v = v.reshape(-1, replicates)
        return from_points(v, np.full(v.shape, 1 / v.size), self.quantity.scale, chains=True)


def as_list(of: Any) -> list[Any]:
    """Return the quantities of an argument that may hold one, several or none."""
    return [] if of is None else list(of) if np.iterable(of) and not isinstance(of, str) else [of]


def read_formula(
    request: Any, find: Callable[[str], Term | str | None], choices: Sequence[str]
) -> Formula:
    """Read a text, or a function of named scalars.

    `find(name)` gives a name's term, or the arithmetic that it abbreviates.
    """
    terms: dict[str, Term] = {}

    def quote(match: re.Match[str]) -> str:
        if (found := find(name := match[0].strip("`"))) is None:
            raise ModelError(unknown_name("quantity", name, choices))
        if isinstance(found, str):
            return f"({_TOKEN.sub(quote, found)})"
        terms[name] = found
        return name if name.isidentifier() else f"`{name}`"

    text = request
    if callable(request):
        for name in inspect.signature(request).parameters:
            if not isinstance(found := find(name), Term):
                raise ModelError(unknown_name("argument of the quantity", name, choices))
            terms[name] = found
    elif not isinstance(request, str) or len(request) > LONGEST_TEXT:
        raise ModelError(
            f"A quantity is a function, or a text of up to {LONGEST_TEXT} characters such as "
            f"{choices[0]!r}, not {request!r:.60}."
        )
    elif re.search(r"\b(quantile|cdf|sf|return_level)\s*\(", request):
        raise ModelError(f"{request!r} belongs to ob.fit. Here, use a posterior's own ppf or cdf.")
    else:
        text = _TOKEN.sub(quote, request)
    if not terms:
        raise ModelError(unknown_name("quantity", request, choices))
    model = Model(float, {name: term.domain for name, term in terms.items()})
    space = model.space
    quantity = Scope(space, model, None).quantity(text)
    if isinstance(request, str):
        quantity = replace(quantity, name=request)
    program = Program([quantity.value], space.u)

    @quietly
    def evaluate(values: Sequence[Array]) -> Array:
        return np.asarray(program(*space.unconstrain(dict(zip(terms, values, strict=True))))[0])

    return Formula(list(terms.values()), space.u, quantity, evaluate)
