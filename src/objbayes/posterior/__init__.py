"""Posteriors: modes, marginals, propriety and moments, for batches of data sets."""
