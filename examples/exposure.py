"""Exposure with non-detects: is the 95th percentile below the limit? The data are made up."""

import objbayes as ob

LIMIT = 50
samples = ["<2", "<2", "<2", 2.6, 3.4, 4.1, 5.9, 7.2, 9.8, 14.5, 21.0, "<5"]

fit = ob.fit("lognormal", samples)
print(fit.summary(["exp(mu)", "exp(sigma)", "mean", "quantile(0.95)", f"sf({LIMIT})"]))

chance = fit["quantile(0.95)"].sf(LIMIT)
print(f"\nThe probability that the 95th percentile exceeds {LIMIT:g} is {chance:.0%}.")
