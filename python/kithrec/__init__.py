"""Embeddings and recommendations from sparse "who used what" data.

The public API is the names in ``__all__``. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _resources  # noqa: F401  Imported now, so that it sees every later fork.
from ._errors import KithrecError, KithrecWarning

if TYPE_CHECKING:
    from . import datasets, distributed, social, split
    from .data._corpus import Corpus
    from .data._interactions import Interactions
    from .data._names import ItemNames
    from .evaluation._evaluate import Evaluation, evaluate
    from .evaluation._significance import PairedTest, paired_t_test
    from .models._base import Model
    from .models._expomf import ExpoMF
    from .models._nvdm import NVDM
    from .models._popularity import Popularity
    from .models._rbm import RBM, SocialRBMDeep, SocialRBMWing
    from .models._registry import load
    from .models._social_wmf import SocialWMF
    from .models._wmf import MF, WMF
    from .selection._comparison import Comparison, compare
    from .selection._tuning import Tuning, tune

__version__ = "0.1.0"
__all__ = [
    "MF",
    "NVDM",
    "RBM",
    "WMF",
    "Comparison",
    "Corpus",
    "Evaluation",
    "ExpoMF",
    "Interactions",
    "ItemNames",
    "KithrecError",
    "KithrecWarning",
    "Model",
    "PairedTest",
    "Popularity",
    "SocialRBMDeep",
    "SocialRBMWing",
    "SocialWMF",
    "Tuning",
    "compare",
    "datasets",
    "distributed",
    "evaluate",
    "load",
    "paired_t_test",
    "social",
    "split",
    "tune",
]

# Names are imported on first use, so that `kithrec --help` does not wait for pandas.
_HOMES = {
    "Comparison": ".selection._comparison",
    "Corpus": ".data._corpus",
    "Evaluation": ".evaluation._evaluate",
    "ExpoMF": ".models._expomf",
    "Interactions": ".data._interactions",
    "ItemNames": ".data._names",
    "MF": ".models._wmf",
    "Model": ".models._base",
    "NVDM": ".models._nvdm",
    "PairedTest": ".evaluation._significance",
    "Popularity": ".models._popularity",
    "RBM": ".models._rbm",
    "SocialRBMDeep": ".models._rbm",
    "SocialRBMWing": ".models._rbm",
    "SocialWMF": ".models._social_wmf",
    "Tuning": ".selection._tuning",
    "WMF": ".models._wmf",
    "compare": ".selection._comparison",
    "evaluate": ".evaluation._evaluate",
    "load": ".models._registry",
    "paired_t_test": ".evaluation._significance",
    "tune": ".selection._tuning",
}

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
