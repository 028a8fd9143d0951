"""The terms in which a posterior's frequentist errors expand, by differences of the information.

Around each point the coordinates x have the quantity first, on its own scale, and are scaled so
that the information is nearly the identity. With i the information and pi the prior in x,

    s = sqrt(i^11),  xi = i^(.1) / s,  sigma = i^-1 - xi xi',  div(v) = d_j(pi v^j) / pi,

and L, the expected third derivatives of the log density, follows from Bartlett's identities.
"""

from functools import cached_property

import numpy as np

from objbayes.calibration.matching import moments
from objbayes.models.design import Design
from objbayes.models.quantities import Quantity
from objbayes.numerics import matrices
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Expr, Program, derivative

STEP = 0.015
_OFFSETS, _WEIGHTS = np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12


class Expansion:
    """The terms for a prior, with log density `log_prior` in u, at the points u of shape (d, P).

    Fields have the axes (outer stencil, inner stencil, P, ...), and each derivative uses up one
    stencil. With `second` false only T1 and the prediction term are available, at far less cost.
    """

    @quietly
    def __init__(
        self,
        design: Design,
        quantity: Quantity,
        log_prior: Expr,
        u: Array,
        step: float = STEP,
        second: bool = True,
    ) -> None:
        self._design, (d, count) = design, u.shape
        star = np.vstack([np.zeros(d), (np.eye(d)[:, None] * _OFFSETS[:, None]).reshape(-1, d)])
        offsets = star[:, None] + (star if second else star[:1])
        distinct, index = np.unique(offsets.reshape(-1, d), axis=0, return_inverse=True)
        index = index.reshape(offsets.shape[:2])
        points, jacobian, self._step = _place(design, quantity, u, distinct, step)
        flat = points.reshape(-1, d).T
        info = moments.information(design, flat).reshape(-1, count, d, d)
        log = stack(Program([log_prior], design.space.u)(*flat), flat[0].shape).reshape(-1, count)
        log += np.linalg.slogdet(np.nan_to_num(jacobian))[1]
        self._u, self._jacobian = points[index[:, 0]], jacobian[index[:, 0]]
        self._info = (jacobian.mT @ info @ jacobian)[index]
        self._inverse = matrices.inverse(self._info)
        self._log = (log - log[index[0, 0]])[index]
        self._s = np.sqrt(self._inverse[..., 0, 0])
        self._xis = self._inverse[..., 0] / self._s[..., None]
        self._xi = self._xis[:, 0]
        self._sigma = self._inverse[:, 0] - self._xi[..., None] * self._xi[..., None, :]

    def _gradient(self, field: Array, axis: int = 1) -> Array:
        """Differentiate over a stencil; the result has the direction on its last axis."""
        arms = np.moveaxis(field, axis, -1)[..., 1:]
        slopes = arms.reshape(*arms.shape[:-1], -1, len(_WEIGHTS)) @ _WEIGHTS
        return np.asarray(slopes / self._step.reshape(-1, *(1,) * (slopes.ndim - axis - 1)))

    def _div(self, vector: Array) -> Array:
        """Return the divergence of a field of shape (outer, P, d)."""
        slope = self._gradient(self._log[:, 0], 0)
        return np.asarray(np.einsum("pjj->p", self._gradient(vector, 0)) + _dot(slope, vector[0]))

    def _in_u(self, vector: Array) -> Array:
        return _times(self._jacobian[0], vector[0]).T

    @cached_property
    def _third(self) -> Array:
        d, j = self._u.shape[-1], self._jacobian
        skew = moments.skewness(self._design, self._u.reshape(-1, d).T).reshape(*j.shape, d)
        skew = np.einsum("opabc,opaj,opbr,opcs->opjrs", skew, j, j, j, optimize=True)
        slopes = self._gradient(self._info)
        return np.asarray((skew - slopes - slopes.swapaxes(-1, -2) - slopes.swapaxes(-1, -3)) / 2)

    @cached_property
    def _twice(self) -> Array:
        """L_jab xi^a xi^b."""
        return np.asarray(np.einsum("opjab,opa,opb->opj", self._third, self._xi, self._xi))

    @cached_property
    def _bend(self) -> Array:
        """The derivative of xi along itself."""
        return _times(self._gradient(self._xis), self._xi)

    @cached_property
    def t1(self) -> Array:
        """T1 = div(xi)."""
        return self._div(self._xi)

    @cached_property
    def e3(self) -> Array:
        """E3 = div(K3 xi), where K3 is L contracted three times with xi."""
        return self._div(_dot(self._twice, self._xi)[..., None] * self._xi)

    @cached_property
    def _rest(self) -> Array:
        """div(sigma L xi xi) - d_j d_r(pi xi^j xi^r) / pi."""
        t1 = np.einsum("opjj->op", self._gradient(self._xis))
        t1 += _dot(self._gradient(self._log), self._xi)
        return self._div(_times(self._sigma, self._twice) - self._bend - t1[..., None] * self._xi)

    @property
    def t2(self) -> Array:
        """T2, the second-order term in the coverage of a posterior quantile."""
        return np.asarray(self.e3 / 6 + self._rest / 2)

    @property
    def hpd(self) -> Array:
        """H, the term for highest-density intervals."""
        return np.asarray((self.e3 + self._rest) / 2)

    @property
    def likelihood_ratio(self) -> Array:
        """Lambda = H + div(B xi), where B is the shift of the posterior from the m.l.e."""
        k1 = np.einsum("opjrs,opj,oprs->op", self._third, self._xi, self._sigma)
        shift = _dot(self._gradient(self._log), self._xi) + k1 / 2
        return np.asarray(self.hpd + self._div(shift[..., None] * self._xi))

    @property
    def s1(self) -> Array:
        """S1 = div(xi xi' grad log s), for local alternatives."""
        return self._div(_dot(self._gradient(np.log(self._s)), self._xi)[..., None] * self._xi)

    @property
    def s2(self) -> Array:
        """S2 = div(sigma grad log s), for local alternatives."""
        return self._div(_times(self._sigma, self._gradient(np.log(self._s))))

    def prediction(self, alpha: float) -> Array:
        """Return n times the excess rate at which a new value passes its upper `alpha` limit."""
        flat = self._u.reshape(-1, self._u.shape[-1]).T
        slope = moments.tail_gradient(self._design, flat, alpha).reshape(self._u.shape)
        return -self._div(_times(self._inverse[:, 0], _times(self._jacobian.mT, slope)))

    @property
    def first_field(self) -> Array:
        """The field (d, P) in u whose product with grad g adds to T1 when g adds to log pi."""
        return self._in_u(self._xi)

    @property
    def second_field(self) -> Array:
        """The same for T2, if T1 is 0 before and after."""
        return self._in_u(_times(self._sigma, self._twice) - self._bend) / 2


def _dot(a: Array, b: Array) -> Array:
    return np.asarray((a * b).sum(-1))


def _times(matrix: Array, vector: Array) -> Array:
    return _dot(matrix, vector[..., None, :])


def _place(
    design: Design, quantity: Quantity, u: Array, offsets: Array, step: float
) -> tuple[Array, Array, Array]:
    """Return u (K, P, d) and du/dx (K, P, d, d) at x = step * offsets, and each point's step."""
    space, (d, count) = design.space, u.shape
    program = design.memo.get(
        ("value and gradient", quantity),
        lambda: Program(
            [quantity.value, *(derivative(quantity.value, x) for x in space.u)], space.u
        ),
    )

    def evaluate(at: Array) -> tuple[Array, Array]:
        parts = stack(program(*np.moveaxis(at, -1, 0)), at.shape[:-1])
        return parts[0], np.moveaxis(parts[1:], 0, -1)

    inverse = matrices.inverse(moments.information(design, u))
    known = np.isfinite(inverse).all((1, 2), keepdims=True)
    root = np.linalg.cholesky(np.where(known, inverse, np.eye(d)))
    value, gradient = evaluate(u.T)
    direction = _times(root.mT, gradient)
    s = np.linalg.norm(direction, axis=1)
    frame = np.concatenate(
        [direction[..., None] / s[:, None, None], np.tile(np.eye(d), (count, 1, 1))], 2
    )
    axes = np.linalg.qr(np.nan_to_num(frame, posinf=0.0, neginf=0.0))[0]
    axes = root @ (axes * np.sign(_dot(axes[..., 0], direction))[:, None, None])
    axes = np.where(known, axes, np.nan)
    # Shorten the steps where one standard error spans a bend of the quantity or of a domain.
    turned = evaluate(u.T + 1e-5 * axes.transpose(2, 0, 1))[1] - gradient
    bend = np.abs(_times(axes.mT, turned)).max((0, 2)) / (1e-5 * s)
    curved = np.array([domain.transformed for domain in space.domains])
    steps = step / np.maximum(np.abs(axes[:, curved]).max((1, 2), initial=1.0), 1.5 * bend)
    x = offsets[:, None] * steps[:, None]
    points = u.T + _times(axes, x)
    for _ in range(6):
        reached, gradient = evaluate(points)
        slope = _dot(gradient, axes[..., 0])
        points += ((s * x[..., 0] - (reached - value)) / slope)[..., None] * axes[..., 0]
    slopes = _times(axes.mT, evaluate(points)[1])
    change = -slopes / slopes[..., :1]
    change[..., 0] = s / slopes[..., 0] - 1
    jacobian = axes + axes[..., :1] * change[..., None, :]
    return np.where(np.isfinite(points), points, u.T), jacobian, steps
