"""The reference priors of Berger and Bernardo.

`rule` is the algorithm. It puts the quantities first (`frames`), and asks whether the information
then factorises (`ordering`). If not, `compact` chooses nested `sets`, over which `limits` takes the
limit.
"""

from objbayes.priors.reference.rule import iterated_reference_prior, reference_prior

__all__ = ["iterated_reference_prior", "reference_prior"]
