"""The exceptions of objbayes. Each message gives the value, the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class ObjbayesError(Exception):
    """Base class of every error that objbayes raises on purpose."""


class DataError(ObjbayesError, ValueError):
    """The observations cannot be used as they are."""


class ModelError(ObjbayesError, ValueError):
    """The model, prior, quantity or option is not valid."""


class NoPriorError(ModelError):
    """The rule gives no prior for this model and quantity."""


class ImproperPosteriorError(ObjbayesError):
    """The posterior has infinite mass, so no interval exists."""


class EndlessRiseError(ImproperPosteriorError):
    """The posterior rises for as far as rounding lets it be followed. It may turn beyond that."""


class AccuracyError(ObjbayesError):
    """A result could not be computed accurately enough to be returned."""


class UnfinishedError(AccuracyError):
    """The work that was allowed ran out while the error was still falling."""


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> str:
    """Word the refusal of `name`, suggesting the nearest of `choices`."""
    known = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(str(name).lower(), known, n=1, cutoff=0.5)
    hint = f" Did you mean {known[nearest[0]]!r}?" if nearest else ""
    return f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known.values())}."
