"""The names of a normal hierarchical model's quantities."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.errors import ModelError
from objbayes.hierarchy.formulas import Formula, Linear, Term, read_formula
from objbayes.hierarchy.inputs.units import Units
from objbayes.models.domains import between, positive, real
from objbayes.numerics.arrays import Array

_INDEXED = re.compile(r"(\w+)(?:\[([^\]]*)\])?")


@dataclass(frozen=True, eq=False)
class Names:
    """Looks names up. `exponents` are the tails of `propriety`, and `new` is a new unit's Z."""

    units: Units
    exponents: Array
    diagonal: bool
    labels: Sequence[str] | None = None
    outcomes: Sequence[str] | None = None
    third: Sequence[str] = ()
    new: Array | None = None

    @cached_property
    def coefficients(self) -> list[str]:
        """The names of β, and then of ξ, whose own names are `third`."""
        return [*self.units.coefficients, *(f"xi[{name}]" for name in self.third)]

    @cached_property
    def parameters(self) -> list[str]:
        """The names of the hyperparameters."""
        k, noise = self.units.k, self.units.noise
        names = [*self.coefficients, *(["tau"] if k == 1 else [f"tau[{j}]" for j in range(k)])]
        names += [f"rho[{i},{j}]" for i in range(k) for j in range(i + 1, k) if not self.diagonal]
        if noise and noise.pooled:
            names += ["sigma"] if noise.sd.shape[1] == 1 else [f"sigma[{j}]" for j in range(k)]
        return names + [f"omega[{name}]" for name in self.third]

    @property
    def effects(self) -> list[str]:
        """The names of every unit's θ."""
        m, k = self.units.x.shape
        return [f"theta[{i},{j}]" if k > 1 else f"theta[{i}]" for i in range(m) for j in range(k)]

    def read(self, request: Any) -> Term | Formula:
        """Return what a name, a text of arithmetic or a function of named scalars means."""
        if isinstance(request, str) and isinstance(found := self._find(request.strip()), Term):
            return found
        unit = "[i]" if self.units.k == 1 else "[i,j]"
        choices = [*self.parameters, f"theta{unit}", f"shrinkage{unit}"]
        return read_formula(request, self._find, choices)

    def _find(self, text: str) -> Term | str | None:
        """Return the term of one name, or the arithmetic that it abbreviates."""
        stem, _, last = text.rpartition("[")
        by_outcome = self.units.k > 1 and stem != "beta" and f"{stem}[0]" in self.coefficients
        if by_outcome and text not in self.coefficients:
            text = f"{stem}[{self._position('j', last[:-1])}]"
        if text in self.coefficients:
            return self._coefficient(self.coefficients.index(text))
        if text.startswith("omega[") and text[6:-1] in self.third:
            a = self.third.index(text[6:-1])
            return Term(lambda at: np.sqrt(at.omega[a, a]), positive, 2 * self.exponents.min())
        if not (match := _INDEXED.fullmatch(text)) or match[1] not in self._indexed:
            return None
        name, given = match.groups()
        make, axes = self._indexed[name]
        items = [] if given is None else given.rsplit(",", max(len(axes) - 1, 0))
        if items and not axes:
            raise ModelError(f"{name} takes no index here. Write {name}.")
        if len(items) != len(axes):
            example = ",".join("0" * len(axes))
            raise ModelError(f"{text} needs {len(axes)} index(es), as in {name}[{example}].")
        return make(*map(self._position, axes, items))

    @cached_property
    def _indexed(self) -> dict[str, tuple[Callable[..., Term | str], str]]:
        """What makes each other name's term, and its indices: i is a unit, and j an outcome."""
        j, noise = "j" if self.units.k > 1 else "", self.units.noise
        table: dict[str, tuple[Callable[..., Term | str], str]] = {
            "tau": (self._tau, j),
            "V": (self._v, j + j),
            "I2": (self._i2, j),
            "new": (self._new, j),
            "theta": (self._theta, "i" + j),
            "shrinkage": (self._shrinkage, "i" + j),
        }
        if not self.diagonal:
            table["rho"] = self._rho, "jj"
        if noise:
            axes = ("" if noise.pooled else "i") + ("j" if noise.sd.shape[1] > 1 else "")
            table["sigma"] = self._sigma, axes
        return table

    def _position(self, axis: str, item: str) -> int:
        """Read a position, or a label, which quotes tell from a position."""
        what, count, labels = (
            ("unit", self.units.m, self.labels)
            if axis == "i"
            else ("outcome", self.units.k, self.outcomes)
        )
        item = item.strip()
        if re.fullmatch(r"[0-9]{1,12}", item) and int(item) < count:
            return int(item)
        label = item.strip("'\"")
        if labels and not item.isdigit() and labels.count(label) == 1:
            return labels.index(label)
        named = f", or a label that only one has, such as '{labels[0]}' in quotes" if labels else ""
        raise ModelError(
            f"There is no {what} {item:.60}. Give a position from 0 to {count - 1}{named}."
        )

    def _coefficient(self, place: int) -> Term:
        design = self.units.design
        bears = design[:, :, place].any(0) if place < design.shape[2] else slice(None)
        linear = Linear(np.eye(len(self.coefficients))[place])
        return Term(lambda at: at.beta[place], real, 2 * self.exponents[bears].min(), linear)

    def _tau(self, j: int = 0) -> Term:
        line = ("tau", 0.0) if self.units.k == 1 else None
        return Term(lambda at: np.sqrt(at.v[j, j]), positive, 2 * self.exponents[j], line=line)

    def _v(self, i: int = 0, j: int = 0) -> Term | str:
        if self.units.k == 1:
            return "tau**2"
        if i != j and self.diagonal:
            raise ModelError(f"V is diagonal, so V[{i},{j}] is 0.")
        moments = self.exponents[[i, j]].min()
        return Term(lambda at: at.v[i, j], positive if i == j else real, moments)

    def _rho(self, i: int, j: int) -> Term:
        if i == j:
            raise ModelError(f"rho[{i},{j}] is 1. Give two different outcomes.")
        bound = 1 - 1e-16
        return Term(
            lambda at: (at.v[i, j] / np.sqrt(at.v[i, i] * at.v[j, j])).clip(-bound, bound),
            between(-1, 1),
        )

    def _theta(self, i: int, j: int = 0) -> Term:
        noise, moments = self.units.noise, 2 * self.exponents[j]
        if self.units.seen[i, j]:
            moments += np.inf if noise is None else noise.df.sum() if noise.pooled else noise.df[i]
        linear = Linear(np.zeros(len(self.coefficients)), {i: np.eye(self.units.k)[j]})
        return Term(lambda at: at.theta(i)[j], real, moments, linear)

    def _new(self, j: int = 0) -> Term:
        if self.new is None:
            raise ModelError("A new unit depends on its covariates. Give them to predict().")
        row = np.pad(self.new[j], (0, len(self.third)))
        moments = 2 * self.exponents[j]
        linear = Linear(row, fresh=np.eye(self.units.k)[j])
        return Term(lambda at: row @ at.beta + at.fresh[j], real, moments, linear)

    def _sigma(self, *index: int) -> Term:
        units, noise = self.units, self.units.noise
        assert noise is not None
        i = 0 if noise.pooled else index[0]
        j = index[-1] if noise.sd.shape[1] > 1 else int(units.seen[i].argmax())
        sd = noise.sd[i, min(j, noise.sd.shape[1] - 1)]
        line = ("sigma", float(np.log(sd))) if noise.pooled and units.k == 1 else None
        df = noise.df.sum() if noise.pooled else noise.df[i]
        moments, factor = df + min(1.0, 2 * self.exponents.min()), sd / units.se[i, j]
        return Term(lambda at: factor * np.sqrt(at.cov(i)[j, j]), positive, moments, line=line)

    def _shrinkage(self, i: int, j: int = 0) -> Term | str:
        """The weight that θ's estimate puts on Zβ rather than on the unit's own estimate."""
        if self.units.k > 1:
            if not self.units.seen[i, j]:
                raise ModelError(f"Unit {i} does not report outcome {j}, so nothing is shrunk.")
            return Term(lambda at: 1 - at.gain(i)[j, j])
        noise, log_se = self.units.noise, f"{np.log(self.units.se[i, 0]):.17g}"
        if noise is not None:
            sigma = "sigma" if noise.pooled else f"sigma[{i}]"
            log_se += f" + log({sigma} / {noise.sd[i, 0]:.17g})"
        return f"expit(2 * ({log_se} - log(tau)))"

    def _i2(self, j: int = 0) -> str:
        """The share of tau² in tau² plus the typical variance of Higgins and Thompson."""
        se, unit = self.units.se[self.units.seen[:, j], j], self.units.typical_se[j]
        w = (unit / se) ** 2
        pairs = 2 * w[1:] @ np.cumsum(w)[:-1]  # (Σw)² - Σw², without its cancellation
        typical = (len(w) - 1) * w.sum() / pairs if len(w) > 1 else 1.0
        tau = "tau" if self.units.k == 1 else f"tau[{j}]"
        return f"expit(2 * (log({tau}) - {np.log(unit) + np.log(typical) / 2:.17g}))"
