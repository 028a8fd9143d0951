"""Counting experiments: an upper limit on a signal above known background, with made-up counts."""

import jax.numpy as jnp
from jax.scipy.special import gammaln

import objbayes as ob

BACKGROUND = 2.8


def logpdf(y, signal):
    expected = signal + BACKGROUND
    return y * jnp.log(expected) - expected - gammaln(y + 1)


model = ob.Model(logpdf, {"signal": ob.positive}, ob.counts, name="signal and background")
print(ob.prior(model), "\n")

# The limit stays positive even when fewer events are seen than the background alone would give.
for events in (0, 3, 9):
    limit = ob.fit(model, [events])["signal"].interval(0.9, "upper").high
    print(f"{events} events: the signal is below {limit:.2f} with probability 90%.")

# Counts are discrete, so coverage is found exactly, by listing them.
print()
print(ob.coverage(model, at={"signal": [2, 5, 10]}, n=1, of="signal", level=0.9))
