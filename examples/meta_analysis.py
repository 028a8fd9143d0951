"""Meta-analysis: thirteen trials of the BCG vaccine against tuberculosis."""

import numpy as np

import objbayes as ob

trials = ob.datasets.load("bcg")
vaccinated, controls = trials["tpos"] + trials["tneg"], trials["cpos"] + trials["cneg"]
effect = np.log((trials["tpos"] / vaccinated) / (trials["cpos"] / controls))
se = np.sqrt(1 / trials["tpos"] - 1 / vaccinated + 1 / trials["cpos"] - 1 / controls)

meta = ob.hierarchical(effect, se=se, labels=trials["author"])
print(meta.summary(["mu", "tau", "I2"]))
for name, marginal in [("on average", meta["mu"]), ("in a new trial", meta.predict())]:
    low, high = np.exp(marginal.interval(0.95))
    print(f"The risk ratio {name} is between {low:.2f} and {high:.2f}.")

# Distance from the equator explains much of the difference between the trials.
print()
by_latitude = ob.hierarchical(effect, se=se, covariates={"latitude": trials["ablat"]})
print(by_latitude.summary(["latitude", "tau"]))
