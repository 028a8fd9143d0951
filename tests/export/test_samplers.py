"""Exported priors in real NumPyro, PyMC and Stan: the same log density, and the same intervals.

Run by `make exports`. Stan needs CmdStan, which cmdstanpy finds through $CMDSTAN. The cases are
independent blocks of one model, so that each sampler compiles once.
"""

import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import xlogy
from scipy import special, stats

import objbayes as ob

pytestmark = pytest.mark.study
DRAWS = 10_000
HOURS = [3.0, 5.0, 7.0, 18.0, 43.0, 85.0, 91.0, 98.0]
DOSES = [0.8, 1.1, 1.9, 2.4, 2.6, 3.7]
TRINOMIAL = ob.Model(
    lambda y, p: xlogy(y == 0, p[0]) + xlogy(y == 1, p[1]) + xlogy(y == 2, p[2]),
    {"p": ob.simplex(3)},
    ob.integers(0, 2),
)


@dataclass(frozen=True, eq=False)
class Case:
    model: object
    of: str
    data: list
    likelihood: str  # the distribution and its arguments, as NumPyro spells them
    value: object  # the quantity, from the draws
    closed: bool
    rule: str = "reference"

    @property
    def marginal(self):
        return marginal_of(self)


@cache
def marginal_of(case):
    return ob.fit(case.model, case.data, prior=case.rule)[case.of]


CASES = [
    Case("normal", "mu / sigma", DOSES, "Normal(mu, sigma)", lambda mu, sigma: mu / sigma, True),
    Case("gamma", "shape", HOURS, "Gamma(shape, rate)", lambda shape, rate: shape, True),
    Case("bernoulli", "p", [1, 0, 0, 0, 1], "Bernoulli(p)", lambda p: p, True),
    Case(TRINOMIAL, "p[0]", [0, 1, 1, 2, 1], "Categorical(p)", lambda p: p[:, 0], True),
    Case(
        "weibull",
        "mean",
        DOSES,
        "Weibull(scale, shape)",
        lambda shape, scale: scale * special.gamma(1 + 1 / shape),
        False,
    ),
    Case(
        "gamma",
        "quantile(0.9)",
        DOSES,
        "Gamma(shape, rate)",
        lambda shape, rate: special.gammaincinv(shape, 0.9) / rate,
        False,
    ),
]


@cache
def other_priors():
    """Priors with further functions and domains, whose log density alone is compared."""
    return [
        ob.prior("von_mises", "jeffreys"),
        ob.prior("beta", "jeffreys"),
        ob.prior("gev", "jeffreys"),
        ob.prior("normal", lambda mu, sigma: jnp.where(mu < 0, mu, -jnp.abs(mu * sigma))),
    ]


def priors():
    assert [case.marginal.prior.formula is not None for case in CASES] == [c.closed for c in CASES]
    return [case.marginal.prior for case in CASES] + other_priors()


def points(prior):
    space = prior.design.space
    values = space.constrain(np.random.default_rng(1).uniform(-3, 3, (len(space), 12)))
    return [{name: x[i] for name, x in values.items()} for i in range(12)]


def check_density(sampler, prior, values):
    worst = np.abs(np.array(values) - [prior.logpdf(**point) for point in points(prior)]).max()
    print(f"{sampler}: log density of {prior.design.model!r} differs by {worst:.1e}")
    assert worst < 1e-5


def check_interval(sampler, case, draws):
    """The draws fall below each limit as often as they should, at a false-alarm rate of 1e-6."""
    values = case.value(**{name: np.asarray(x) for name, x in draws.items()})
    for p, limit in zip((0.025, 0.975), case.marginal.interval(0.95), strict=True):
        batches = (values < limit).reshape(40, -1).mean(1)
        error = max(stats.sem(batches), np.sqrt(p * (1 - p) / len(values)))
        print(f"{sampler}: {case.of} is below its {p} limit in {batches.mean():.4f} ({error:.4f})")
        assert error < 0.006
        assert abs(batches.mean() - p) < stats.t.isf(5e-7, 39) * error


def module(prior, target):
    names = {}
    exec(prior.export(target), names)
    return names


def parameters(prior):
    return list(prior.design.space.parameters)


def named(prior, values):
    names = parameters(prior)
    return dict(zip(names, values if len(names) > 1 else [values], strict=True))


def run_numpyro(model):
    from numpyro.infer import MCMC, NUTS

    kernel = NUTS(model, target_accept_prob=0.9)
    chain = MCMC(kernel, num_warmup=1000, num_samples=DRAWS, progress_bar=False)
    chain.run(jax.random.key(0))
    return chain.get_samples()


def test_numpyro():
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer.util import log_density

    def model():
        for i, case in enumerate(CASES):
            with numpyro.handlers.scope(prefix=str(i)):
                prior = case.marginal.prior
                values = named(prior, module(prior, "numpyro")["prior"]())
                numpyro.sample(
                    "y", eval(case.likelihood, vars(dist), values), obs=np.array(case.data)
                )

    with jax.enable_x64(True):
        for prior in priors():
            declare = module(prior, "numpyro")["prior"]
            check_density(
                "NumPyro", prior, [log_density(declare, (), {}, x)[0] for x in points(prior)]
            )
        draws = run_numpyro(model)
    for i, case in enumerate(CASES):
        check_interval(
            "NumPyro", case, {n: draws[f"{i}/{n}"] for n in parameters(case.marginal.prior)}
        )


def test_numpyro_directly_in_single_precision():
    import numpyro
    import numpyro.distributions as dist

    counts = [0, 0, 1, 1, 2, 3, 5, 8, 13, 21, 0, 4]
    case = Case("negative_binomial", "mean", counts, "", lambda mean, size: mean, False, "jeffreys")
    with pytest.raises(ob.ModelError, match="cannot be written"):
        case.marginal.prior.export("numpyro")

    def model():
        values = case.marginal.prior.numpyro()
        numpyro.sample("y", dist.NegativeBinomial2(*values.values()), obs=np.array(counts))

    check_interval("NumPyro, directly", case, run_numpyro(model))


def _pymc_point(point):
    """A parameter with one bound other than 0 is declared by its distance from that bound."""
    return dict((f"{k}_gap", x + 0.5) if k == "xi" else (k, x) for k, x in point.items())


def test_pymc():
    pm = pytest.importorskip("pymc")
    for prior in priors():
        with pm.Model() as model:
            module(prior, "pymc")["prior"]()
        untransformed = pm.model.transform.conditioning.remove_value_transforms(model)
        density = untransformed.compile_fn(
            untransformed.potentiallogp,
            on_unused_input="ignore",
            inputs=untransformed.value_vars,
            mode="FAST_COMPILE",
        )
        check_density("PyMC", prior, [density(_pymc_point(point)) for point in points(prior)])
        assert np.isfinite(model.compile_dlogp(mode="FAST_COMPILE")(model.initial_point())).all()
    with pm.Model():
        for i, case in enumerate(CASES):
            with pm.Model(name=f"c{i}"):
                values = named(case.marginal.prior, module(case.marginal.prior, "pymc")["prior"]())
                call = case.likelihood.replace("scale, shape", "shape, scale").replace(
                    "(", "('y', "
                )
                eval(call.replace(")", ", observed=y)"), {**vars(pm), "y": case.data}, values)
        options = {"chains": 1, "random_seed": 0, "progressbar": False, "target_accept": 0.9}
        draws = pm.sample(DRAWS, compute_convergence_checks=False, **options).posterior
    for i, case in enumerate(CASES):
        names = parameters(case.marginal.prior)
        check_interval("PyMC", case, {name: draws[f"c{i}::{name}"][0] for name in names})


def _stan_program():
    """Join the exported programs, giving the names in each a suffix of their own."""
    blocks = dict.fromkeys(["functions", "parameters", "model", "generated quantities"], "")
    for i, prior in enumerate(priors()):
        text, names = prior.export("stan"), parameters(prior)
        if i < len(CASES):
            call = CASES[i].likelihood.replace("scale, shape", "shape, scale").lower()
            y = np.add(CASES[i].data, "categorical" in call).tolist()
            text = text.replace("// Add the likelihood here.", f"{{{str(y)[1:-1]}}} ~ {call};")
        text = re.sub(rf"\b(log_prior|piecewise|factor\d|{'|'.join(names)})\b", rf"\1_c{i}", text)
        for block in list(blocks)[: 3 if i < len(CASES) else 1]:
            blocks[block] += re.search(rf"^{block} {{\n(.*?)^}}", text, re.DOTALL | re.MULTILINE)[1]
        written = [[f"{x.tolist()}" + "'" * x.ndim for x in p.values()] for p in points(prior)]
        calls = ", ".join(f"log_prior_c{i}({', '.join(arguments)})" for arguments in written)
        blocks["generated quantities"] += f"array[12] real density{i} = {{{calls}}};\n"
    return "".join(f"{block} {{\n{text}}}\n" for block, text in blocks.items())


def test_stan(tmp_path):
    cmdstanpy = pytest.importorskip("cmdstanpy")
    try:
        compiler = Path(cmdstanpy.cmdstan_path()) / "bin" / "stanc"
    except ValueError:
        pytest.skip("CmdStan was not found. Install it from conda-forge, and set CMDSTAN.")
    file = tmp_path / "priors.stan"
    for prior in priors():
        file.write_text(prior.export("stan"))
        subprocess.run([compiler, file], check=True)
    file.write_text(_stan_program())
    model = cmdstanpy.CmdStanModel(stan_file=file, cpp_options={"O": 1})
    options = {"chains": 1, "seed": 1, "sig_figs": 12, "adapt_delta": 0.9, "show_progress": False}
    draws = model.sample(iter_sampling=DRAWS, **options).stan_variables()
    for i, prior in enumerate(priors()):
        check_density("Stan", prior, draws[f"density{i}"][0])
    for i, case in enumerate(CASES):
        check_interval(
            "Stan", case, {n: draws[f"{n}_c{i}"] for n in parameters(case.marginal.prior)}
        )
