"""Reference priors for models whose Fisher information does not exist.

Proposition 0.1 of the chapter takes the limit of exp E log pi*(theta | k observations). Here that
limit is taken analytically. Where the density jumps at a moving end of its support, the data trap
theta in an interval whose two sides are exponential with rates k * a and k * b, and the limit is

    |a - b| * exp(digamma(1 + min(a, b) / |a - b|)).

Directions that move no end are estimated as in a regular model in which the ends are known.
"""

import numpy as np

from objbayes.errors import NoPriorError
from objbayes.models.design import Design
from objbayes.models.edges import Edges
from objbayes.models.form import Form
from objbayes.models.groups import affine_group
from objbayes.models.kinks import interior_jumps
from objbayes.models.law import Law
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, logsumexp, quietly, scatter
from objbayes.numerics.separable import term
from objbayes.numerics.symbolic import affine_slopes, constant
from objbayes.numerics.symbolic.expression import ordered
from objbayes.numerics.symbolic.functions import absolute, maximum
from objbayes.priors.density import Density
from objbayes.priors.jumps import between_ends, log_prior_of_jumps

_JUMP_ERROR = 1e-5
_FAR = 12.0  # in u


def is_regular(design: Design) -> bool:
    """Say whether the Fisher information describes the model, at least in part of its space."""
    return design.model.memo.get("regular", lambda: _is_regular(design.model.law))


def require_regular(design: Design, rule: str) -> None:
    """Refuse a rule that needs the Fisher information, if the model has none."""
    if not is_regular(design):
        raise NoPriorError(
            f"{design.model!r} has no {rule} prior: its density has an edge that moves with the "
            "parameters, so the Fisher information does not exist. Use prior='reference'."
        )


@quietly
def _is_regular(law: Law) -> bool:
    form = law.form
    if form.atoms:
        return False
    if form.model.information is not None or not (form.moving or _has_seam(form)):
        return True
    if _jumps_inside(form):
        return False
    if form.moving and not form.discrete:
        return not np.isfinite(_edges(law).powers).any()
    # Any other jump gives the score a mean, or leaves it no variance.
    return bool((law.information_root(_trials(form))[1] < 1e-2).any())


def _trials(form: Form) -> Array:
    return np.vstack([0.7 * scatter(len(form.u), 3), 1.5 + scatter(len(form.c), 3)])


def _jumps_inside(form: Form) -> bool:
    return not form.is_vector and bool(interior_jumps(form, _trials(form))[0].any())


def _has_seam(form: Form) -> bool:
    """Say whether continuous data meet the parameters in an operation that may jump."""
    return not form.discrete and any(
        node.op is not None
        and node.op.smooth is False
        and node.op not in (absolute, maximum)
        and node.depends_on(*form.z)
        and node.depends_on(*form.u)
        for node in ordered([form.logpdf])
    )


def _edges(law: Law) -> Edges:
    return law.form.model.memo.get("edges", lambda: Edges(law))


def special_prior(design: Design, quantity: Quantity) -> Density | None:
    """Return a non-regular model's reference prior, unless it must be built from `log_rates`."""
    if _has_fixed_limits(design):
        return None
    linear = affine_slopes(quantity.v, design.space.u) is not None
    if (linear or len(design.space) == 1) and affine_group(design) is not None:
        # Every step is a pure location or scale problem, for which the limit is known exactly.
        return Density("reference", constant(0))
    if design.identical and len(design.space) == 1 and _only_jumps(design.model.law):
        return _jumping_prior(design)
    return None


def _has_fixed_limits(design: Design) -> bool:
    scheme = design.scheme
    return bool(scheme and (np.isfinite(scheme.limits).any() or np.isfinite(scheme.window).any()))


def _only_jumps(law: Law) -> bool:
    """Say whether the density jumps inside its support, and any irregular end is a jump too."""
    return _jumps_inside(law.form) and (
        not law.form.moving or set(_edges(law).powers.tolist()) <= {0, np.inf}
    )


def _jumping_prior(design: Design) -> Density:
    law = design.model.law

    @quietly
    def log_prior(u: Array) -> Array:
        (velocity,), below, above = interior_jumps(law.form, u)
        ahead, behind = np.abs(velocity) * np.where(velocity > 0, [above, below], [below, above])
        if law.form.moving and _edges(law).powers.min() == 0:
            ends = _edges(law).rates(u)[:, :, 0].T
            ahead, behind = np.vstack([ahead, ends.clip(0)]), np.vstack([behind, (-ends).clip(0)])
        return np.where(np.abs(u[0]) < _FAR, log_prior_of_jumps(ahead.T, behind.T), np.nan)

    log = term(log_prior, np.array([0.2]), [0], design.space.u)
    if log.value is not None and np.isnan(log.value):
        raise _unknown(design, "its jump is too slight to be resolved")
    return Density("reference", log, error=_JUMP_ERROR)


def _require_edges(design: Design) -> None:
    """Refuse the kinds of irregularity for which the limit is not known."""
    law = design.model.law
    if _has_fixed_limits(design):
        cause = "the design censors or truncates it at fixed limits"
    elif law.form.atoms:
        cause = "its points move, but not by a shift or a change of scale"
    elif law.form.discrete:
        cause = "the range of its counts moves"
    elif not law.form.moving or _jumps_inside(law.form):
        cause = "it jumps inside its support, which is solved only for one parameter and sample"
    elif not design.identical:
        cause = "the ends of its support differ between rows"
    elif np.isnan(powers := _edges(law).powers).any():
        cause = "the steepness of its edge varies with the parameters"
    elif powers[0] == powers[1] and powers[0] not in (0, 1):
        cause = f"it behaves like a power {powers[0]:.3g} of the distance at both ends"
    else:
        return
    raise _unknown(design, cause)


def _unknown(design: Design, cause: str) -> NoPriorError:
    return NoPriorError(
        f"The reference prior of the non-regular {design.model!r} is not known: {cause}. Use "
        "prior='auto', or give a prior of your own."
    )


@quietly
def log_rates(design: Design, u: Array, jacobian: Array) -> Array:
    """Return the log precision of each coordinate, given the earlier ones but not the later ones.

    This takes the place of log sqrt(h_j), for coordinates in which du/dw is `jacobian` (P, d, d).
    From the last coordinate to the first, each is pinned by an end of the support that it moves
    and no later one has used, or else by its score.
    """
    _require_edges(design)
    law, d = design.model.law, len(u)
    edges = _edges(law)
    rates = edges.rates(u)
    ends, sizes = rates @ jacobian, np.linalg.norm(np.abs(rates) @ np.abs(jacobian), axis=1)
    scores = law.information_root(u)[0] @ jacobian if d > 1 else np.zeros_like(jacobian)
    out = np.empty(u.shape)
    for j in reversed(range(d)):
        size = np.linalg.norm(ends[:, :, j], axis=1)
        pinned = (size > 1e-9 * sizes[:, j]) | (d == 1)
        precision = between_ends(ends[:, :, j]) if edges.powers.min() == 0 else size
        out[j] = np.log(np.where(pinned, precision, np.linalg.norm(scores[:, :, j], axis=1)))
        # Earlier coordinates are accompanied by the change in this one that best hides them.
        share = np.where(pinned[:, None], _regression(ends, j), _regression(scores, j))[:, None]
        scores = scores - scores[:, :, j, None] * share
        ends = ends - ends[:, :, j, None] * share * pinned[:, None, None]
    # Far out, an end is known to too few digits for the density to be followed up to it.
    standard = law.standardised(u)[0]
    low, high = law.bounds(standard)
    resolved = ~(high - low < 1e-7 * np.abs(low))
    if d > 1:
        resolved &= np.abs(logsumexp(law.rule(standard).log_weight)) < 1e-8
    return np.where(resolved & np.isfinite(out), out, np.nan)


def _regression(columns: Array, j: int) -> Array:
    products = (columns * columns[:, :, j, None]).sum(1)
    return np.asarray(products / products[:, j, None])
