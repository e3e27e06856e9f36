import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr
from tests.models.kinds import for_documents, with_epochs
from tests.support import refused

pytestmark = for_documents


@pytest.fixture(scope="module")
def corpus(texts):
    return kr.Corpus.from_texts(texts, ids=[f"post-{j}" for j in range(len(texts))], strip_accents=True)


@pytest.fixture(scope="module")
def reader(make, corpus):
    return make().fit(corpus)


def test_a_saved_model_embeds_raw_text(reader, texts, tmp_path):
    reader.save(tmp_path / "model.kith")
    shouted = pd.Series([text.upper().replace("A", "Á") + " unheard" for text in texts])
    assert_allclose(kr.load(tmp_path / "model.kith").transform(shouted), reader.user_embeddings_, atol=2e-4)
    assert_array_equal(reader.transform(texts[0]), reader.transform(texts[:1]))


def test_a_text_with_no_known_word(reader, texts):
    with pytest.warns(kr.KithrecWarning, match=r"in 3 of the 4 texts \(0, 2, 3\)"):
        assert reader.transform([None, texts[0], "", "unheard"]).any(axis=1).tolist() == [False, True, False, False]
    with pytest.warns(kr.KithrecWarning, match="No word"):
        assert reader.nearest_documents(["unheard", texts[0]], 1)["text"].tolist() == [1]


def test_nearest_documents_and_words(reader, texts, corpus):
    table = reader.nearest_documents([texts[5], texts[9]], n=1)
    assert table[["text", "document", "rank"]].to_numpy().tolist() == [[0, "post-5", 1], [1, "post-9", 1]]
    assert_allclose(table["score"], 1, atol=1e-4)
    word = corpus.item_ids[0]
    assert_array_equal(reader.nearest_words(word.upper()), reader.similar_items(word))
    with refused('does not know the word "the".*stop word', KeyError):
        reader.nearest_words("The")


def test_completion_is_recommendation(reader, texts):
    assert reader.complete(texts[3])["word"].tolist() == reader.recommend("post-3")["item"].tolist()


def test_top_words_are_both_ends_of_each_factor(reader):
    weights = pd.DataFrame(reader.item_embeddings_, reader.item_ids_)
    for (factor, sign), words in reader.top_words(3).groupby(["factor", "sign"])["word"]:
        assert words.tolist() == (sign * weights[factor])[lambda column: column > 0].nlargest(3).index.tolist()


@with_epochs
def test_held_out_documents_stop_a_fit_even_if_numbered_like_the_training_ones(make, corpus, texts):
    train = kr.Corpus.from_texts(texts[::2])
    clashing, distinct = (kr.Corpus.from_texts(texts[1::2], ids=ids, like=train) for ids in (None, range(-60, 0)))
    first, second = (make().fit(train, validation=part).validation_scores_ for part in (clashing, distinct))
    assert first == second
    assert np.ptp(first) > 0
