"""Priors as self-contained, differentiable source code for Stan, PyMC and NumPyro."""
