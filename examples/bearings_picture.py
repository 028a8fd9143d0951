"""Draws the picture in the README: python examples/bearings_picture.py docs/images/bearings.png"""

import sys

from matplotlib.figure import Figure

import objbayes as ob

fit = ob.fit("weibull", ob.datasets.load("ball_bearings")["mrev"])

figure = Figure(figsize=(9, 2.9), layout="constrained")
left, right = figure.subplots(1, 2)
fit["quantile(0.1)"].plot(ax=left)
left.set_xlabel("B10 life, million revolutions")
fit.plot("probability", ax=right, label="life, million revolutions")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "bearings.png", dpi=100)
