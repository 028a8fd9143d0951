"""What a report says, section by section. A part that cannot be computed is said to be missing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import objbayes
from objbayes.api import rivals
from objbayes.api.fit import Fit
from objbayes.api.marginal import Marginal
from objbayes.api.sharing import pictures
from objbayes.api.sharing.wording import methods_paragraph, reason_for
from objbayes.errors import ModelError, ObjbayesError
from objbayes.output.page import Page, latex_text, picture
from objbayes.output.plots import densities, forests
from objbayes.output.tables import Table, significant

MOST_EXAMINED = 4  # quantities whose sensitivity and coverage are reported


@dataclass
class _Report:
    fit: Any
    requests: Sequence[Any]
    level: float
    kind: str
    page: Page
    studies: dict[str, Any] = field(default_factory=dict)

    @property
    def marginals(self) -> list[Marginal]:
        return [self.fit[request] for request in self.requests]

    def attempt(self, what: str, make: Callable[[], Any]) -> Any:
        try:
            return make()
        except ObjbayesError as refusal:
            self.page.paragraph(f"{what} is left out. {refusal}")
            return None


def _answer(report: _Report) -> None:
    fit, level = report.fit, report.level
    report.page.heading("Answer")
    for m in report.marginals[:MOST_EXAMINED]:
        median, low, high = significant([m.median(), *m.interval(level, report.kind)], 4)
        one_sided = {"lower": f"above {low}", "upper": f"below {high}"}
        report.page.paragraph(
            f"{m.name} lies {one_sided.get(report.kind, f'between {low} and {high}')} with "
            f"probability {100 * level:g}%. Its median is {median}."
        )
    report.page.table(fit.summary(report.requests, level, report.kind))


def _pictures(report: _Report) -> None:
    fit, level = report.fit, report.level
    report.page.heading("Pictures")
    wanted: list[tuple[str, Callable[..., Any], float]] = [
        (f"The posterior of {m.name}", partial(pictures.posterior, m, level, report.kind), 3.5)
        for m in report.marginals[: pictures.MOST_PANELS]
    ]

    def add(what: str, kind: str, height: float = 3.5, **options: Any) -> None:
        wanted.append((what, lambda ax: fit.plot(kind, ax=ax, **options), height))

    if isinstance(fit, Fit):
        add("The probability plot", "probability", level=level)
        if any("return_level" in m.name for m in report.marginals):
            add("The return-level plot", "return_level", level=level)
        if len(fit.design.space) == 2:
            add("The joint posterior", "joint")
    else:
        for j in range(fit.k):
            add("The forest plot", "forest", forests.height(fit.m + 2), level=level, outcome=j)
            add("The shrinkage plot", "shrinkage", outcome=j)
    drawn = [report.attempt(what, partial(picture, draw, what, h)) for what, draw, h in wanted]
    report.page.pictures(filter(None, drawn))


def _priors(report: _Report) -> None:
    page = report.page
    page.heading("The prior, and why it was chosen")
    groups: dict[tuple[Any, ...], list[Marginal]] = {}
    for m in report.marginals:
        key = (m.prior.rule, getattr(m.prior, "latex", None), m.prior.notes)
        groups.setdefault(key, []).append(m)
    for (rule, latex, notes), members in groups.items():
        prior: Any = members[0].prior
        names = ", ".join(m.name for m in members)
        page.paragraph(
            " ".join([f"For {names}: the {rule} prior.", reason_for(report.fit, rule), *notes])
        )
        if latex:
            page.formula(rf"\pi \propto {latex}", f"proportional to {prior.formula}")
        elif isinstance(report.fit, Fit):
            page.paragraph("No closed form was found for it, so it is computed numerically.")


def _sensitivity(report: _Report) -> None:
    page, images = report.page, []
    page.heading("Sensitivity to other priors")
    for request, own in zip(report.requests[:MOST_EXAMINED], report.marginals, strict=False):
        found = rivals.posteriors(report.fit, request)
        curves = {rule: m for rule, m in found.items() if isinstance(m, Marginal)}
        ends, rows = own.interval(report.level, report.kind), []
        for rule, m in curves.items():
            median, low, high = significant([m.median(), *m.interval(report.level, report.kind)], 4)
            held = m.cdf(ends.high) - m.cdf(ends.low)
            rows.append([rule, median, f"({low}, {high})", f"{100 * held:.1f}%"])
        header = [
            "prior",
            "median",
            f"{100 * report.level:g}% interval",
            "in the answer's interval",
        ]
        notes = [f"{rule}: {why}" for rule, why in found.items() if rule not in curves]
        page.table(Table(own.name, header, rows, [1, 3], notes))
        if len(curves) > 1:
            draw = partial(densities.overlay, name=own.name, curves=curves)
            images.append(picture(draw, f"The posterior of {own.name} under each prior"))
    page.pictures(images)


def _usual_replicates(fit: Any) -> int:
    """Choose a number of data sets that takes seconds: each further parameter costs far more."""
    if not isinstance(fit, Fit):
        return 1000 if fit.k == 1 else 0
    work = min(fit.likelihood.size, 1e6) * 30 ** min(len(fit.design.space), 6)
    return next((count for count in (2000, 500, 200) if count * work <= 4e8), 0)


def _coverage(report: _Report, replicates: int | None, rng: Any) -> None:
    page, images = report.page, []
    page.heading("Coverage on this design")
    replicates = _usual_replicates(report.fit) if replicates is None else replicates
    if not replicates:
        page.paragraph(
            "Coverage was not measured: it was turned off, or is slow for a fit of this size. To "
            "measure it, pass replicates=1000 to report()."
        )
        return
    page.paragraph(
        "Data sets like this one were generated from the fitted model and analysed in the same "
        "way. The figures are for equal-tailed intervals, with simulation errors in brackets. "
        "Below and above say where the true value fell, and the cdf gap is the largest error in "
        "the coverage of a one-sided limit at any level."
    )
    for request, m in zip(report.requests[:MOST_EXAMINED], report.marginals, strict=False):
        options = {"level": report.level, "replicates": replicates, "rng": rng, "progress": False}
        run = partial(report.fit.coverage, request, **options)
        if study := report.attempt(f"The coverage for {m.name}", run):
            report.studies[m.name] = study[study.methods[0]]
            page.table(study.summary())
            draw = partial(pictures.coverage, study, None)
            images.append(picture(draw, f"The coverage for {m.name}"))
    page.pictures(images)


def page(
    fit: Any, of: Any, level: float, kind: str, title: str | None, replicates: int | None, rng: Any
) -> str:
    """Return the report on a fit or a hierarchical fit, as HTML."""
    if replicates is not None and (not isinstance(replicates, int) or replicates < 0):
        raise ModelError(f"replicates is {replicates!r}. Give a whole number, or 0 for none.")
    requests = pictures.quantities(fit, of)
    report = _Report(fit, requests, level, kind, Page(str(title or fit.title)))
    _answer(report)
    _pictures(report)
    _priors(report)
    _sensitivity(report)
    _coverage(report, replicates, rng)
    if len(requests) > MOST_EXAMINED:
        report.page.paragraph(f"Only the first {MOST_EXAMINED} quantities were examined.")
    text = methods_paragraph(fit, report.marginals, level, kind, report.studies)
    report.page.heading("Methods")
    report.page.paragraph(text)
    report.page.source("The same paragraph for LaTeX", latex_text(text))
    return report.page.html(f"Made by objbayes {objbayes.__version__}.")
