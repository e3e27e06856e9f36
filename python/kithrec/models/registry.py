"""From a model's name, or its file, to its class."""

from typing import cast

from kithrec._util.messages import listed, quoted
from kithrec._util.paths import PathLike
from kithrec.errors import InputError
from kithrec.models import MODEL_MODULES
from kithrec.models.base import Model
from kithrec.models.loading import load_model, model_class

MODELS: dict[str, type[Model]] = {name: model_class(name) for name in MODEL_MODULES}


def model_named(name: str) -> type[Model]:
    """Return the class of that name, which may be in any case, with or without hyphens."""
    by_plain_name = {known.lower(): model for known, model in MODELS.items()}
    if (model := by_plain_name.get(name.lower().replace("-", "").replace("_", ""))) is None:
        raise InputError(f"There is no model {quoted(name)}. Choose from {listed(by_plain_name)}.")
    return model


def load(path: PathLike) -> Model:
    """Return the fitted model in a file of :meth:`Model.save`, from this release or an earlier one.

    No code in a file is ever run.

    Raises
    ------
    InputError
        If the file is damaged, is of another kind, or comes from a newer kithrec.
    OSError
        If it is missing or unreadable.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.WMF(factors=4).fit(kr.datasets.synthetic(users=50, random_state=0)).save("model.kith")
    >>> kr.load("model.kith")
    WMF(factors=4)
    """
    return cast(Model, load_model(path))
