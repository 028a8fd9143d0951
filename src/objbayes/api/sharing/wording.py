"""The sentences of a report: why a prior was chosen, and a methods paragraph for a paper."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import objbayes
from objbayes.api.fit import Fit
from objbayes.api.marginal import Marginal

_MEANINGS = {
    "reference": (
        "It is the prior that leaves the data the most to say about the quantity of interest, so "
        "each quantity has its own."
    ),
    "jeffreys": (
        "It is the square root of the determinant of the Fisher information, which gives the same "
        "answer in every parametrisation."
    ),
    "independence_jeffreys": "It is the product of each parameter's own Jeffreys prior.",
    "right_haar": "It follows the model's symmetry, which makes invariant intervals cover exactly.",
    "left_haar": "It follows the model's symmetry.",
    "constant": "It is flat in the declared parameters, so it depends on how they were declared.",
    "matching": "It makes credible limits cover at close to their stated rate.",
}
_CITED = {
    "jeffreys": "Jeffreys",
    "independence_jeffreys": "independence Jeffreys",
    "right_haar": "right Haar",
    "left_haar": "left Haar",
    "user": "user-specified",
    "bss": "Berger–Sun–Song",
    "invariant_bss": "unit-invariant Berger–Sun–Song",
    "berger_deely": "Berger–Deely",
}
_KINDS = {
    "hpd": "highest-density credible intervals",
    "lower": "lower credible limits",
    "upper": "upper credible limits",
}


def _listed(items: Iterable[str]) -> str:
    *rest, last = dict.fromkeys(items)
    return f"{', '.join(rest)} and {last}" if rest else last


def reason_for(fit: Any, rule: str) -> str:
    """Say how a prior came to be used, and what it is."""
    if not isinstance(fit, Fit):
        return "It is the prior on the population's mean and on the spread between units."
    if fit.prior_choice != "auto":
        choice = "It was asked for."
    elif rule == "reference":
        choice = "It is the default, and was derived from the model and the design."
    else:
        choice = "It is the first of the default's alternatives that gives a posterior here."
    return f"{choice} {_MEANINGS.get(rule, '')}".strip()


def _model(fit: Any) -> str:
    if not isinstance(fit, Fit):
        predictors = f", with a mean linear in {_listed(fit.covariates)}" if fit.covariates else ""
        estimated = fit.data.noise is not None and not fit.options.plug_in
        variances = "unknown variances" if estimated else "their variances taken as known"
        return (
            f"The estimates from {fit.m:,} units were modelled as normal about each unit's true "
            f"effect, with {variances}, and the true effects as normal{predictors}."
        )
    likelihood, layout = fit.likelihood, fit.design.layout
    design = f" ({layout.description})" if layout and layout.description else ""
    censored = ", allowing for censoring" if likelihood.censored else ""
    return (
        f"The {likelihood.size:,.10g} observations were modelled as independent, with the "
        f"distribution {fit.model!r}{design}{censored}."
    )


def methods_paragraph(
    fit: Any, marginals: Sequence[Marginal], level: float, kind: str, coverage: Mapping[str, Any]
) -> str:
    """Describe the analysis. `coverage` holds what was measured for some of the quantities."""
    rules: dict[str, list[str]] = {}
    for m in marginals:
        rules.setdefault(_CITED.get(m.prior.rule, m.prior.rule.replace("_", " ")), []).append(
            m.name
        )
    priors = "; ".join(f"the {rule} prior for {_listed(names)}" for rule, names in rules.items())
    sentences = [
        _model(fit),
        f"Inference was Bayesian, with {priors}.",
        f"Posteriors were computed by {_listed(m.method for m in marginals)} with objbayes "
        f"{objbayes.__version__}; the estimated numerical error of any posterior probability is "
        f"at most about {max(m.error for m in marginals):.0e}.",
        f"We report posterior medians and {100 * level:g}% "
        f"{_KINDS.get(kind, 'equal-tailed credible intervals')}.",
    ]
    for name, found in coverage.items():
        source, error = f"{found.replicates:,} data sets simulated from", ""
        if found.exact:
            source = "all possible data sets under"
        else:
            error = f" (simulation standard error {100 * found.se:.1f}%)"
        failed = f"; {found.failed:,} gave no interval and count as misses" if found.failed else ""
        sentences.append(
            f"In {source} the fitted model, the equal-tailed interval for {name} had coverage "
            f"{100 * found.coverage:.1f}%{error}{failed}."
        )
    return " ".join(sentences)
