"""Gathers from results what plots, reports and exports need; `output` then draws or writes it."""

import lazy_loader

# The modules are listed in __init__.pyi, and imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
