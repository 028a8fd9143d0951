"""The posterior density of the variances for any number of outcomes, with θ and β integrated out.

A state maps names to arrays whose last axis runs over chains. "V" and "Omega" have log eigenvalues
("V.log") and eigenvectors ("V.vectors"), "lambda.log" is the scale of the prior π(β), and "cov"
holds the packed Σ_i if they are unknown. "gram" and "base" keep the part that depends on V.
"""

from dataclasses import replace

import numpy as np

from objbayes.hierarchy import algebra
from objbayes.hierarchy.hyperpriors.base import Hyperprior, Point
from objbayes.hierarchy.normal.conditionals import Conditionals
from objbayes.hierarchy.normal.frame import Frame
from objbayes.hierarchy.normal.variances import Variances, marginal_weights
from objbayes.numerics.arrays import Array

State = dict[str, Array]
SINGULAR = 1e-14  # matrices nearer than this to singular are not visited
_SAFE = 25.0  # up to this log eigenvalue, none is so near


def taken(state: State, chains: Array) -> State:
    """Return a copy of some of the chains."""
    return {name: part.take(chains, -1) for name, part in state.items()}


class CollapsedDensity:
    """Evaluates the log posterior. With a third level, the frame's coefficients end with ξ."""

    def __init__(self, frame: Frame, prior: Hyperprior) -> None:
        stretch = prior.stretch
        if prior.basis is not None:
            stretch = np.append(np.zeros(len(frame.origin)), stretch)
            frame = self._add_third_level(frame, prior.basis)
        self.frame, self.prior = frame, prior
        self.m, self.k, self.size = frame.design.shape
        rows, columns, _ = algebra.packing(self.k)
        self.cov = frame.cov[:, rows, columns].T[:, :, None]
        self.seen = None if frame.seen.all() else frame.seen.T[:, :, None]
        variances = np.where(frame.seen, frame.cov.diagonal(0, 1, 2), np.inf)
        self._least_cov = np.diag(variances.min(0))[:, :, None]

        # The normal equations are linear in the entries of the (Σ_i + V)⁻¹.
        data = np.concatenate([frame.design, frame.y], axis=2).T
        first, second, self._place = algebra.packing(self.size + 1)
        halved = np.where(rows == columns, 0.5, 1.0)[:, None]
        self._products = np.array(
            [
                (halved * (data[a][rows] * data[b][columns] + data[a][columns] * data[b][rows]))
                for a, b in zip(first, second, strict=True)
            ]
        ).reshape(len(first), -1)

        self.shrunk = np.count_nonzero(stretch)
        terms = stretch[:, None] * np.hstack([frame.transform, -frame.origin])
        self.penalty = (terms.T @ terms)[:, :, None]

    def _add_third_level(self, frame: Frame, basis: Array) -> Frame:
        """Append ξ, and prepare the map from ξ and standard normal departures to coefficients."""
        from scipy.linalg import block_diag

        p, size = len(basis), len(frame.origin)
        origin = frame.origin.reshape(-1, p).mean(0)[:, None]
        spread = np.tile(np.eye(p), (size // p, 1))
        back, plain = np.linalg.inv(frame.transform), np.linalg.inv(basis)
        self._departures = back.reshape(size, -1, p) @ plain
        self._fixed = np.zeros((size + p + 1, size + p + 1))
        self._fixed[:size, size:] = back @ np.hstack(
            [spread @ plain, frame.origin - spread @ origin]
        )
        self._fixed[size:, size:] = block_diag(plain, 1.0)
        return replace(
            frame,
            design=np.pad(frame.design, [(0, 0), (0, 0), (0, p)]),
            origin=np.vstack([frame.origin, origin]),
            transform=block_diag(frame.transform, np.eye(p)),
        )

    def diagonal(self, name: str) -> bool:
        """Say whether the matrix `name` keeps its axes."""
        return name == "V" and self.prior.diagonal

    def covariance(self, state: State, name: str = "V") -> Array:
        """Return V or Ω, of shape (k, k, chains), in standardised terms."""
        return algebra.compose(state[f"{name}.log"], state[f"{name}.vectors"])

    def refresh(self, state: State) -> None:
        """Recompute what depends on V and Σ."""
        v = self.covariance(state)
        weights, det = marginal_weights(state.get("cov", self.cov), v[:, :, None], self.seen)
        log_det = np.log(det).sum(0)
        state["gram"] = self._products @ weights.reshape(-1, weights.shape[2])
        point = Point(state["V.log"], v, weights, np.ones(self.m), log_det, state["V.vectors"])
        state["base"] = self.prior.log(point) - 0.5 * log_det
        if state["V.log"].max() > _SAFE:
            state["base"][~(self.conditioning(v) > SINGULAR)] = np.nan

    def conditioning(self, v: Array) -> Array:
        """Return the least share of a variance in Σ + V that other outcomes do not explain."""
        total = v + self._least_cov
        variances = total.diagonal().T.copy()
        algebra.eliminate(total, len(total))
        return np.asarray((total.diagonal().T ** 2 / variances).min(0))

    def _equations(self, state: State) -> tuple[Array, Array, Array | None]:
        """Return the normal equations with the priors in them, the rest's log, and their map."""
        gram, log = state["gram"][self._place], state["base"]
        if self.shrunk:
            inverse = np.exp(-state["lambda.log"][0])
            gram += self.penalty * inverse
            log = log - 0.5 * ((self.shrunk - 1) * state["lambda.log"][0] + inverse)
        if self.prior.basis is None:
            return gram, log, None
        root = (state["Omega.vectors"] * np.exp(0.5 * state["Omega.log"])).transpose(2, 0, 1)
        count, p, size = len(root), len(self.prior.basis), len(self._departures)
        mapping = np.tile(self._fixed, (count, 1, 1))
        departures = self._departures.reshape(-1, p) @ root
        mapping[:, :size, :size] = departures.reshape(count, size, size)
        gram = mapping.swapaxes(1, 2) @ np.ascontiguousarray(gram.transpose(2, 0, 1)) @ mapping
        gram[:, range(size), range(size)] += 1
        log = log + state["Omega.log"].sum(0) / (2 * p)
        return np.ascontiguousarray(gram.transpose(1, 2, 0)), log, mapping.transpose(1, 2, 0)

    def log(self, state: State) -> Array:
        """Return the log density of a refreshed state; NaN where it cannot be computed."""
        gram, log, _ = self._equations(state)
        rounding = 1e-13 * gram[-1, -1]
        information = algebra.eliminate(gram, self.size)
        log = log - 0.5 * gram[-1, -1] - (0 if self.prior.informed_by_coefficients else information)
        return np.where((log < np.inf) & (rounding < 1 + gram[-1, -1]), log, np.nan)

    def conditionals(self, state: State) -> Conditionals:
        """Return the posteriors of the coefficients and θ at each member of a refreshed state."""
        gram, _, mapping = self._equations(state)
        algebra.eliminate(gram, self.size)
        centre, axes = algebra.solution(gram)
        omega = None
        if mapping is not None:
            plain = self._fixed[len(self._departures) : -1, len(self._departures) : -1]
            omega = np.einsum("ab,bcn,dc->adn", plain, self.covariance(state, "Omega"), plain)
            centre = algebra.apply(mapping[:-1, :-1], centre) - mapping[:-1, -1]
            axes = np.einsum("abn,bcn->acn", mapping[:-1, :-1], axes)
        v, count = self.covariance(state)[..., None], centre.shape[1]
        variances = Variances(self.frame, v, drawn=state.get("cov"), omega=omega)
        weight = np.full((1, count, 1), 1 / count)
        return Conditionals(variances, weight, centre[..., None], axes[..., None])
