"""Recognises a prior that grows faster than any power of a shape parameter."""

from itertools import product

import numpy as np

from objbayes.models.design import Design
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Program
from objbayes.priors.density import Density


def far_shapes(design: Design, i: int, side: int) -> Array:
    """Return two standard members (d, 2) whose shape i is far, and very far, to one side."""
    far = np.array([11.0, 15.0])
    points = np.full((len(design.space), 2), 0.1)
    points[i] = side * (far if design.space.domains[i].transformed else np.exp(far))
    return points


def runaway_shape(design: Design, prior: Density) -> tuple[int, int] | None:
    """Return a shape, and a side, on which the prior grows faster than any power, if any."""

    @quietly
    def find() -> tuple[int, int] | None:
        law = design.model.law
        if law.form.is_vector or not law.symmetry.generators:
            return None
        program = Program([prior.log], design.space.u)
        shapes = [i for j in law.symmetry.shapes if (i := design.shared[j]) is not None]
        for i, side in product(shapes, (1, -1)):
            near, far = stack(program(*far_shapes(design, i, side)), (2,))[0]
            if far > near + 1e3:
                return i, side
        return None

    return design.memo.get(("runaway", prior), find)
