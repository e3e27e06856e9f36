"""The queries that only a model of documents answers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.limits import flag
from kithrec.data.ids import as_id_array, as_text
from kithrec.errors import InputError
from kithrec.models.queries.lists import similar
from kithrec.models.queries.new_users import require_tokeniser, rows_of_texts
from kithrec.models.queries.varimax import varimax
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.request import ListRequest
from kithrec.ranking.tables import LIST_LENGTH, result_table
from kithrec.training.state import FittedState


def nearest_documents(state: FittedState[Any], threads: int, texts: str | Iterable[str], n: int) -> pd.DataFrame:
    n = LIST_LENGTH("n", n)
    vectors = state.encode(rows_of_texts(state, texts), threads)
    asked = np.flatnonzero(vectors.any(axis=1))
    found = state.cosine_index("user").nearest(vectors[asked], n, threads)
    return result_table("text", asked, "document", state.users, found.flattened())


def nearest_words(state: FittedState[Any], threads: int, words: str | Iterable[str], n: int) -> pd.DataFrame:
    spelled = [require_tokeniser(state).normalised(as_text(word)) for word in as_id_array(words)]
    state.items.require(np.array(spelled, object), "word", "It may be a stop word, or too rare to be kept.")
    return similar(state, threads, "item", spelled, n, {}).rename(columns={"item": "word"})


def complete(state: FittedState[Any], threads: int, texts: str | Iterable[str], n: int) -> pd.DataFrame:
    rows = rows_of_texts(state, texts)
    found = Recommender(state, threads).recommend(rows, ListRequest.of(state, n, {})).found
    return result_table("text", np.arange(rows.history.n_rows), "word", state.items, found)


def top_words(state: FittedState[Any], n: int, rotate: bool) -> pd.DataFrame:
    n = LIST_LENGTH("n", n)
    weights = state.item_vectors
    if not weights.size:
        raise InputError(f"{state.model_name} has no factors, and so no top words. Use another model.")
    ends = []
    for factor, column in enumerate((varimax(weights) if flag("rotate", rotate) else weights).T):
        for sign in (1,) if rotate else (1, -1):
            best = np.argsort(-sign * column, kind="stable")[:n]
            best = best[sign * column[best] > 0]
            ranked = {"word": state.items.values[best], "rank": np.arange(len(best)) + 1, "weight": column[best]}
            ends.append(pd.DataFrame({"factor": factor, "sign": sign} | ranked))
    return pd.concat(ends, ignore_index=True)
