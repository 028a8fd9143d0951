"""How often intervals cover: simulation studies, matching priors and calibrated limits."""
