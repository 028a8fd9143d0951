"""Which of the prior, the posterior and the posterior's moments are finite."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from objbayes.api.fit import Fit
from objbayes.api.presentation import Tabular
from objbayes.api.prior import Prior, QuantityLike, prior
from objbayes.errors import AccuracyError, ImproperPosteriorError, ModelError, unknown_name
from objbayes.output.tables import Table
from objbayes.priors.mass import prior_mass

_WORDS = {True: "finite", False: "infinite", None: "-"}


@dataclass(frozen=True)
class Finding:
    """What is finite for one quantity. None means that the question is void, or undecided."""

    prior: str
    prior_proper: bool | None
    prior_diverges: tuple[str, ...]
    posterior_proper: bool | None
    mean_finite: bool | None
    variance_finite: bool | None
    reason: str | None


@dataclass(frozen=True, repr=False)
class Propriety(Tabular):
    """The findings for each quantity, by name."""

    title: str
    findings: dict[str, Finding]

    def __getitem__(self, name: str) -> Finding:
        if name not in self.findings:
            raise ModelError(unknown_name("quantity", name, self.findings))
        return self.findings[name]

    def table(self) -> Table:
        """Tabulate the findings, with the directions of divergence beneath."""
        rows, notes = [], dict[str, list[str]]()
        for name, found in self.findings.items():
            finite = found.prior_proper, found.posterior_proper
            moments = found.mean_finite, found.variance_finite
            rows.append([name, found.prior, *(_WORDS[x] for x in (*finite, *moments))])
            where = "; ".join(found.prior_diverges)
            for note in filter(None, [where and f"The prior diverges as {where}.", found.reason]):
                notes.setdefault(note, []).append(name)
        header = ["quantity", "prior", "prior mass", "posterior mass", "mean", "variance"]
        lines = [f"{', '.join(names)}: {note}" for note, names in notes.items()]
        return Table(f"Propriety of {self.title}", header, rows, notes=lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as plain Python."""
        return {"quantities": {name: asdict(found) for name, found in self.findings.items()}}

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().html()


def propriety(fit: Fit, of: Sequence[QuantityLike] | QuantityLike | None = None) -> Propriety:
    """Report on the quantities `of`, by default every parameter. Nothing improper is raised."""
    if not isinstance(fit, Fit):
        raise ModelError(f"propriety takes a fit, not {fit!r:.60}. For a prior, see prior.proper.")
    listed: Any = fit.parameters if of is None else of
    requests = listed if isinstance(listed, list | tuple) else [listed]
    return Propriety(fit.title, {fit.quantity(q).name: _examine(fit, q) for q in requests})


def prior_in_use(fit: Fit, of: QuantityLike) -> Prior:
    """Return the prior for a quantity: if none gives a posterior, the first that was tried."""
    choice = fit.prior_choice
    if not isinstance(choice, str):
        return Prior(fit.design, choice)
    try:
        found = fit[of].prior
    except (ImproperPosteriorError, AccuracyError):
        given = {"design" if choice == "auto" else "data": fit}
        return prior(fit.model, choice, of=fit.quantity(of), **given)
    assert isinstance(found, Prior)
    return found


def _examine(fit: Fit, of: QuantityLike) -> Finding:
    used = prior_in_use(fit, of)
    mass = prior_mass(used.design, used.density)
    about = used.rule, mass.proper, mass.divergences
    try:
        marginal = fit[of]
    except ImproperPosteriorError as refusal:
        return Finding(*about, False, None, None, str(refusal))
    except AccuracyError as refusal:
        return Finding(*about, mass.proper or None, None, None, str(refusal))
    return Finding(*about, True, _finite(marginal.mean), _finite(marginal.sd), None)


def _finite(moment: Callable[[], float]) -> bool | None:
    try:
        return math.isfinite(moment())
    except AccuracyError:
        return None
