"""The factors of which closed forms are built. Each is written once, for NumPy and for SymPy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import permutations, product
from types import SimpleNamespace
from typing import Any

import numpy as np

from objbayes.models.domains import Simplex
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array
from objbayes.numerics.symbolic.special import scipy_function

# form(functions, *parameters, *constants)
Form = Callable[..., Any]

_NUMPY = SimpleNamespace(
    exp=np.exp,
    log=np.log,
    one_minus_exp=lambda x: -np.expm1(x),
    trigamma=lambda x: scipy_function("zeta")(2, x),
    bessel_ratio=lambda x: scipy_function("i1e")(x) / scipy_function("i0e")(x),
)


@dataclass(frozen=True)
class Factor:
    """A positive function of some parameters: `form` itself, or exp(form) if `exponential`."""

    form: Form
    names: tuple[str, ...]
    constants: tuple[float, ...] = ()
    exponential: bool = False

    def log(self, values: dict[str, Array]) -> Array:
        """Return the factor's logarithm."""
        value = self.form(_NUMPY, *(values[name] for name in self.names), *self.constants)
        return np.asarray(value if self.exponential else np.log(value))

    def symbolic(self) -> Any:
        """Return `form` in SymPy."""
        import sympy

        functions = SimpleNamespace(
            exp=sympy.exp,
            log=sympy.log,
            one_minus_exp=lambda x: 1 - sympy.exp(x),
            trigamma=lambda x: sympy.polygamma(1, x),
            bessel_ratio=lambda x: sympy.besseli(1, x) / sympy.besseli(0, x),
        )
        return self.form(functions, *map(sympy.Symbol, self.names), *map(exact, self.constants))


def exact(number: float) -> Any:
    """Return a SymPy fraction if `number` is a simple one, and otherwise a float."""
    import sympy

    fraction = Fraction(number).limit_denominator(1000)
    if abs(fraction - number) <= 1e-14 * abs(number):
        return sympy.Rational(fraction.numerator, fraction.denominator)
    return sympy.Float(repr(float(number)), 12)


def boundary_factors(space: Space, names: Sequence[str]) -> list[Factor]:
    """Return the distances of the parameters `names` from the ends of their ranges."""
    found = []
    for name, domain in zip(space.names, space.domains, strict=True):
        if name in names and domain.transformed:
            if np.isfinite(domain.low):
                found.append(Factor(lambda f, x, c: x - c, (name,), (domain.low,)))
            declared = space.parameters.get(name.split("[")[0])
            if isinstance(declared, Simplex):  # what is left of the stick
                earlier = tuple(n for n in space.names if n.split("[")[0] == name.split("[")[0])
                found.append(Factor(lambda f, *x: 1 - sum(x), earlier[: earlier.index(name) + 1]))
            elif np.isfinite(domain.high):
                found.append(Factor(lambda f, x, c: c - x, (name,), (domain.high,)))
    return found


def _halves(f: Any, x: Any) -> Any:
    return f.trigamma(x / 2) - f.trigamma((x + 1) / 2)


_OF_ONE: list[tuple[Form, int]] = [
    (lambda f, x: abs(x), 0),
    (lambda f, x: f.trigamma(x), 0),
    (lambda f, x: x * f.trigamma(x) - 1, 0),
    (lambda f, x, c: x + c, 1),
    (lambda f, x, c: c - x, 1),
    (lambda f, x, c: x - c, 1),
    (lambda f, x, c: x**2 + c, 1),
    (lambda f, x, c: f.one_minus_exp(-c * x), 1),
    (lambda f, x, c: f.exp(x) + c, 1),
    (lambda f, x, c: f.trigamma(c * x), 1),
    (lambda f, x, c: c * x * f.trigamma(c * x) - 1, 1),
    (lambda f, x, c: f.trigamma(x) - f.trigamma(x + c), 1),
    (lambda f, x: _halves(f, x) - 2 * (x + 3) / (x * (x + 1) ** 2), 0),
    (lambda f, x: _halves(f, x) - 2 * (x + 5) / (x * (x + 1) * (x + 3)), 0),
    (lambda f, x: f.bessel_ratio(x), 0),
    (lambda f, x: 1 - f.bessel_ratio(x) / x - f.bessel_ratio(x) ** 2, 0),
    (lambda f, x, b, c: x**2 + b * x + c, 2),
    (lambda f, x, b, c: x**2 - b * x + c, 2),
]
_EXPONENTS: list[Form] = [
    lambda f, x: x,
    lambda f, x: x**2,
    lambda f, x: 1 / x,
    lambda f, x: f.log(x) ** 2,
]
_OF_TWO: list[tuple[Form, int]] = [
    (lambda f, x, y, c: x + c * y, 1),
    (lambda f, x, y, c: x**2 + c * y**2, 1),
    (lambda f, x, y, c: x + c * y**2, 1),
    (lambda f, x, y, c: x * y + c, 1),
    (lambda f, x, y, c: x**2 * y + c, 1),
    (lambda f, x, y, c: x**2 * y**2 + c, 1),
    (lambda f, x, y: f.trigamma(x) - f.trigamma(x + y), 0),
    (
        lambda f, x, y: (
            f.trigamma(x) * f.trigamma(y) - f.trigamma(x + y) * (f.trigamma(x) + f.trigamma(y))
        ),
        0,
    ),
]
SMALL = (1.0, 2.0, 3.0, 0.5)
_CONSTANTS: dict[int, list[tuple[float, ...]]] = {
    0: [()],
    1: [(c,) for c in (*SMALL, 4, 5, 6, 1.5, 1 / 3, 2 / 3, 0.25, 10, 30, 300, 0.1, 0.03, 0.003)],
    2: list(product((1.0, 2.0, 4.0, 8.0), (1.0, 2.0, 3.0, 6.0, 20.0))),
}


def further_factors(names: Sequence[str]) -> Iterator[Factor]:
    """Yield the other factors of one or two of `names`, simplest first, at trial constants."""
    for name in names:
        yield from (Factor(form, (name,), exponential=True) for form in _EXPONENTS)
    for size, forms in ((2, _OF_TWO), (1, _OF_ONE)):
        for (form, count), chosen in product(forms, permutations(names, size)):
            yield from (Factor(form, chosen, constants) for constants in _CONSTANTS[count])
