"""Objective Bayesian inference: derived priors, exact posteriors and measured coverage."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi, and imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
