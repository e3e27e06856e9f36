"""Loading a model file. The model's class is imported only when needed, so that `Model` can use this too."""

from importlib import import_module
from typing import Any

from kithrec._util.paths import PathLike
from kithrec.models import MODEL_MODULES
from kithrec.models.internals import algorithm_of, loaded_model
from kithrec.storage import model_file


def model_class(name: str) -> Any:
    return getattr(import_module(f"kithrec.models.{MODEL_MODULES[name]}"), name)


def find_model(name: str) -> model_file.KnownModel | None:
    if name not in MODEL_MODULES:
        return None
    return model_file.KnownModel(algorithm_of(kind := model_class(name)), list(kind().get_params()))


def load_model(path: PathLike) -> Any:
    stored = model_file.read(path, find_model)
    return loaded_model(model_class(stored.state.model_name), stored, path)
