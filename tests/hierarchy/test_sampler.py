"""The sampler against importance sampling with dense matrices, and against quadrature."""

import numpy as np
import pytest
from hierarchy import dense
from numpy.testing import assert_allclose

import objbayes as ob

COUNT = 60_000


def berkey():
    data = ob.datasets.load("berkey")
    cov = np.array([[data["var_pd"], data["cov"]], [data["cov"], data["var_al"]]])
    return np.column_stack([data["pd"], data["al"]]), cov.transpose(2, 0, 1)


def hospitals(m, k, seed=0):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(m, k, k + 3)) / 2.5
    z = rng.normal(size=(m, k))
    return 1 + z + 1.3 * rng.normal(size=(m, k)) + rng.normal(size=(m, 1)), factor @ factor.mT, z


def test_berkey_under_the_reference_prior():
    x, cov = berkey()
    meta = ob.hierarchical(x, cov=cov, prior="reference", draws=100_000)
    for name, ends in [("mu[0]", (0.139, 0.588)), ("mu[1]", (-0.663, -0.016))]:
        assert_allclose(meta[name].interval(), ends, atol=0.004)
    assert meta.diagnostics["ess"] > 20_000
    assert meta.diagnostics["rhat"] < 1.05


@pytest.mark.parametrize(
    ("k", "between", "missing"),
    [
        (2, "full", True),
        pytest.param(3, "full", True, marks=pytest.mark.study),
        (2, "diagonal", True),
    ],
)
@pytest.mark.parametrize("prior", ["auto", "bss"])
def test_two_levels_agree_with_importance_sampling(prior, k, between, missing):
    rng, m, count = np.random.default_rng(), 6, COUNT * (1 if k == 2 else 6)
    x, cov, z = hospitals(m, k)
    x[0, 1] = np.nan if missing else x[0, 1]
    seen = ~np.isnan(x)
    meta = ob.hierarchical(
        x, cov=cov, covariates={"z": z}, prior=prior, between=between, draws=8000
    )
    design = np.einsum("ijp,jl->ijlp", np.stack([z**0, z], 2), np.eye(k)).reshape(m * k, -1)
    v, log_weight = dense.matrices(k, count, rng, diagonal=between == "diagonal", width=2.2)
    unit = np.nanmedian(np.where(seen, np.sqrt(cov.diagonal(0, 1, 2)), np.nan), axis=0)
    v = v * np.outer(unit, unit) if prior == "auto" else v
    log, beta, pull = dense.regress(x.ravel(), design, dense.block_diagonal(cov + v[:, None]), rng)
    stretched = beta.copy()
    stretched[:, 1::2] *= [z[seen[:, j], j].std(ddof=1) for j in range(k)]
    log_weight += log + dense.log_beta_prior(
        stretched[:, 1::2] / unit if prior == "auto" else stretched
    )

    dense.assert_same(meta["mu[0]"], beta[:, 0], log_weight)
    dense.assert_same(meta["z[1]"], beta[:, 3], log_weight)
    dense.assert_same(meta["tau[1]"], np.sqrt(v[:, 1, 1]), log_weight)
    if between == "full":
        dense.assert_same(
            meta["rho[0,1]"], v[:, 0, 1] / np.sqrt(v[:, 0, 0] * v[:, 1, 1]), log_weight
        )
    own = np.flatnonzero(seen[0])
    gain = np.linalg.solve((cov[0] + v)[:, own][:, :, own], v[:, own, 1:2])[..., 0]
    sd = np.sqrt(np.abs(v[:, 1, 1] - (gain * v[:, own, 1]).sum(1)))
    theta = beta @ design[1] + (v[:, 1] * pull[:, :k]).sum(1) + sd * rng.normal(size=count)
    dense.assert_same(meta["theta[0,1]"], theta, log_weight)
    dense.assert_same(meta["theta[0,1] ** 3 + 0 * tau[0] + 1e-9 * tau[1]"], theta**3, log_weight)


@pytest.mark.parametrize("prior", ["constant", "berger_deely", "overall_jeffreys"])
def test_other_priors_agree_with_importance_sampling(prior):
    rng, m = np.random.default_rng(), 8
    x, cov, _ = hospitals(m, 2)
    v, log_weight = dense.matrices(2, COUNT // 2, rng, 0.7, power=1, width=1.5)
    log_weight += np.log(np.ptp(np.linalg.eigvalsh(v), axis=1) + 1e-300)
    weights = np.linalg.inv(cov + v[:, None])
    if prior == "berger_deely":
        log_weight += 1.5 * np.linalg.slogdet(weights)[1].mean(1)
    if prior == "overall_jeffreys":
        moved = weights[:, :, None] @ np.array(
            [[[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]]
        )
        information = np.einsum("nipab,niqba->npq", moved, moved)
        log_weight += (np.linalg.slogdet(information)[1] + np.linalg.slogdet(weights.sum(1))[1]) / 2
    design = np.tile(np.eye(2), (m, 1))
    log, beta, _ = dense.regress(x.ravel(), design, dense.block_diagonal(cov + v[:, None]), rng)
    meta = ob.hierarchical(x, cov=cov, prior=prior, draws=8000)
    dense.assert_same(meta["mu[1]"], beta[:, 1], log_weight + log)
    dense.assert_same(meta["V[0,0]"], v[:, 0, 0], log_weight + log)


@pytest.mark.parametrize("prior", ["auto", "bss"])
def test_three_levels_agree_with_importance_sampling(prior):
    rng, m, k = np.random.default_rng(), 5, 3
    x, cov, z = hospitals(m, k)
    z = 2 + 3 * z
    options = {"between": "diagonal", "levels": 3, "draws": 8000}
    meta = ob.hierarchical(x, cov=cov, covariates={"z": z}, prior=prior, **options)
    centre, spread = z.mean() * (prior == "auto"), z.std(ddof=1)
    own = np.stack([z**0, (z - centre) / spread], 2)
    design = np.einsum("ijp,jl->ijlp", own, np.eye(k)).reshape(m * k, -1)
    v, first = dense.matrices(k, COUNT, rng, diagonal=True, width=2)
    omega, second = dense.matrices(2, COUNT, rng, -3)
    prior_cov = dense.block_diagonal(np.repeat(omega[:, None], k, 1))
    total = dense.block_diagonal(cov + v[:, None]) + design @ prior_cov @ design.T
    log, xi, pull = dense.regress(x.ravel(), own.reshape(-1, 2), total, rng)
    log_weight = first + second + log + (dense.log_beta_prior(xi) if prior == "bss" else 0)

    dense.assert_same(meta["xi[z]"], xi[:, 1] / spread, log_weight)
    dense.assert_same(meta["xi[mu]"], xi[:, 0] - xi[:, 1] * centre / spread, log_weight)
    dense.assert_same(meta["omega[z]"], np.sqrt(omega[:, 1, 1]) / spread, log_weight)
    dense.assert_same(meta["tau[2]"], np.sqrt(v[:, 2, 2]), log_weight)
    shared = prior_cov[:, 1] @ design.T
    variance = prior_cov[:, 1, 1] - (
        shared * np.linalg.solve(total, shared[..., None])[..., 0]
    ).sum(1)
    slope = xi[:, 1] + (shared * pull).sum(1) + np.abs(variance) ** 0.5 * rng.normal(size=COUNT)
    dense.assert_same(meta["z[0]"], slope / spread, log_weight)


def test_independent_outcomes_repeat_quadrature_within_the_stated_error():
    x, cov, _ = hospitals(5, 2)
    se = np.sqrt(cov.diagonal(0, 1, 2))
    both = ob.hierarchical(x, se, between="diagonal", rng=np.random.default_rng())
    alone = ob.hierarchical(x[:, 1], se[:, 1])
    p = np.linspace(0.02, 0.98, 13)
    for name, single in [
        ("mu[1]", "mu"),
        ("tau[1]", "tau"),
        ("theta[2,1]", "theta[2]"),
        ("new[1]", "new"),
        ("shrinkage[2,1]", "shrinkage[2]"),
    ]:
        assert np.abs(both[name].cdf(alone[single].ppf(p)) - p).max() < 2 * both[name].error < 0.03


def test_default_answers_follow_each_outcome_s_units_and_origin():
    x, cov, z = hospitals(8, 2)
    scale, shift = np.array([1e-4, 1e5]), np.array([7.0, -1e8])
    plain = ob.hierarchical(x, cov=cov, covariates={"z": z}, draws=2000)
    moved = ob.hierarchical(
        (x * scale + shift)[::-1],
        cov=cov[::-1] * np.outer(scale, scale),
        covariates={"z": 50 * z[::-1] + 2000},
        draws=2000,
    )
    p = np.array([0.025, 0.5, 0.9])
    for name, other, factor, origin in [
        ("z[1]", "z[1]", 2e3, 0),
        ("rho[0,1]", "rho[0,1]", 1, 0),
        ("theta[0,0]", "theta[7,0]", 1e-4, 7),
    ]:
        found = moved[other].cdf(origin + factor * plain[name].ppf(p))
        assert_allclose(found, p, atol=plain[name].error / 3)


def test_a_user_s_density_for_v():
    x, cov, _ = hospitals(8, 2)
    named = ob.hierarchical(x, cov=cov, prior="constant", draws=1000)["tau[0]"]
    own = ob.hierarchical(x, cov=cov, prior=lambda V: 0.0, draws=1000)["tau[0]"]
    assert_allclose(own.interval(), named.interval())


def test_a_design_given_outright_can_share_a_slope():
    x, cov, z = hospitals(30, 2)
    design = np.concatenate([np.tile(np.eye(2), (30, 1, 1)), z[..., None]], 2)
    meta = ob.hierarchical(x, cov=cov, design=design, draws=2000)
    low, high = meta["beta[2]"].interval(0.999)
    assert low < 1 < high < low + 2
    assert_allclose(
        meta.predict(design[0], outcome=1).mean(), meta[f"beta[1] + {z[0, 1]} * beta[2]"].mean()
    )


def test_the_published_prior_far_from_the_origin_is_flat():
    x, cov, _ = hospitals(8, 2)
    near, far = (
        ob.hierarchical(x + s, cov=cov, prior="bss", draws=1000, outcomes=["a", "b"])
        for s in (1e4, 1e9)
    )
    assert (
        abs(far["mu[b]"].cdf(near["mu[1]"].median() + (1e9 - 1e4)) - 0.5) < 2 * far["mu[b]"].error
    )


@pytest.mark.study
def test_the_stated_error_holds_over_many_seeds():
    x, cov, _ = hospitals(5, 2)
    se, p = np.sqrt(cov.diagonal(0, 1, 2)), np.array([0.025, 0.2, 0.5, 0.8, 0.975])
    alone, misses = ob.hierarchical(x[:, 1], se[:, 1]), []
    for seed in range(100):
        both = ob.hierarchical(x, se, between="diagonal", draws=4000, rng=seed)
        for name, single in [("mu[1]", "mu"), ("tau[1]", "tau"), ("theta[2,1]", "theta[2]")]:
            misses.append(np.abs(both[name].cdf(alone[single].ppf(p)) - p) > both[name].error)
    assert np.mean(misses) < 0.01
