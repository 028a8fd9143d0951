"""Highest-density regions of several quantities together."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from objbayes.errors import ModelError
from objbayes.models.quantities import Quantity
from objbayes.models.scales import V
from objbayes.numerics.arrays import Array, logsumexp, quietly, stack
from objbayes.numerics.curves import stretch, unstretch
from objbayes.numerics.diagnostics import margin, replicate_error
from objbayes.numerics.symbolic import Program, derivative
from objbayes.posterior.collapsed import Collapsed
from objbayes.posterior.density import in_blocks
from objbayes.posterior.gaussian import polynomial_in
from objbayes.posterior.importance import Sample
from objbayes.posterior.sampled import coordinate, v_at
from objbayes.posterior.sampling import Sampler
from objbayes.posterior.target import Target

_KERNELS = 1024
_GRID = 201


class Landscape:
    """Ranks the values of some quantities by their joint posterior density.

    The density is exact if they are all the parameters, or linear in a Gaussian block; otherwise
    it is a kernel estimate. A region's probability is measured, so it is right in every case.
    """

    @quietly
    def __init__(self, source: Sampler, quantities: Sequence[Quantity]) -> None:
        self._source, self.quantities = source, quantities
        likelihood = source.target.likelihood
        self._sample = sample = next(source.samples())
        self._v = np.array([coordinate(likelihood, q, sample) for q in quantities])
        self._live = np.isfinite(self._v).all(0) & (sample.weights > 0)
        names = ", ".join(q.name for q in quantities)
        if (lost := sample.weights[~self._live].sum()) > 1e-4:
            raise ModelError(
                f"One of {names} is infinite or at the end of its range with probability "
                f"{lost:.2g}, so they have no joint density. Choose other quantities."
            )
        v, weights = self._v[:, self._live], sample.weights[self._live]
        low, self._centre, high = np.quantile(
            v, [0.16, 0.5, 0.84], axis=1, weights=weights, method="inverted_cdf"
        )
        # Far points are drawn in, so that the shape exists even where the variance does not.
        unit = (high - low)[:, None] / 2
        white = (v - self._centre[:, None]) / unit
        values, axes = np.linalg.eigh((white * (weights / (1 + (white**2).mean(0)))) @ white.T)
        if not values[0] > 1e-13 * values[-1]:
            raise ModelError(f"One of {names} is fixed by the others. Leave it out of the region.")
        self._root = unit * axes * np.sqrt(values / values.mean())

    @cached_property
    def _linear(self) -> tuple[Array, Array] | None:
        """The offsets and slopes of the quantities' v in u, if all of them are linear."""
        u = self._source.target.likelihood.design.space.u
        if any(len(polynomial_in(q.v, u, 1)) < len(u) for q in self.quantities):
            return None
        parts = [x for q in self.quantities for x in (q.v, *(derivative(q.v, y) for y in u))]
        table = stack(Program(parts, u)(*np.zeros(len(u)))).reshape(len(self.quantities), -1)
        return table[:, :1], table[:, 1:]

    @cached_property
    def _ellipse(self) -> tuple[Array, Array] | None:
        """The centre and a root of the shape, if the quantities are normal given a scale."""
        target = self._source.target
        if not (isinstance(target, Collapsed) and target.block.only_scales and self._linear):
            return None
        (offset, slopes), block = self._linear, target.block
        straight = all(derivative(q.scale.forward, V).value for q in self.quantities)
        if slopes[:, block.outer].any() or not straight:
            return None
        given = block.conditional(np.zeros(1, int), block.start[block.outer, None])
        root = np.linalg.qr((slopes[:, block.inner] @ given.root[0, 0]).T)[1].T
        return offset + slopes[:, block.inner] @ given.mean[0].T, root

    @cached_property
    def _whole(self) -> Callable[[Array], Array] | None:
        """The log posterior in u, if the quantities determine u."""
        target, design = self._source.target, self._source.target.likelihood.design
        if len(self.quantities) < len(design.space) or not self._linear:
            return None
        if not isinstance(target, Collapsed):
            return self._source.density.at
        return partial(in_blocks, Target(target.likelihood, target.prior, design.plain_chart), 0)

    def _whitened(self, v: Array) -> Array:
        return np.asarray(np.linalg.solve(self._root, v - self._centre[:, None]))

    @cached_property
    def _kernels(self) -> tuple[Array, float]:
        """Centres, drawn in so that smoothing keeps the spread, and their common width."""
        draws = self._source.draws(_KERNELS * 2, np.random.default_rng(0))
        sample = Sample(draws[:, :, None], np.full((draws.shape[1], 1), 1 / draws.shape[1]), "")
        likelihood, k = self._source.target.likelihood, len(self.quantities)
        v = np.array([coordinate(likelihood, q, sample)[:, 0] for q in self.quantities])
        centres = unstretch(self._whitened(v[:, np.isfinite(v).all(0)]))
        share, mean = min(0.1 + 0.15 * k, 0.95), centres.mean(1, keepdims=True)
        return mean + (centres - mean) * np.sqrt(1 - share**2), share * centres.var(1).mean() ** 0.5

    @quietly
    def height(self, v: Array) -> Array:
        """Return what ranks the points v, of shape (k, N), by the density of the quantities."""
        known = np.isfinite(v).all(0)
        v = np.where(known, v, self._centre[:, None])
        if self._ellipse is not None:
            value = -np.log((np.linalg.solve(self._ellipse[1], v - self._ellipse[0]) ** 2).sum(0))
        elif self._whole is not None and self._linear is not None:
            value = self._whole(np.linalg.solve(self._linear[1], v - self._linear[0]))
        else:
            (centres, width), white = self._kernels, self._whitened(v)
            t, centres = unstretch(white) / width, centres / width
            sizes = 0.5 * (centres**2).sum(0)[:, None]
            blocks = np.array_split(t, t.shape[1] // 64 + 1, axis=1)
            value = np.concatenate([logsumexp(centres.T @ block - sizes) for block in blocks])
            value -= 0.5 * (t * t + np.log1p(white**2 / 4)).sum(0)
        value = value - sum(q.scale.log_slope(x) for q, x in zip(self.quantities, v, strict=True))
        return np.where(known, np.fmax(value, -np.inf), -np.inf)

    @cached_property
    def _heights(self) -> Array:
        return self.height(self._v.reshape(len(self._v), -1)).reshape(self._live.shape)

    def threshold(self, level: float) -> tuple[float, float]:
        """Return the height above which the probability is `level`, and the error of that."""
        heights, weights = self._heights, self._sample.weights
        cut = np.quantile(heights, 1 - level, weights=weights, method="inverted_cdf")
        error = replicate_error((weights * (heights >= cut)).sum(0), weights.sum(0))
        design = self._source.target.likelihood.design
        bias = self._sample.bias(
            lambda u: self.height(np.array([v_at(design, q, u) for q in self.quantities]))
        )
        return float(cut), float(margin(weights.shape[1]) * error + weights.max() + bias)

    @quietly
    def outline(self, cut: float) -> Array:
        """Return the closed curves, of shape (points, 2), at which two quantities reach `cut`."""
        from contourpy import contour_generator

        t = unstretch(self._whitened(self._v[:, self._heights >= cut]))
        low, high = t.min(1), t.max(1)
        x, y = np.linspace(low - 0.15 * (high - low), high + 0.15 * (high - low), _GRID).T

        def point(t: Array) -> Array:
            return np.asarray(self._centre[:, None] + self._root @ stretch(t))

        grid = self.height(point(np.reshape(np.meshgrid(x, y), (2, -1)))).reshape(_GRID, _GRID)
        grid = (grid - cut).clip(-3, 3)
        grid[[0, -1]] = grid[:, [0, -1]] = -3
        curves = contour_generator(x, y, grid, line_type="Separate").lines(0.0)
        joined = np.vstack(
            [part for c in curves for part in (np.full((1, 2), np.nan), np.array(c))]
        )[1:]
        v = point(joined.T)
        return np.column_stack([q.scale.value(x) for q, x in zip(self.quantities, v, strict=True)])
