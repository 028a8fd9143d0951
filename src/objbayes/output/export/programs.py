"""Wraps the code of a log density in the declarations that each sampler needs.

The density is in the constrained parameters. Each sampler adds the Jacobian of its own transforms.
"""

import keyword
import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from objbayes.models.domains import Domain, Simplex, Vector
from objbayes.models.space import Declared
from objbayes.output.export.expressions import UNDEFINED, USED_NAMES, Code
from objbayes.output.export.pieces import DEGREE, NotWritable, Pieces

_RESERVED = USED_NAMES | set(
    """array break cholesky_factor_corr cholesky_factor_cov column_stochastic_matrix complex
    complex_matrix complex_row_vector complex_vector continue corr_matrix cov_matrix data else
    export extern false fatal_error for functions generated if in int jacobian lower matrix model
    multiplier offset ordered parameters positive_ordered print profile quantities real reject
    repeat return row_stochastic_matrix row_vector simplex static struct sum_to_zero_matrix
    sum_to_zero_vector target then transformed true truncate tuple typedef unit_vector until upper
    var vector void while auto pm pt jnp special numpyro dist constraints log_prior prior
    piecewise float positive_infinity not_a_number""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Parameter:
    """A parameter, with a `name` that is safe in code. Its `size` is 0 if it is a scalar."""

    label: str
    name: str
    low: float
    high: float
    size: int = 0
    simplex: bool = False

    def items(self, first: int) -> dict[str, str]:
        """Map the label of each scalar to its code, in a language that counts from `first`."""
        if not self.size:
            return {self.label: self.name}
        return {f"{self.label}[{i}]": f"{self.name}[{i + first}]" for i in range(self.size)}


def parameters_of(declared: Mapping[str, Declared]) -> list[Parameter]:
    """Describe parameters. A name that is not safe in code, such as a column's, is changed."""
    found: dict[str, Parameter] = {}
    for label, domain in declared.items():
        name = re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_")
        name = name if name[:1].isalpha() else f"x{name}"
        taken = name in _RESERVED or keyword.iskeyword(name) or re.fullmatch(r"(t|factor)\d+", name)
        name += "_par" * bool(taken)
        while name in found:
            name += "_2"
        if isinstance(domain, Simplex):
            found[name] = Parameter(label, name, 0.0, 1.0, domain.size, True)
            continue
        items: Sequence[Domain] = domain.items if isinstance(domain, Vector) else [domain]
        if len(set(items)) > 1:
            raise NotWritable(f"the items of {label} have different domains")
        size = len(items) if isinstance(domain, Vector) else 0
        found[name] = Parameter(label, name, items[0].low, items[0].high, size)
    return list(found.values())


def _comment(mark: str, remarks: Iterable[str], parameters: Sequence[Parameter]) -> list[str]:
    """Write remarks as comments of printable ASCII, so that no name can end one."""
    renamed = [f"{p.name} is {p.label!r}." for p in parameters if p.name != p.label]
    texts = (remark.encode("unicode_escape").decode() for remark in (*remarks, *renamed))
    return [f"{mark} {line}" for text in texts for line in textwrap.wrap(text, 96)]


def _rows(table: Pieces, brackets: str, indent: str) -> tuple[str, str]:
    """Write a table's knots and its coefficients as array literals."""

    def array(items: Iterable[str], inner: str) -> str:
        return brackets[0] + f"\n{inner}".join(textwrap.wrap(", ".join(items), 86)) + brackets[1]

    nan = UNDEFINED[brackets == "[]"]
    texts = ((f"{x:.12e}".replace("nan", nan) for x in row) for row in table.coefficients)
    rows = (array(row, indent + "   ") for row in texts)
    listed = "".join(f"\n{indent}  {row}," for row in rows).rstrip(",")
    knots = array(map(repr, table.knots.tolist()), indent + "  ")
    return knots, f"{brackets[0]}{listed}\n{indent}{brackets[1]}"


def _stan_type(p: Parameter) -> str:
    if p.simplex:
        return f"simplex[{p.size}]"
    ends = (("lower", p.low), ("upper", p.high))
    bounds = ", ".join(f"{end}={x!r}".removesuffix(".0") for end, x in ends if math.isfinite(x))
    bounds = f"<{bounds}>" if bounds else ""
    return f"vector{bounds}[{p.size}]" if p.size else f"real{bounds}"


_STAN_PIECEWISE = f"""\
  real piecewise(real x, array[] real knots, array[,] real rows) {{
    int i = 1;
    while (i < size(rows) && x > knots[i + 1]) i += 1;
    real t = 2 * (x - knots[i]) / (knots[i + 1] - knots[i]) - 1;
    real value = 0;
    for (k in 1:{DEGREE + 1}) value = value * t + rows[i, k];
    return value;
  }}"""


def stan(code: Code, parameters: Sequence[Parameter], remarks: Sequence[str]) -> str:
    """Return a Stan program, to which the data and the likelihood are to be added."""
    lines = [*_comment("//", remarks, parameters), "functions {"]
    lines += [_STAN_PIECEWISE] * bool(code.tables)
    for i, table in enumerate(code.tables, 1):
        knots, rows = _rows(table, "{}", "    ")
        lines += [
            f"  real factor{i}(real x) {{",
            f"    return piecewise(x, {knots}, {rows});",
            "  }",
        ]
    arguments = ", ".join(f"{'vector' if p.size else 'real'} {p.name}" for p in parameters)
    lines += [
        f"  real log_prior({arguments}) {{",
        *(f"    real {name} = {text};" for name, text in code.steps.items()),
        f"    return {code.result};",
        "  }",
        "}",
        "data {",
        "  // Declare the data here.",
        "}",
        "parameters {",
        *(f"  {_stan_type(p)} {p.name};" for p in parameters),
        "}",
        "model {",
        f"  target += log_prior({', '.join(p.name for p in parameters)});",
        "  // Add the likelihood here.",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _pymc_variable(p: Parameter) -> str:
    label, shape = ascii(p.label.replace("/", "_")), f", shape={p.size}" if p.size else ""
    if p.simplex:
        return f"pm.Dirichlet({label}, [1.0] * {p.size})"
    if (p.low, p.high) in ((-math.inf, math.inf), (0, math.inf)):
        return f"pm.{'HalfFlat' if p.low == 0 else 'Flat'}({label}{shape})"
    if math.isfinite(p.high - p.low):
        return f"pm.Uniform({label}, {p.low!r}, {p.high!r}{shape})"
    edge = f"{p.low!r} +" if p.high == math.inf else f"{p.high!r} -"
    return f"pm.Deterministic({label}, {edge} pm.HalfFlat({label[:-1]}_gap{label[-1]}{shape}))"


def _numpyro_variable(p: Parameter) -> str:
    if p.simplex:
        support = "simplex"
    elif math.isfinite(p.high - p.low):
        support = f"interval({p.low!r}, {p.high!r})"
    elif math.isfinite(p.low):
        support = f"greater_than({p.low!r})" if p.low else "positive"
    else:
        support = f"less_than({p.high!r})" if math.isfinite(p.high) else "real"
    shape = (p.size,) if p.size else ()
    return f"numpyro.sample({p.label!a}, dist.ImproperUniform(constraints.{support}, (), {shape}))"


_PYTHON = {
    "pymc": ("import pymc as pm\nimport pytensor.tensor as pt", "pm.Potential", _pymc_variable),
    "numpyro": (
        "import jax.numpy as jnp\nimport numpyro\nimport numpyro.distributions as dist\n"
        "from jax.scipy import special\nfrom numpyro.distributions import constraints",
        "numpyro.factor",
        _numpyro_variable,
    ),
}
_PYTHON_PIECEWISE = f'''\
def piecewise(x, knots, rows):
    """Evaluate the polynomial that holds between the knots on either side of x."""
    knots, rows = ARRAY(knots), ARRAY(rows)
    i = (x[..., None] > knots[1:-1]).sum(-1)
    t = 2 * (x - knots[i]) / (knots[i + 1] - knots[i]) - 1
    value = 0.0
    for k in range({DEGREE + 1}):
        value = value * t + rows[i, k]
    return value'''


def python(target: str, code: Code, parameters: Sequence[Parameter], remarks: Sequence[str]) -> str:
    """Return a module for PyMC or NumPyro, with the functions `log_prior` and `prior`."""
    imports, potential, variable = _PYTHON[target]
    names = ", ".join(p.name for p in parameters)
    array = "pt.as_tensor_variable" if target == "pymc" else "jnp.array"
    blocks = ["\n".join([*_comment("#", remarks, parameters), "", imports])]
    blocks += [_PYTHON_PIECEWISE.replace("ARRAY", array)] * bool(code.tables)
    for i, table in enumerate(code.tables, 1):
        knots, rows = _rows(table, "[]", "    ")
        blocks.append(f"def factor{i}(x):\n    return piecewise(x, {knots}, {rows})")
    density = [
        f"def log_prior({names}):",
        '"""Return the unnormalised log density."""',
        *(f"{name} = {text}" for name, text in code.steps.items()),
        f"return {code.result}",
    ]
    value = f"log_prior({names})"
    declaration = [
        "def prior():",
        '"""Inside a model, declare the parameters under this prior, and return them."""',
        *(f"{p.name} = {variable(p)}" for p in parameters),
        f"{potential}('objective_prior', {f'{array}({value})' if target == 'pymc' else value})",
        f"return {names}",
    ]
    return "\n\n\n".join([*blocks, "\n    ".join(density), "\n    ".join(declaration)]) + "\n"
