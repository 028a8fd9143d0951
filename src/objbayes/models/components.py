"""Where the components of a mixture lie, so that a rule does not miss one that is far away."""

from collections.abc import Sequence

from objbayes.numerics.symbolic import Expr, Program, derivative, substitute, variable
from objbayes.numerics.symbolic import functions as f
from objbayes.numerics.symbolic.expression import add, ordered, square

_IMAGE = variable("image")


class LogDensity(Program):
    """Computes a log density in the first of `inputs`.

    If it is a sum of components that hold squared distances from some points, `centres` computes
    those points from the other inputs.
    """

    def __init__(self, log: Expr, inputs: Sequence[Expr]) -> None:
        super().__init__([log], inputs)
        z, *others = inputs
        nodes = [node for node in ordered([log]) if node.depends_on(z)]
        found = {_zero(node.args[0], z): None for node in nodes if node.op is square}
        centres = [centre for centre in found if centre is not None]
        mixed = any(n.op is f.logaddexp or (n.op is f.log and n.args[0].op is add) for n in nodes)
        self.centres = Program(centres, others) if len(centres) + mixed > 1 else None


def _zero(distance: Expr, z: Expr) -> Expr | None:
    """Return the z at which `distance` vanishes, if it is linear in z, exp(z) or sigmoid(z)."""
    for image, undo in ((z, f.seamless), (f.exp(z), f.log), (f.sigmoid(z), f.logit)):
        line = substitute(distance, {image: _IMAGE})
        if not line.depends_on(z) and not (slope := derivative(line, _IMAGE)).depends_on(_IMAGE):
            return undo(-substitute(line, {_IMAGE: 0}) / slope)
    return None
