"""The posterior of one quantity under other priors than the fit's own."""

from collections.abc import Mapping
from typing import Any

from objbayes.api.fit import Fit
from objbayes.api.marginal import Marginal
from objbayes.errors import ObjbayesError

_USUAL = ("reference", "jeffreys", "right_haar", "constant")
_USUAL_HYPERPRIORS = ("bss", "reference", "berger_deely", "constant")


def _refit(fit: Any, prior: Any) -> Any:
    return (
        Fit(fit.likelihood, prior, fit.setting) if isinstance(fit, Fit) else fit.with_prior(prior)
    )


def posteriors(fit: Any, of: Any, priors: Any = None) -> dict[str, Marginal | ObjbayesError]:
    """Return the posterior under each of `priors`, a list or a mapping from labels.

    By default they are the fit's own and the usual rules, of which a refusal is kept, not raised.
    """
    if priors is not None:
        if isinstance(priors, Mapping):
            return {str(label): _refit(fit, prior)[of] for label, prior in priors.items()}
        listed = [_refit(fit, p)[of] for p in ([priors] if isinstance(priors, str) else priors)]
        rules = [m.prior.rule for m in listed]
        return {
            rule if rules.count(rule) == 1 else f"{rule} {i + 1}": listed[i]
            for i, rule in enumerate(rules)
        }
    found: dict[str, Marginal | ObjbayesError] = {fit[of].prior.rule: fit[of]}
    for rule in _USUAL if isinstance(fit, Fit) else _USUAL_HYPERPRIORS:
        if rule not in found:
            try:
                found[rule] = _refit(fit, rule)[of]
            except ObjbayesError as refusal:
                found[rule] = refusal
    return found
