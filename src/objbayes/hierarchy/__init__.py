"""Overall priors: normal hierarchical models, sparse multinomials and the general methods."""
