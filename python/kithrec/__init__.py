"""Embeddings and recommendations from sparse "who used what" data.

The public API is the names in ``__all__``. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _forks  # noqa: F401  Imported now, so that it sees every later fork.
from ._errors import KithrecError, KithrecWarning
from .models import MODEL_HOMES as _MODEL_HOMES

if TYPE_CHECKING:
    from . import datasets, distributed, social, split
    from .data._corpus import Corpus as Corpus
    from .data._interactions import Interactions as Interactions
    from .data._names import ItemNames as ItemNames
    from .evaluation._evaluate import Evaluation as Evaluation
    from .evaluation._evaluate import evaluate as evaluate
    from .evaluation._significance import PairedTest as PairedTest
    from .evaluation._significance import paired_t_test as paired_t_test
    from .models._base import Model as Model
    from .models._expomf import ExpoMF as ExpoMF
    from .models._nvdm import NVDM as NVDM
    from .models._popularity import Popularity as Popularity
    from .models._rbm import RBM as RBM
    from .models._rbm import SocialRBMDeep as SocialRBMDeep
    from .models._rbm import SocialRBMWing as SocialRBMWing
    from .models._registry import load as load
    from .models._social_wmf import SocialWMF as SocialWMF
    from .models._wmf import MF as MF
    from .models._wmf import WMF as WMF
    from .selection._comparison import Comparison as Comparison
    from .selection._comparison import compare as compare
    from .selection._tuning import Tuning as Tuning
    from .selection._tuning import tune as tune

__version__ = "0.1.0"

# Names are imported on first use, so that `kithrec --help` does not wait for pandas.
_HOMES = {
    "Comparison": ".selection._comparison",
    "Corpus": ".data._corpus",
    "Evaluation": ".evaluation._evaluate",
    "Interactions": ".data._interactions",
    "ItemNames": ".data._names",
    "Model": ".models._base",
    "PairedTest": ".evaluation._significance",
    "Tuning": ".selection._tuning",
    "compare": ".selection._comparison",
    "evaluate": ".evaluation._evaluate",
    "load": ".models._registry",
    "paired_t_test": ".evaluation._significance",
    "tune": ".selection._tuning",
} | {name: f".models.{home}" for name, home in _MODEL_HOMES.items()}
__all__ = ["KithrecError", "KithrecWarning", "datasets", "distributed", "social", "split"]
__all__ += _HOMES

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
            return globals()[name]
        if name in __all__:
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
