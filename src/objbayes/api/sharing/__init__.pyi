from . import exports as exports
from . import goodness as goodness
from . import inference_data as inference_data
from . import pictures as pictures
from . import reports as reports
from . import wording as wording
