from . import datasets as datasets
from .api.fit import Fit as Fit
from .api.fit import fit as fit
from .api.marginal import Interval as Interval
from .api.marginal import Marginal as Marginal
from .api.prior import Prior as Prior
from .api.prior import prior as prior
from .errors import AccuracyError as AccuracyError
from .errors import DataError as DataError
from .errors import ImproperPosteriorError as ImproperPosteriorError
from .errors import ModelError as ModelError
from .errors import NoPriorError as NoPriorError
from .errors import ObjbayesError as ObjbayesError
from .models.domains import between as between
from .models.domains import circle as circle
from .models.domains import counts as counts
from .models.domains import integers as integers
from .models.domains import positive as positive
from .models.domains import real as real
from .models.domains import simplex as simplex
from .models.domains import unit as unit
from .models.domains import vector as vector
from .models.families import family as family
from .models.model import Model as Model

__version__: str
