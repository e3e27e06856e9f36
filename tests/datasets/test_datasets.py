import hashlib
import io
import json
import os
import pickle
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pooch
import pytest

import kithrec as kr
from kithrec.datasets.sources import SOURCES
from tests.support import links, refused, triples


@pytest.fixture
def publisher(monkeypatch, tmp_path):
    """Points a source at a server on the loopback interface, and returns the paths that it was asked for."""
    files = {}
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(404 if files[self.path] is None else 200)
            self.end_headers()
            self.wfile.write(files[self.path] or b"")

        def log_message(self, *_):
            pass

    def publish(name, contents, counts, checksum=None):
        paths = ["/" + address.rpartition("/")[2] for address in SOURCES[name].downloads]
        files.update(zip(paths, contents, strict=True))
        downloads = {f"http://127.0.0.1:{server.server_port}{path}": checksum for path in paths}
        monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], downloads=downloads, counts=counts))
        return asked

    monkeypatch.delenv("KITHREC_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / name)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield publish
        server.shutdown()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text.replace(" ", "\t").replace("\n", "\r\n"))
    return buffer.getvalue()


PLAYS = zipped({"user_artists.dat": "userID artistID weight\n2 5 13\n3 5 1\n", "user_friends.dat": "a b\n2 3\n3 2\n"})


def test_a_download_is_checked_and_happens_once(publisher):
    asked = publisher("lastfm", [PLAYS], (2, 1, 2, 2), "md5:" + hashlib.md5(PLAYS).hexdigest())
    assert triples(kr.datasets.lastfm(values=True)) == {(2, 5): 13, (3, 5): 1}
    assert triples(kr.datasets.lastfm()) == {(2, 5): 1, (3, 5): 1}
    assert asked == ["/hetrec2011-lastfm-2k.zip"]


@pytest.mark.parametrize(("served", "checksum"), [(PLAYS, "md5:" + "0" * 32), (None, None), (b"<html>", None)])
def test_a_bad_download_is_refused_and_not_kept(publisher, served, checksum):
    publisher("lastfm", [served], (2, 1, 2, 2), checksum)
    with refused("Cannot download .*set KITHREC_DATA", OSError):
        kr.datasets.lastfm()
    publisher("lastfm", [PLAYS], (2, 1, 2, 2))
    assert kr.datasets.lastfm().nnz == 2


def test_a_failed_download_leaves_what_another_process_got(publisher, tmp_path, monkeypatch):
    def fail_while_another_succeeds(address, checksum, fname, path):
        path.mkdir(parents=True)
        (path / fname).write_bytes(PLAYS)
        raise ConnectionError

    publisher("lastfm", [None], (2, 1, 2, 2))
    with monkeypatch.context() as patch, refused("Cannot download", OSError):
        patch.setattr(pooch, "retrieve", fail_while_another_succeeds)
        kr.datasets.lastfm()
    assert kr.datasets.lastfm().nnz == 2


def test_the_publishers_delicious_has_a_row_for_each_tag(publisher):
    members = {
        "user_taggedbookmarks.dat": "u b tag day\n8 1 1 3\n8 1 2 3\n9 7 1 3\n",
        "user_contacts.dat": "u c day\n8 9 1\n",
    }
    publisher("delicious", [zipped(members)], (2, 2, 2, 2))
    assert triples(kr.datasets.delicious()) == {(8, 1): 1, (9, 7): 1}


def test_gowallas_parts_share_their_ids(publisher):
    publisher("gowalla", [b"0 2 1\n1 0\n", b"0 3\n1\n"], (2, 4, 3, 1))
    train, test = kr.datasets.gowalla()
    assert (set(triples(train)), set(triples(test)), train.shape) == ({(0, 1), (0, 2), (1, 0)}, {(0, 3)}, test.shape)


def test_newsgroups_cuts_headers(publisher):
    post = "Subject: cats\n\nCafé\n\nBye".encode("latin-1")
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for part in ("train", "test"):
            member = tarfile.TarInfo(f"20news-bydate-{part}/rec.pets/1")
            member.size = len(post)
            archive.addfile(member, io.BytesIO(post))
    publisher("newsgroups", [buffer.getvalue()], (1, 1))
    assert kr.datasets.newsgroups()[0].to_numpy().tolist() == [["rec.pets/1", "rec.pets", "Café\n\nBye"]]
    assert kr.datasets.newsgroups(headers=True)[1]["text"][0].startswith("Subject")


def rows(data, *columns):
    return sorted(data.to_frame()[list(columns)].itertuples(index=False, name=None))


def test_movielens_1m_keeps_films_with_five_ratings_in_each_users_order(publisher):
    ratings = [
        f"{user}::{film}::4::{time}" for user in range(1, 6) for film, time in ((10, 30), (20, 10 * user), (user, 99))
    ]
    asked = publisher("movielens_1m", [zipped({"ml-1m/ratings.dat": "\n".join(ratings)})], (5, 2, 10))
    last = [(user, film) for user, film, time in rows(kr.datasets.movielens_1m(), "user", "item", "time") if time == 0]
    assert last == [(1, 10), (2, 10), (3, 20), (4, 20), (5, 20)]  # User 3's tie goes by the rows.
    assert set(kr.datasets.movielens_1m().to_frame()["time"]) == {-1, 0}
    assert asked == ["/ml-1m.zip"]


def test_tafeng_joins_the_last_basket_to_the_others(publisher):
    history = {"1": [[-1], [5, 6], [7], [-1]], "2": [[-1], [5], [-1]]}
    future = {"1": [[-1], [5], [-1]], "2": [[-1], [6, 7], [-1]]}
    publisher("tafeng", [json.dumps(part).encode() for part in (history, future)], (2, 3, 6))
    expected = [(1, -2, 5), (1, -2, 6), (1, -1, 7), (1, 0, 5), (2, -1, 5), (2, 0, 6), (2, 0, 7)]
    assert rows(kr.datasets.tafeng(), "user", "time", "item") == expected


SESSIONS = [pickle.dumps([[1, 2, 1], [3, 2]]), pickle.dumps(([[2, 3], [2], [1]], [1, 3, 2]))]


def test_digineticas_prefixes_are_joined_into_sessions(publisher):
    publisher("diginetica", SESSIONS, (2, 3, 5, 2, 5))
    train, test = (rows(part, "time", "user", "item") for part in kr.datasets.diginetica())
    assert train == [(0, 0, 1), (1, 0, 2), (2, 0, 1), (3, 1, 3), (4, 1, 2)]
    assert test == [(5, 2, 2), (6, 2, 3), (7, 2, 1), (8, 3, 1), (9, 3, 2)]


def test_a_downloaded_pickle_runs_no_code_and_is_not_kept(publisher, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for served in (pickle.dumps(MakesFolder()), b"<html>", b"", pickle.dumps([["tea"]])):
        publisher("diginetica", [served, SESSIONS[1]], (2, 3, 5, 2, 5))
        with refused("not in the published form", OSError):
            kr.datasets.diginetica()
    assert not (tmp_path / "made").exists()
    publisher("diginetica", SESSIONS, (2, 3, 5, 2, 5))
    assert kr.datasets.diginetica()[0].shape == (2, 3)


@pytest.mark.parametrize("name", ["tmall", "retailrocket"])
def test_a_log_with_kinds_keeps_them(name, tmp_path, monkeypatch):
    monkeypatch.setenv("KITHREC_DATA", str(tmp_path))
    with refused("no address.*events.parquet", FileNotFoundError):
        getattr(kr.datasets, name)()
    events = [(1, 7, "cart", 10), (1, 7, "buy", 11), (2, 8, "cart", 12)]
    (tmp_path / name).mkdir()
    pd.DataFrame(events, columns=["user", "item", "kind", "time"]).to_parquet(tmp_path / name / "events.parquet")
    monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], counts=(2, 3)))
    assert rows(getattr(kr.datasets, name)(), "user", "item", "kind", "time") == sorted(events)


def test_a_local_copy_is_counted_and_a_missing_one_explained(write, tmp_path, monkeypatch):
    monkeypatch.setenv("KITHREC_DATA", str(tmp_path))
    with refused("no address.*KITHREC_DATA.*ratings.txt, trust.txt", FileNotFoundError):
        kr.datasets.filmtrust()
    write("1 1 2\n2 1 4\n", "filmtrust/ratings.txt")
    write("1 2 1\n2 1 1\n", "filmtrust/trust.txt")
    with refused("is not the published one"):
        kr.datasets.filmtrust()


@pytest.mark.real_data
def test_the_real_sets_load():
    assert kr.datasets.lastfm(values=True).matrix.max() == 352_698
    assert kr.datasets.delicious().matrix.max() == 1
    assert (kr.datasets.filmtrust().friends != kr.datasets.filmtrust().friends.T).nnz > 0
    assert kr.datasets.yelp(values=True).matrix.max() == 5
    assert [part.nnz for part in kr.datasets.gowalla()] == [810_128, 217_242]
    assert [part.nnz for part in kr.datasets.yelp2018()] == [1_237_259, 324_147]
    assert kr.datasets.movielens(values=True).matrix.max() == 5
    assert len(kr.datasets.online_retail().to_frame()["time"].dt.date.unique()) == 305
    assert kr.datasets.newsgroups()[1]["label"].nunique() == 20
    assert kr.datasets.citeulike().shape == (7947, 25_584)
    assert kr.datasets.complete_journey().shape == (2469, 68_509)
    assert kr.datasets.amazon_beauty().shape == (22_363, 12_101)
    assert kr.datasets.movielens_1m().shape == (6040, 3416)
    assert kr.datasets.tafeng().shape == (13_858, 11_997)
    assert [part.shape[0] for part in kr.datasets.diginetica()] == [186_670, 15_963]
    assert kr.datasets.taobao()[0].to_frame()["kind"].value_counts()["buy"] == 92_180
    assert kr.datasets.tmall().to_frame()["kind"].value_counts()["wish"] == 49_482


def test_synthetic_data_has_tastes_a_long_tail_and_like_minded_friends():
    data = kr.datasets.synthetic(tastes=10, friends=8, random_state=0)
    events = data.matrix.tocoo()
    assert (data.shape, events.sum()) == ((1000, 2000), 50_000)
    assert events.data[events.row % 10 == events.col % 10].sum() > 0.6 * 50_000
    assert np.sort(events.sum(axis=0))[-200:].sum() > 0.45 * 50_000
    assert np.mean([a % 10 == b % 10 for a, b in links(data)]) > 0.7
    assert data.friends.nnz / 1000 == pytest.approx(8, rel=0.2)


def test_synthetic_data_follows_the_seed_at_any_size():
    first, again, other = (triples(kr.datasets.synthetic(events=500, random_state=seed)) for seed in (0, 0, 1))
    assert first == again != other
    assert triples(kr.datasets.synthetic(users=1, items=1, events=3, friends=2)) == {(0, 0): 3}
    assert len(set(kr.datasets.synthetic(tastes=50, names=True).item_ids)) == 2000
