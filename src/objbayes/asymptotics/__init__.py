"""Higher-order approximations, and the priors that depend on the data."""
