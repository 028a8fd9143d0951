"""Closed forms: a numerical prior recognised as a product of powers of simple factors."""
