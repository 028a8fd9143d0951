"""Matplotlib pictures of arrays. Each function draws on the axes that it is given."""
