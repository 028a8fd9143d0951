"""Sparse multinomials under symmetric Dirichlet priors."""
