"""Floods: the 100-year sea level at Port Pirie, from 65 annual maxima."""

import objbayes as ob

levels = ob.datasets.load("portpirie")["sea_level_m"]
fit = ob.fit("gev", levels)
print(fit.summary(["xi", "return_level(100)"]))

# The predictive distribution allows for the uncertainty in the parameters as well as for chance.
print(f"\nThe chance that next year's maximum exceeds 4.7 m is {fit.predict().sf(4.7):.2%}.\n")

# Fixing the shape at 0 gives a much shorter interval, which is only as good as that assumption.
print(ob.fit("gumbel", levels).summary("return_level(100)"))
