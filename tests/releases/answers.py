"""What is asked of each kept object, through the public API alone. An answer is plain data that JSON can hold."""

import copy
import shutil
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

import kithrec as kr
from kithrec.cli.app import run
from kithrec.compat.implicit import AlternatingLeastSquares, ItemItemRecommender
from kithrec.compat.sklearn import Embedder

TEXT = "Café owners brew tea, and bake oat bread"


def plain(value):
    if isinstance(value, pd.DataFrame):
        return {str(name): plain(column) for name, column in value.items()}
    if isinstance(value, dict):
        return {name: plain(own) for name, own in value.items()}
    if isinstance(value, np.ndarray | pd.Series | list | tuple):
        return [plain(own) for own in value]
    if isinstance(value, float | np.floating):
        return None if value != value else float(f"{value:.6g}")
    if value is pd.NA:
        return None
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value


def _of_model(model, has_histories, new_events):
    user, other = model.user_ids_[:2].tolist()
    items = model.item_ids_[:3].tolist()
    history = {items[0]: 2, items[2]: 1}
    found = {
        "class": type(model).__name__,
        "arguments": model.get_params(),
        "params": model.params_,
        "fit_id": model.fit_id_,
        "validation_scores": model.validation_scores_,
        "ids": [model.user_ids_, model.item_ids_],
        "lists": model.recommend(n=2, exclude_seen=has_histories),
        "scores": model.score(user, items),
        "visitor": model.recommend_for(history, n=2),
        "new_row": model.transform([history]),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*sparse term", kr.KithrecWarning)
        found["export"] = model.export()["item_vectors"][:2]
    if model.item_embeddings_.size:
        found["similar_items"] = model.similar_items(items[0], 2)
        found["similar_users"] = model.similar_users(user, 2)
    if "Social" in found["class"]:
        found["newcomer"] = model.recommend_for(friends=[user, other], n=2)
    if isinstance(model, kr.NVDM):
        found["elbo"] = model.elbo([history], samples=2) < 0
    if has_histories:
        found["explanation"] = model.explain(user, model.recommend_arrays(user, 1)[0][0], n=2)
        if isinstance(model, kr.ExpoMF):
            found["exposure"] = model.exposure(user).head(3)
    if new_events is not None:
        updated = copy.deepcopy(model).update(new_events, remove_users=other)
        found["updated"] = [updated.user_ids_, updated.recommend(updated.user_ids_[[0, -1]], 2)]
    return found


def _of_data(data):
    found = {"repr": repr(data), "events": data.to_frame(), "ids": [data.user_ids, data.item_ids]}
    found["friends"] = None if data.friends is None else data.friends.nonzero()
    if isinstance(data, kr.Corpus):
        return found | {"labels": data.labels, "like": kr.Corpus.from_texts([TEXT], like=data).to_frame()}
    found["core"] = data.filter(min_item_users=3).shape
    found["latest"] = kr.split.by_time(data)[1].to_frame()
    return found | {
        "popular": kr.Popularity().fit(data).update({"user": ["a"], "item": [3], "value": [1]}).recommend(n=1)
    }


def _of_adapter(model):
    history = kr.Interactions.from_frame({"user": [0] * 8, "item": range(8), "v": [2, 1, 1, 0.5] * 2}, value="v").matrix
    return {
        "settings": [model.factors, model.regularization, model.alpha, model.iterations, model.random_state],
        "lists": model.recommend(0, history, N=3, filter_already_liked_items=False),
        "similar": model.similar_items(1, N=3),
        "new_row": model.recalculate_user(0, history),
    }


def _of_shop(model, folder):
    """Blend with learned weights, and features of items and users."""
    user = model.user_ids_[0]
    rules = {"where": [("price", "<", 20)], "max_per": ("genre", 2), "reasons": True}
    found = {"weights": model.weights_, "features": [model.item_features_.head(2), model.user_features_.head(2)]}
    found |= {"lists": model.recommend(user, 3, **rules), "again": model.recommend(user, 3, exclude_seen=False)}
    found |= {"session": model.recommend_for(model.item_ids_[:2], n=3), "fit_id": model.fit_id_}
    found["profile"] = model.recommend_for(features={"club": "jazz"}, n=3)
    updated = copy.deepcopy(model).update(folder / "today-shop.csv", item_features={"id": ["new"], "genre": ["jazz"]})
    return found | {"updated": [updated.recommend(user, 3), updated.score(user, "new")]}


def _of_neighbours(model):
    history = kr.Interactions.from_frame({"user": [0, 1, 1] + [2] * 11, "item": range(14)}).matrix
    return {"lists": model.recommend(1, history[[1]], N=3), "similar": model.similar_items(1, N=3)}


@contextmanager
def serving(model_file, events, **options):
    with TestClient(kr.server.create_app(model_file, events=events, **options), base_url="http://127.0.0.1") as client:
        yield client


def lasting(answer):
    """A server's answer without the IDs of a list or a fit. An update's depend on the CPU."""
    return {name: value for name, value in answer.items() if name not in ("fit_id", "version", "list_id")}


def answers_of_events(folder):
    """What a server says with the kept events, before and after the model has absorbed those that it lacks."""
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        model_file = shutil.copy(folder / "shop-Blend.kith", scratch)
        events = shutil.copy(folder / "events.sqlite", Path(scratch))
        for stage in ("pending", "absorbed"):
            with serving(model_file, events) as client:
                asked = [
                    f"/v1/{route}?user={user}&n=3"
                    for route in ("recommendations", "history")
                    for user in ("jazz-fan-001", "é")
                ]
                found[stage] = [lasting(client.get(target).json()) for target in asked]
                retry = {"events": [{"user": "é", "item": "jazz-001", "id": "first"}]}
                found[f"retry when {stage}"] = client.post("/v1/events", json=retry).json()
            assert run(["update", model_file, "--events", str(events), "-o", model_file]) == 0
    return plain(found)


def answers(kept, name, folder):
    """`name` is that of the object's file in `folder`, without the suffix."""
    if name.startswith("documents"):
        found = _of_model(kept, True, None)
        found |= {"text": kept.transform([TEXT]), "completion": kept.complete(TEXT, 2)}
        found |= {"documents": kept.nearest_documents(TEXT, 2), "top_words": kept.top_words(1)}
    elif name.startswith("funnel"):
        found = {"repr": repr(kept), "events": kept.to_frame().head(20), "features": kept.item_features.head(2)}
    elif name.startswith("shop"):
        found = _of_shop(kept, folder) if isinstance(kept, kr.Model) else {"features": kept.item_features.head(2)}
    elif isinstance(kept, ItemItemRecommender):
        found = _of_neighbours(kept)
    elif name == "unfitted":
        found = {"arguments": kept.get_params()}
    elif isinstance(kept, kr.Model):
        today = folder / ("today-orders.csv" if name.startswith("orders") else "today.csv")
        has_histories = not name.startswith("no-histories")
        found = _of_model(kept, has_histories, today if has_histories else None)
    elif isinstance(kept, kr.Interactions):
        found = _of_data(kept)
    elif isinstance(kept, AlternatingLeastSquares):
        found = _of_adapter(kept)
    elif isinstance(kept, Embedder):
        found = {"text": kept.transform([TEXT]), "arguments": sorted(kept.get_params(deep=False))[:4]}
    elif isinstance(kept, kr.ItemNames):
        found = {"names": kept.apply(pd.DataFrame({"item": [1, 2, 3]}))}
    elif isinstance(kept, kr.Evaluation):
        found = {"repr": repr(kept), "means": dict(kept), "per_user": kept.per_user}
    elif isinstance(kept, kr.Tuning):
        found = {"params": kept.params, "score": kept.score, "trials": kept.trials, "lists": kept.model.recommend(n=1)}
    elif isinstance(kept, kr.Comparison):
        found = {"table": kept.table, "lists": kept.best.recommend(n=1), "page": "<svg" in kept.to_html()}
    else:
        found = {"test": [kept.difference, kept.p_value]}
    return plain(found)
