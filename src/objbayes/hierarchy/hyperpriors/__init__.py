"""Priors for the coefficients and the covariance between units, and when they give a posterior."""
