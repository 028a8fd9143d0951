"""Where the components of a mixture lie, so that a rule does not miss one that is far away."""

from collections.abc import Sequence

from objbayes.numerics.symbolic import Expr, Program, derivative, substitute
from objbayes.numerics.symbolic.expression import ordered, square


class LogDensity(Program):
    """Computes a log density in the first of `inputs`.

    If it holds the squared distances from several points, `centres` computes those points from the
    other inputs.
    """

    def __init__(self, log: Expr, inputs: Sequence[Expr]) -> None:
        super().__init__([log], inputs)
        z, found = inputs[0], dict[Expr, None]()
        for node in ordered([log]):
            if node.op is square and node.depends_on(z):
                distance = node.args[0]
                if not (slope := derivative(distance, z)).depends_on(z):
                    found[-substitute(distance, {z: 0}) / slope] = None
        self.centres = Program(list(found), inputs[1:]) if len(found) > 1 else None
