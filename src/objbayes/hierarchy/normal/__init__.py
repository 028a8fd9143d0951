"""The posterior of a normal hierarchical model: by quadrature, or by a collapsed sampler."""
