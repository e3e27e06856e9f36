import json
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

import kithrec as kr
from tests.support import refused, triples

TEXTS = ['Cats purr; cats, they say, "nap"', "Dogs bark\nand dogs nap", "Café crème"]
TABLE = pd.DataFrame({"id": ["b", "007", "a"], "group": ["pet", "pet", "food"], "Text": TEXTS})
COUNTS = {("b", "cats"): 2, ("b", "purr"): 1, ("b", "say"): 1, ("b", "nap"): 1, ("007", "dogs"): 2, ("007", "bark"): 1}
COUNTS |= {("007", "nap"): 1, ("a", "café"): 1, ("a", "crème"): 1}


def assert_is_the_table(corpus):
    assert triples(corpus) == COUNTS
    assert (corpus.user_ids.tolist(), corpus.labels.tolist()) == (TABLE["id"].tolist(), TABLE["group"].tolist())


def words(text, **options):
    return set(kr.Corpus.from_texts([text], **options).item_ids)


@pytest.mark.parametrize("form", [list, tuple, iter, np.array, pd.Series, pl.Series, pa.array])
def test_texts_in_any_container(form):
    assert_is_the_table(kr.Corpus.from_texts(form(TEXTS), ids=TABLE["id"], labels=TABLE["group"]))


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table])
def test_frames(form):
    assert_is_the_table(kr.Corpus.from_frame(form(TABLE), id="id", label="group"))


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("a.csv", lambda path: TABLE.to_csv(path, index=False), {}),
        ("a.csv", lambda path: TABLE.to_csv(path, sep=";", encoding="utf-8-sig", lineterminator="\r\n"), {}),
        ("a.csv", lambda path: TABLE.to_csv(path, encoding="cp1252"), {"encoding": "cp1252"}),
        ("a.tsv.gz", lambda path: TABLE.to_csv(path, sep="\t"), {}),
        ("a.parquet", TABLE.to_parquet, {}),
        ("a.jsonl", lambda path: path.write_text("\n".join(map(json.dumps, TABLE.to_dict("records")))), {}),
    ],
)
def test_files(tmp_path, name, save, options):
    save(tmp_path / name)
    assert_is_the_table(kr.Corpus.read(tmp_path / name, id="id", label="group", **options))


def test_a_single_column_keeps_its_blank_rows_so_that_positions_hold(write):
    with pytest.warns(kr.KithrecWarning, match=r"in 1 of the 3 texts \(1\)"):
        corpus = kr.Corpus.read(write('text\ncats purr\n\n"dogs, bark"\n'))
    assert triples(corpus) == {(0, "cats"): 1, (0, "purr"): 1, (2, "dogs"): 1, (2, "bark"): 1}


def test_a_folder(write, tmp_path):
    write("\ufeffcats", "pets/b.txt")
    write("dogs\r\n", "pets/old/a.txt")
    write("loose", "c.txt")
    write(b"\0\xff", ".DS_Store")
    corpus = kr.Corpus.from_folder(tmp_path)
    assert list(triples(corpus)) == [("c.txt", "loose"), ("pets/b.txt", "cats"), ("pets/old/a.txt", "dogs")]
    assert corpus.labels.tolist() == [None, "pets", "pets"]

    for contents, message in (("café".encode("cp1252"), "is not UTF-8"), ("cafe".encode("utf-16-le"), "NUL bytes")):
        write(contents, "pets/d.old")
        with refused(f"d.old .*{message}.*encoding=.*pattern="):
            kr.Corpus.from_folder(tmp_path)
    assert kr.Corpus.from_folder(tmp_path, pattern="*.txt").shape == (3, 3)
    assert kr.Corpus.from_folder(tmp_path, pattern="*.old", encoding="utf-16-le").item_ids.tolist() == ["cafe"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (unicodedata.normalize("NFD", "Café CAFÉ ﬁsh ＡＢＣ"), {"café", "fish", "abc"}),
        ("Привет, мир! Καλημέρα", {"привет", "мир", "καλημέρα"}),
        ("हिन्दी भाषा", {"हिन्दी", "भाषा"}),
        ("مَرْحَبًا שָׁלוֹם", set(unicodedata.normalize("NFC", "مَرْحَبًا שָׁלוֹם").split())),
        ("我爱北京。猫 GPU加速", {"我爱", "爱北", "北京", "猫", "gpu", "加速"}),
        ("한국어 문서 2024", {"한국어", "문서", "2024"}),
    ],
)
def test_scripts(text, expected):
    assert words(text) == expected


def test_options_of_the_vocabulary():
    assert words("The Café हिन्दी", strip_accents=True, lowercase=False) == {"Cafe", "हिन्दी"}
    assert words("the Cat", stop_words=None) == {"the", "cat"}
    assert words("the Cat", stop_words=["CAT"]) == {"the"}
    texts = ["aa bb cc zz zz zz zz", "aa bb cc", "aa bb dd", "aa dd"]
    assert kr.Corpus.from_texts(texts, max_words=3).item_ids.tolist() == ["aa", "bb", "cc"]
    assert kr.Corpus.from_texts(texts, min_documents=2, max_share=0.75).item_ids.tolist() == ["bb", "cc", "dd"]
    held_out = kr.Corpus.from_texts(["DÐ ÀA new"], like=kr.Corpus.from_texts(texts, strip_accents=True))
    assert (triples(held_out), held_out.shape) == ({(0, "aa"): 1}, (1, 5))


def test_empty_documents_keep_their_place():
    with pytest.warns(kr.KithrecWarning, match=r"in 4 of the 5 texts \(0, 1, 2 and 1 more\)"):
        assert triples(kr.Corpus.from_texts(["", None, "the", "cats", np.nan])) == {(3, "cats"): 1}


def test_labels_follow_their_documents_through_filters_and_splits():
    corpus = kr.Corpus.from_texts(TEXTS, labels=[5, 6, 7])
    assert corpus.filter(min_item_users=2, min_user_items=1).labels.tolist() == [5, 6]
    assert [part.labels.tolist() for part in kr.split.per_user(corpus)] == [[5, 6, 7]] * 2


def test_counts():
    corpus = kr.Corpus.from_matrix(sp.coo_array([[1, 0], [2, 3]]), words=["007", "7"], ids=["x", "y"])
    assert triples(corpus) == {("x", "007"): 1, ("y", "007"): 2, ("y", "7"): 3}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kr.Corpus.from_texts("one text"), "list of texts, not a str"),
        (lambda: kr.Corpus.from_texts(TABLE), "list of texts, not a DataFrame"),
        (lambda: kr.Corpus.from_texts([]), "no texts"),
        (lambda: kr.Corpus.from_texts(["cats", b"dogs"]), "Text 1 is .* bytes"),
        (lambda: kr.Corpus.from_texts([["cats", "dogs"]]), "Text 0 is .* list"),
        (lambda: kr.Corpus.from_texts(["", "? a"]), "None of the texts has a word"),
        (lambda: kr.Corpus.from_texts(["the and"]), "No word is left.*stop_words="),
        (lambda: kr.Corpus.from_texts(TEXTS, stop_words="french"), "stop_words must be"),
        (lambda: kr.Corpus.from_texts(TEXTS, max_words=0), "max_words must be"),
        (lambda: kr.Corpus.from_texts(TEXTS, labels=[1]), "1 labels for 3 documents"),
        (lambda: kr.Corpus.from_texts(TEXTS, ids=[1, 2, "1"]), "ids has 1 more than once"),
        (lambda: kr.Corpus.from_frame(TABLE, text="body"), 'no column "body".*text='),
        (lambda: kr.Corpus.from_frame({"text": [1, 2]}), "holds no text"),
        (lambda: kr.Corpus.from_matrix(-sp.eye_array(2)), "negative"),
        (lambda: kr.Corpus.read("notes.txt"), "one document or many"),
    ],
)
def test_bad_input(make, message):
    with refused(message):
        make()
