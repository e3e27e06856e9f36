"""Saves a small file, and its answers, for each model that has none in the current format. Never remake a released one.

It also saves a small event store, if there is none of the current version.

Run: python -m tests.storage.keep_files
"""

import json
from pathlib import Path

import kithrec as kr
from kithrec.models.internals import algorithm_of
from kithrec.models.registry import MODELS
from kithrec.storage.events.tables import SCHEMA_VERSION
from kithrec.storage.migrations import FORMAT_VERSION
from tests.stores import KEPT_EVENTS, append

folder = Path(__file__).parent / "files" / f"v{FORMAT_VERSION}"
folder.mkdir(parents=True, exist_ok=True)
source = kr.datasets.synthetic(users=6, items=8, events=24, tastes=2, friends=2, random_state=0)
data = kr.Interactions.from_matrix(source.matrix, user_ids=[*"abcdeé"], friends=source.friends)
timed = kr.datasets.synthetic(users=40, items=12, events=500, tastes=2, friends=2, times=True, random_state=0)
settings = {
    "factors": 3,
    "epochs": 3,
    "pretraining_epochs": 2,
    "weighting": "bm25",
    "regularization_exponent": 0.5,
    "random_state": 0,
}

if not (store := folder.parent / f"events-v{SCHEMA_VERSION}.sqlite").exists():
    append(store, *KEPT_EVENTS)
    store.chmod(0o644)

for name, kind in MODELS.items():
    if not (path := folder / f"{name}.kith").exists():
        model = kind(**{key: value for key, value in settings.items() if key in kind().get_params()})
        model.fit(timed if algorithm_of(model).weights_type.uses_times else data)
        model.save(path)
        answers = {
            "params": model.params_,
            "lists": model.recommend(n=2).to_dict("list"),
            "new_row": model.transform([{1: 2, 4: 1}]).tolist(),
        }
        path.with_suffix(".json").write_text(json.dumps(answers) + "\n")
