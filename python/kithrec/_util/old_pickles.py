"""Lets `pickle.loads` open the pickles of the first two releases, which name private modules and classes.

An unpickler imports a module and asks it for a name. The modules in the tables below can always be imported, and
answer an unpickler from the tables, whatever they hold today. So no private name is fixed, and the tables never grow.

Today's private classes may have the same names, and Dask pickles them. But only a released pickle asks for a public
class by a private path, and it does so before it asks for anything private. The line of code that asked is from then on
a reader of released pickles, and it alone gets records.
"""

import sys
from collections import namedtuple
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import CodeType, FrameType, ModuleType
from typing import Any, cast


class Record:
    """An instance of a released private class, as its attributes alone."""


def _named_tuple(fields: str) -> type:
    return namedtuple("Record", fields)


def _first(value: object) -> object:
    return value


# Each table gives a name's modules: that of the first release, where it had the name, and that of the second.
_PUBLIC = {
    "Blend": "models.blend.model",
    "Comparison": "selection._comparison selection.comparison",
    "Corpus": "data._corpus data.corpus",
    "EASE": "models.neighbours.ease",
    "Evaluation": "evaluation._evaluate evaluation.evaluator",
    "ExpoMF": "models._expomf models.expomf.model",
    "Interactions": "data._interactions data.interactions",
    "ItemKNN": "models.neighbours.item_knn",
    "ItemNames": "data._names data.catalog.names",
    "MF": "models._wmf models.als.wmf",
    "NVDM": "models._nvdm models.nvdm.model",
    "PairedTest": "evaluation._significance evaluation.significance",
    "Popularity": "models._popularity models.baselines",
    "RBM": "models._rbm models.rbm.models",
    "Repeat": "models.recency",
    "SocialRBMDeep": "models._rbm models.rbm.models",
    "SocialRBMWing": "models._rbm models.rbm.models",
    "SocialWMF": "models._social_wmf models.als.social_wmf",
    "Trending": "models.recency",
    "Tuning": "selection._tuning selection.tuning",
    "WMF": "models._wmf models.als.wmf",
}
_PRIVATE: dict[str, tuple[str, object]] = {
    "Cache": ("_util.cache", dict),
    "Ids": ("data._ids data.ids", _first),  # Its array.
    "Patched": ("_util.patched", _first),  # Its array, put together.
    # Data
    "Dataset": ("data.dataset", Record),
    "Events": ("data._events data.events", Record),
    "Features": ("data.catalog.features", Record),
    "Graph": ("data._graph data.graph", _named_tuple("links directed")),
    "LabelColumn": ("data.catalog.features", Record),
    "LatestTimes": ("data.latest_times", _named_tuple("pairs times")),
    "NumberColumn": ("data.catalog.features", Record),
    "SparseRows": ("data._sparse data.sparse", _named_tuple("indptr indices values n_columns")),
    "Timeline": ("data.timeline", _named_tuple("indptr items times are_dates")),
    "Tokeniser": ("data._tokeniser data.tokeniser", Record),
    # Fitted states
    "Fitted": (
        "models._fitted",
        _named_tuple("users items history graph popularity params learned validation_scores tokeniser reading"),
    ),
    "FittedState": ("training.state", Record),
    "Histories": ("training.data", _named_tuple("pairs graph low latest timeline")),
    "Learned": ("models._fitted", _named_tuple("user_vectors item_vectors item_bias extra")),
    # Weights
    "AlsWeights": ("models.als.weights", Record),
    "DeepWeights": ("models.rbm.weights", Record),
    "ExposureWeights": ("models.expomf.weights", Record),
    "Habits": ("models.recency", Record),
    "ItemScores": ("training.weights", Record),
    "ItemWeights": ("models.neighbours.weights", Record),
    "Layer": ("models.nvdm.weights", _named_tuple("weights bias")),
    "NvdmWeights": ("models.nvdm.weights", Record),
    "RbmWeights": ("models.rbm.weights", Record),
    "SocialAlsWeights": ("models.als.social_training", Record),
    "Trend": ("models.recency", Record),
    "WingWeights": ("models.rbm.weights", Record),
    # Blend's
    "BlendWeights": ("models.blend.weights", Record),
    "Content": (
        "models.blend.content",
        _named_tuple("postings feature_neighbours projection predictions novelty arrival_rate"),
    ),
    "Describer": ("models.blend.terms", _named_tuple("vocabulary idf column_weights knots centres")),
    "Mixture": ("models.blend.mixture", _named_tuple("signal_weights contexts covariances")),
    "Profiles": ("models.blend.profiles", _named_tuple("profile_projection profiles")),
    "Statistics": (
        "models.blend.statistics",
        _named_tuple("neighbours successors item_signals newcomer_scores audiences clock"),
    ),
    # Comparisons and tunings
    "Breakdown": (
        "report.findings",
        _named_tuple("table metric held_out users longest_short new_users new_items repeats"),
    ),
    "Findings": ("report._findings report.findings", Record),
    "FriendsEffect": (
        "report._findings report.findings",
        _named_tuple("history users alone with_friends p_value"),
    ),
    "Group": ("report._findings report.findings", _named_tuple("label size score")),
    "Measures": ("report._findings report.findings", _named_tuple("curve by_history by_popularity")),
    "Metric": ("evaluation._metrics evaluation.metrics", _named_tuple("kind k")),
    "Sample": ("report._findings report.findings", _named_tuple("user likes liked recommended")),
}
_PUBLIC_PATHS = {(f"kithrec.{module}", name) for name, modules in _PUBLIC.items() for module in modules.split()}
_RECORDS = {
    (f"kithrec.{module}", name): record for name, (modules, record) in _PRIVATE.items() for module in modules.split()
}

_ADAPTER = "kithrec.compat.implicit"
# The modules whose classes need no record, and where those are for good.
_MOVED = {"kithrec.compat.implicit_neighbours": _ADAPTER, "kithrec._errors": "kithrec.errors"}
_ADAPTER_CACHE_KEYS = "_norms", "_gram"

_MODULES = {
    module.rsplit(".", depth)[0]
    for module in {_ADAPTER, *_MOVED, *(module for module, _ in _PUBLIC_PATHS | _RECORDS.keys())}
    for depth in range(module.count("."))  # With the packages above it.
}

_readers: set[tuple[CodeType, int]] = set()


def _reader(frame: FrameType) -> tuple[CodeType, int]:
    """Return the code and the instruction that called an unpickler, which may be in C or, as joblib's, in Python."""
    while frame.f_back and (frame.f_globals.get("__name__") == "pickle" or frame.f_code.co_name == "find_class"):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


class _ReleasedModule(ModuleType):
    """A module whose name a release wrote into pickles. To kithrec's own code it is an ordinary one."""

    def __getattribute__(self, name: str) -> Any:
        path = super().__getattribute__("__dict__").get("__name__"), name
        if path in _PUBLIC_PATHS or path in _RECORDS:
            caller = sys._getframe(1)
            if caller.f_globals.get("__name__", "").partition(".")[0] != "kithrec":
                if path in _PUBLIC_PATHS:
                    _readers.add(_reader(caller))
                    return getattr(sys.modules["kithrec"], name)
                if _reader(caller) in _readers:
                    return _RECORDS[path]
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        if self.__name__ == _ADAPTER and name in _ADAPTER_CACHE_KEYS:
            return name
        if self.__name__ in _MOVED and name[:1].isupper():
            return getattr(import_module(_MOVED[self.__name__]), name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


class _Finder:
    """Imports each released module as a `_ReleasedModule`: today's of that name, or else an empty one."""

    def __init__(self) -> None:
        self._asking: set[str] = set()  # Another finder may ask all the others too, and so this one again.

    def find_spec(self, name: str, *place: Any) -> ModuleSpec | None:
        if name not in _MODULES or name in self._asking:
            return None
        self._asking.add(name)
        try:
            found = next(filter(None, (finder.find_spec(name, *place) for finder in sys.meta_path)), None)
        finally:
            self._asking.discard(name)
        # A folder that has only a __pycache__ left has no loader.
        spec: Any = found if found and found.loader else ModuleSpec(name, None)
        spec.loader_state = spec.loader, spec.loader_state
        spec.loader = self
        return cast(ModuleSpec, spec)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = _ReleasedModule(spec.name)
        if any(name.startswith(f"{spec.name}.") for name in _MODULES):  # It was a package, whatever it is today.
            module.__path__ = spec.submodule_search_locations or []
        return module

    def exec_module(self, module: Any) -> None:
        spec = module.__spec__
        loader, spec.loader_state = spec.loader_state
        if loader is not None:
            module.__loader__ = spec.loader = loader
            loader.exec_module(module)


def resolve_released_names() -> None:
    sys.meta_path.insert(0, _Finder())
    for name in _MODULES & sys.modules.keys():
        sys.modules[name].__class__ = _ReleasedModule
