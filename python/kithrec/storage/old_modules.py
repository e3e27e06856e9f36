"""Pickles name the modules of the release that wrote them. This table makes those names importable."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {
    "_errors": "errors",
    "data._corpus": "data.corpus",
    "data._events": "data.events",
    "data._graph": "data.graph",
    "data._ids": "data.ids",
    "data._interactions": "data.interactions",
    "data._names": "data.catalog.names",
    "data._sparse": "data.sparse",
    "data._tokeniser": "data.tokeniser",
    "evaluation._evaluate": "evaluation.evaluator",
    "evaluation._metrics": "evaluation.metrics",
    "evaluation._significance": "evaluation.significance",
    "models._expomf": "models.expomf.model",
    "models._fitted": "storage.old_states",
    "models._nvdm": "models.nvdm.model",
    "models._popularity": "models.baselines",
    "models._rbm": "models.rbm.models",
    "models._social_wmf": "models.als.social_wmf",
    "models._wmf": "models.als.wmf",
    "report._findings": "report.findings",
    "selection._comparison": "selection.comparison",
    "selection._tuning": "selection.tuning",
}


class _OldModules:
    """The finder and the loader of those names."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_moved = name.startswith("kithrec.") and name.removeprefix("kithrec.") in _MOVED
        return ModuleSpec(name, self) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module("kithrec." + _MOVED[module.__name__.removeprefix("kithrec.")])


def resolve_old_modules() -> None:
    sys.meta_path.append(_OldModules())
