"""The Fisher information of a design: its rows' own, weighted and carried to its coordinates."""

import numpy as np

from objbayes.models.design import Design
from objbayes.numerics.arrays import Array


def design_root(design: Design, u: Array) -> tuple[Array, Array]:
    """Return R, of shape (P, m, d), with R'R the information at u (d, P), and its error."""
    design = design.patterns[0]
    given = design.given(u)
    root, error = design.model.law.information_root(given.reshape(len(given), -1))
    root = root.reshape(*given.shape[1:], *root.shape[1:]) @ design.loadings[:, None]
    root *= np.sqrt(design.counts)[:, None, None, None]
    return np.concatenate(root, axis=1), error.reshape(given.shape[1:]).max(0)
