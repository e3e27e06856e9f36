"""Embeddings and recommendations from sparse "who used what" data.

The public API is the names in ``__all__``, and the adapters in ``kithrec.compat``. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kithrec._util import forks as _forks  # noqa: F401  Imported now, so that it sees every later fork.
from kithrec._util import old_pickles as _old_pickles
from kithrec._util.version import __version__ as __version__
from kithrec.errors import InputError, KithrecError, KithrecWarning, NotFittedError, UnknownIdError
from kithrec.models import MODEL_MODULES as _MODEL_MODULES

if TYPE_CHECKING:
    from kithrec import datasets, distributed, server, social, split
    from kithrec.data.catalog.names import ItemNames as ItemNames
    from kithrec.data.corpus import Corpus as Corpus
    from kithrec.data.interactions import Interactions as Interactions
    from kithrec.evaluation.evaluator import Evaluation as Evaluation
    from kithrec.evaluation.evaluator import evaluate as evaluate
    from kithrec.evaluation.significance import PairedTest as PairedTest
    from kithrec.evaluation.significance import paired_t_test as paired_t_test
    from kithrec.models.als.social_wmf import SocialWMF as SocialWMF
    from kithrec.models.als.wmf import MF as MF
    from kithrec.models.als.wmf import WMF as WMF
    from kithrec.models.base import Model as Model
    from kithrec.models.baselines import Popularity as Popularity
    from kithrec.models.blend.model import Blend as Blend
    from kithrec.models.expomf.model import ExpoMF as ExpoMF
    from kithrec.models.neighbours.ease import EASE as EASE
    from kithrec.models.neighbours.item_knn import ItemKNN as ItemKNN
    from kithrec.models.nvdm.model import NVDM as NVDM
    from kithrec.models.rbm.models import RBM as RBM
    from kithrec.models.rbm.models import SocialRBMDeep as SocialRBMDeep
    from kithrec.models.rbm.models import SocialRBMWing as SocialRBMWing
    from kithrec.models.recency import Repeat as Repeat
    from kithrec.models.recency import Trending as Trending
    from kithrec.models.registry import load as load
    from kithrec.models.reminder import Reminder as Reminder
    from kithrec.report.maps import write_map as write_map
    from kithrec.selection.comparison import Comparison as Comparison
    from kithrec.selection.comparison import compare as compare
    from kithrec.selection.tuning import Tuning as Tuning
    from kithrec.selection.tuning import tune as tune

# Names are imported on first use, so that `kithrec --help` does not wait for pandas.
_MODULES = {
    "Comparison": "selection.comparison",
    "Corpus": "data.corpus",
    "Evaluation": "evaluation.evaluator",
    "Interactions": "data.interactions",
    "ItemNames": "data.catalog.names",
    "Model": "models.base",
    "PairedTest": "evaluation.significance",
    "Tuning": "selection.tuning",
    "compare": "selection.comparison",
    "evaluate": "evaluation.evaluator",
    "load": "models.registry",
    "paired_t_test": "evaluation.significance",
    "tune": "selection.tuning",
    "write_map": "report.maps",
} | {name: f"models.{module}" for name, module in _MODEL_MODULES.items()}
__all__ = ["InputError", "KithrecError", "KithrecWarning", "NotFittedError", "UnknownIdError"]
__all__ += ["datasets", "distributed", "server", "social", "split"]
__all__ += _MODULES

_old_pickles.resolve_released_names()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            globals()[name] = getattr(import_module(f"kithrec.{_MODULES[name]}"), name)
            return globals()[name]
        if name in __all__:
            return import_module(f"kithrec.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
