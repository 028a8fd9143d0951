"""What the plots draw, read back from their axes."""

import io
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import objbayes as ob
from objbayes.output.plots.goodness import plotting_positions

Y = np.array([1.2, 0.4, 3.1, 2.2, 0.9])


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), format="svg")


def line(ax, label):
    return next(item for item in ax.lines if item.get_label() == label).get_data()


def test_the_posterior_its_interval_and_the_prior(ax):
    exact = stats.gamma(len(Y), scale=1 / Y.sum())
    assert ob.fit("exponential", Y).plot(level=0.9, ax=ax) is ax
    x, density = line(ax, "posterior")
    np.testing.assert_allclose(density, exact.pdf(x), rtol=1e-3)
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert (shaded.min(), shaded.max()) == pytest.approx(exact.interval(0.9), rel=1e-4)
    x, prior = line(ax, "prior, rescaled")
    np.testing.assert_allclose(prior * x, prior[0] * x[0])


def test_a_tail_that_overflows_is_still_drawn(ax):
    ob.fit("lognormal", [1, 5, 30])["mean"].plot(ax=ax)
    assert ax.get_xscale() == "log"
    assert np.isfinite(ax.get_xlim()).all()


def test_a_predicted_count_is_drawn_as_bars(ax):
    ob.fit("poisson", [2, 3]).predict().plot(ax=ax)
    heights = {round(bar.get_center()[0]): bar.get_height() for bar in ax.patches}
    assert heights[1] == pytest.approx(stats.nbinom.pmf(1, 5.5, 2 / 3), rel=1e-3)


def test_priors_are_overlaid(ax):
    ob.fit("exponential", Y).plot("priors", priors={"flat": "constant", "$": "jeffreys"}, ax=ax)
    x, density = line(ax, "flat")
    np.testing.assert_allclose(density, stats.gamma.pdf(x, 6, scale=1 / Y.sum()), rtol=1e-3)


def test_the_return_level_band_is_the_exact_one(ax):
    ob.fit("exponential", Y).plot("return_level", longest=100, level=0.8, ax=ax)
    band = ax.collections[0].get_paths()[0].vertices
    ends = np.unique(band[np.isclose(band[:, 0], 100), 1])
    below = stats.gamma.sf(np.log(100) / ends, len(Y), scale=1 / Y.sum())
    assert below == pytest.approx([0.1, 0.9], abs=5 * np.sqrt(0.09 / 2000))


def test_censored_data_are_placed_by_kaplan_and_meier():
    time, failed = np.arange(1.0, 9), np.array([1, 0, 1, 1, 0, 0, 1, 0], bool)
    x, p = plotting_positions(time, np.where(failed, time, np.inf), np.ones(8))
    cdf = stats.ecdf(stats.CensoredData.right_censored(time, ~failed)).cdf.evaluate
    np.testing.assert_array_equal(x, time[failed])
    np.testing.assert_allclose(p, (cdf(x) + cdf(x - 0.5)) / 2, atol=1e-5)


def test_a_regression_shows_its_residuals(ax):
    x = np.arange(12.0)
    y = 2 * x + np.random.default_rng(0).normal(size=12)
    ob.fit("normal", {"x": x, "y": y}, formula="y ~ x").plot("probability", ax=ax)
    residuals = np.sort(y - np.polyval(np.polyfit(x, y, 1), x))
    assert np.corrcoef(line(ax, "data")[0], residuals)[0, 1] > 0.995


def test_residuals_of_many_rows_keep_their_outlier(ax):
    x, noise = np.random.default_rng().normal(size=(2, 20_000))
    noise[0] = -7
    ob.fit("normal", {"x": x, "y": x + noise}, formula="y ~ x").plot("probability", ax=ax)
    assert line(ax, "data")[0][0] == pytest.approx(-7, abs=0.3)


def test_residuals_of_counts_lie_within_their_steps(ax):
    y = np.array([0, 3, 1, 9, 14])
    fit = ob.fit("poisson", y, groups=list("aaabb"))
    rate = np.array([fit.joint[f"rate[{group}]"].median() for group in "aaabb"])
    low, high = np.sort(stats.norm.ppf(stats.poisson.cdf([y - 1, y], rate)))
    scores = line(fit.plot("probability", ax=ax), "data")[0]
    assert ((low - 0.2 < scores) & (scores < high + 0.2)).all()


def test_threads_get_a_figure_each(bearings):
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda q: bearings[q].plot(), ["shape", "scale"] * 2))
    assert [ax.figure.axes[0].get_xlabel() for ax in drawn] == ["shape", "scale"] * 2
    assert len({ax.figure for ax in drawn}) == 4
    plt.close("all")


def test_joint_regions_hold_their_share_of_draws(bearings, ax):
    bearings.plot("joint", levels=[0.8], ax=ax)
    draws = np.column_stack(list(bearings.joint.draws(2000, rng=1).values()))
    low, high = stats.binom.interval(1 - 1e-6, 2000, 0.8)
    assert low <= ax.patches[0].get_path().contains_points(draws).sum() <= high


def test_the_significance_function_crosses_at_the_limits(bearings, ax):
    function = bearings.significance("shape")
    x, p = function.plot(ax=ax).lines[-1].get_data()
    assert np.interp(function.interval(0.95), x, p) == pytest.approx([0.975, 0.025], abs=1e-3)


def test_coverage_is_drawn_along_the_grid(ax):
    study = ob.coverage("bernoulli", at={"p": [0.1, 0.3, 0.5]}, n=8, methods=["reference", "wald"])
    x, coverage = line(study.plot(ax=ax), "wald")
    np.testing.assert_allclose([x, coverage / 100], [[0.1, 0.3, 0.5], study["wald"].coverage])


def test_the_forest_has_a_row_for_each_unit(schools, ax):
    schools.plot(ax=ax)
    assert [text.get_text() for text in ax.get_yticklabels()][:9] == [*"ABCDEFGH", "overall mean"]
    assert line(ax, "posterior")[0][0] == pytest.approx(schools["theta[0]"].median(), rel=1e-3)


def test_labels_are_not_read_as_mathematics(ax):
    meta = ob.hierarchical([1, 2, 4], se=[1, 1, 1], labels=[r"$\undefined$", "$5 to $6", "_c"])
    assert meta.plot("shrinkage", ax=ax).texts[0].get_text() == r"$\undefined$"


def test_without_axes_each_parameter_gets_a_panel(bearings):
    axes = bearings.plot()
    assert [one.get_xlabel() for one in axes] == ["shape", "scale"]
    plt.close(axes[0].figure)


def test_mistakes_are_named(bearings):
    with pytest.raises(ob.ModelError, match="Did you mean 'probability'"):
        bearings.plot("probabilty")
    with pytest.raises(ob.ModelError, match="option of the joint plot 'level'"):
        bearings.plot("joint", level=0.9)
