"""The table of the methods whose coverage can be measured, and how `methods=` becomes them."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from objbayes.api import auto, rules
from objbayes.api.censored import posterior
from objbayes.api.prior import Prior, explicit_density
from objbayes.asymptotics.methods import BAYESIAN, FREQUENTIST
from objbayes.calibration.credible import Posteriors, is_improper, posteriors
from objbayes.calibration.experiment import Method, Trial
from objbayes.calibration.frequentist import asymptotic_limits
from objbayes.calibration.samples import Samples, tail_probabilities
from objbayes.calibration.tally import Limits
from objbayes.calibration.user_functions import interval_limits
from objbayes.errors import ModelError, unknown_name
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.models.space import Space
from objbayes.models.subgroups import involved
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.routes import affordable
from objbayes.priors import wasserman
from objbayes.priors.density import Density

# Each is imported when it is first used, and takes (name, trial, level, rng). Every rule of
# api.rules is a method too.
METHODS = {
    "auto": "api.methods:credible_limits",
    "calibrated": "api.calibrated:calibrated_limits",
    **dict.fromkeys(FREQUENTIST, "calibration.frequentist:asymptotic_limits"),
    **dict.fromkeys(BAYESIAN, "api.methods:approximate_limits"),
    "bootstrap": "calibration.frequentist:bootstrap_limits",
}
_SIMULATING = {"calibrated", "bootstrap"}  # their answers are random, so no enumeration is exact


def solve(prior: Any, quantity: Quantity, likelihood: Likelihood) -> Posteriors:
    """Return the posteriors of a batch, under a `Density` or anything that `prior=` takes.

    What the batch leaves unsolved gets the care of a single fit, with its other routes and priors.
    """
    design = likelihood.design
    choice = prior if isinstance(prior, Density) else explicit_density(design, prior) or str(prior)

    def fit(one: Likelihood) -> tuple[Distribution, Density]:
        marginal: Any = posterior(one, choice, quantity)
        return marginal.distribution, marginal.prior.density

    found = _together(choice, quantity, likelihood)
    improper = {member for member, failure in found.failures.items() if is_improper(failure)}
    return found.completed(likelihood, fit, settled=() if choice == "auto" else improper)


def _together(choice: Density | str, quantity: Quantity, likelihood: Likelihood) -> Posteriors:
    design, count = likelihood.design, len(likelihood.members)
    if isinstance(choice, Density):
        return posteriors(likelihood, quantity, [choice])
    rule = (design.model.default_prior or choice) if choice == "auto" else choice
    if rule == "auto":
        return posteriors(likelihood, quantity, auto.options(design, quantity))
    if rule not in rules.DATA_RULES:
        return posteriors(likelihood, quantity, [rules.derive(design, rule, quantity, likelihood)])
    if rule == "wasserman" and affordable(likelihood, len(design.space)):
        retained, density = wasserman.in_likelihood(likelihood)
        return posteriors(retained, quantity, [density])
    return Posteriors(count, [], {})


def solved(prior: Any, samples: Samples) -> Posteriors:
    """Return the posteriors of a chunk, computing them once for all the methods that want them."""
    key = prior if isinstance(prior, str) else id(prior)
    return samples.memo.get(key, lambda: solve(prior, samples.quantity, samples.likelihood))


def credible_limits(prior: Any, trial: Trial, level: float, rng: np.random.Generator) -> Limits:
    """Return the equal-tailed interval and the median of each posterior."""
    samples: Samples = trial.data
    if isinstance(prior, str):
        likelihood, quantity = involved(samples.likelihood, samples.quantity)
        if likelihood is not samples.likelihood:
            samples = Samples(likelihood, quantity, samples.simulate)
    found = solved(prior, samples)
    return found.limits(tail_probabilities(level), found.cdf(trial.truth))


def approximate_limits(method: str, trial: Trial, level: float, rng: np.random.Generator) -> Limits:
    """Return the limits of an asymptotic approximation to the default posterior."""
    prior = auto.first(auto.options(trial.data.likelihood.design, trial.data.quantity))
    return asymptotic_limits(method, trial, level, rng, prior)


@dataclass(frozen=True)
class Choice:
    """The methods of a study by their labels, with the names and functions among them."""

    methods: dict[str, Method]
    names: set[str]
    functions: list[Callable[..., Any]]  # users' interval functions

    @property
    def simulating(self) -> bool:
        """Say whether a method draws data sets of its own."""
        return bool(self.names & _SIMULATING)


def choose(requests: Any, space: Space, prior: Any = "auto") -> Choice:
    """Read `methods=`: a method, a list of them, or a mapping from labels to them.

    `prior` is the one that "calibrated" starts from.
    """
    if isinstance(requests, Mapping):
        pairs = [(str(label), request) for label, request in requests.items()]
    else:
        listed = requests if isinstance(requests, list | tuple) else [requests]
        pairs = [(_label(request), request) for request in listed]
    if not pairs:
        raise ModelError("methods is empty. Name at least one, such as 'auto' or 'wald'.")
    methods: dict[str, Method] = {}
    functions = []
    for label, request in pairs:
        if label in methods:
            raise ModelError(
                f"Two methods are called {label!r}. Pass a mapping from labels to methods."
            )
        if isinstance(request, str):
            if request not in METHODS and request not in rules.RULES:
                raise ModelError(unknown_name("method", request, [*METHODS, *rules.RULES]))
            function = resolve_name(f"objbayes.{METHODS.get(request, METHODS['auto'])}")
            methods[label] = partial(function, prior if request == "calibrated" else request)
        elif isinstance(request, Prior) or _takes_parameters(request, space):
            methods[label] = partial(credible_limits, request)
        elif callable(request):
            methods[label] = partial(interval_limits, request)
            functions.append(request)
        else:
            raise ModelError(
                f"The method {request!r} is not a name, a Prior, a log prior density of the "
                "parameters, or a function from the data to (low, high)."
            )
    return Choice(methods, {r for _, r in pairs if isinstance(r, str)}, functions)


def _label(request: Any) -> str:
    if isinstance(request, str | Prior):
        return request if isinstance(request, str) else request.rule
    return str(getattr(request, "__name__", "user")).replace("<lambda>", "user")


def _takes_parameters(function: Any, space: Space) -> bool:
    """Tell a log prior from an interval function: its first argument is named as a parameter."""
    try:
        first = next(iter(inspect.signature(function).parameters.values()), None)
    except (TypeError, ValueError):
        return False
    return first is None or first.name in space.parameters or first.kind is first.VAR_KEYWORD
