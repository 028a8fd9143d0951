"""Reliability: the B10 life of ball bearings, and life at a design temperature from a hot test."""

import objbayes as ob

bearings = ob.fit("weibull", ob.datasets.load("ball_bearings")["mrev"])
print(bearings.summary(["shape", "quantile(0.1)", "sf(50)"]))

limit = bearings["quantile(0.1)"].interval(0.95, "lower").low
print(f"\nWith probability 95%, nine bearings in ten outlast {limit:.1f} million revolutions.\n")

# Insulation was aged at 150 to 220 C, and 23 of the 40 units had not failed when the test stopped.
motors = ob.datasets.load("motorettes")
motors["arrhenius"] = 1000 / (motors["temp"] + 273.15)
test = ob.fit("weibull", motors, formula="time ~ arrhenius", event="event")
print(test.at(arrhenius=1000 / (130 + 273.15)).summary(["quantile(0.1)", "median"]))
