"""Quadrature, optimisation, tabulation and expressions. No statistics."""
