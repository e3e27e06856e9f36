import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kithrec.errors import EventStoreError
from kithrec.server.feed import EventFeed
from kithrec.server.settings import Settings
from tests.stores import event, stored, until


@pytest.fixture
def feed(tmp_path):
    (model_file := tmp_path / "model.kith").touch()
    feed = EventFeed(Settings.checked(model_file, None, False, None, None))
    with feed.store:
        yield feed


def post_during_a_commit(feed, monkeypatch, batches, fault=None):
    """Returns each post's future, and the count of batches in each commit. The second commit raises `fault`."""
    append = feed.store.append
    may_go = threading.Event()
    sizes = []

    def held(*batches, **options):
        sizes.append(len(batches))
        assert may_go.wait(60)
        if fault and len(sizes) == 2:
            raise fault
        return append(*batches, **options)

    monkeypatch.setattr(feed.store, "append", held)
    with ThreadPoolExecutor(len(batches)) as pool:
        posts = []
        for batch in batches:
            posts.append(pool.submit(feed.append, batch))
            until(lambda: sizes and len(feed._posts) == len(posts))
        may_go.set()
    return posts, sizes


def test_posts_that_wait_share_a_commit_and_each_gets_its_own_count(feed, monkeypatch):
    view = feed.follow({})
    retried = event("u", "b", key="1")
    batches = [event("u", "a")], [retried, event("u", "c")], [retried], [], [event("u", "d")]
    posts, sizes = post_during_a_commit(feed, monkeypatch, batches)
    assert ([post.result() for post in posts], sizes) == ([1, 2, 0, 0, 1], [1, 4])
    assert [one.item for one in view.fetch("u")] == [one.item for one in stored(feed.store.file)] == [*"abcd"]


def test_a_commit_that_fails_refuses_all_of_its_posts_and_no_later_one(feed, monkeypatch):
    fault = EventStoreError("The disk is full.")
    posts, _ = post_during_a_commit(feed, monkeypatch, [[event("u", item)] for item in "abc"], fault)
    assert [post.exception() for post in posts] == [None, fault, fault]
    assert feed.append([event("u", "d")]) == 1
    assert [one.item for one in stored(feed.store.file)] == ["a", "d"]


def test_each_model_sees_the_events_past_its_own(feed):
    older = feed.follow({})
    feed.append([event("u", "a")])
    newer = feed.follow(dict([feed.store.position()]))
    feed.append([event("u", "b")])
    feed.unfollow(older)
    feed.append([event("u", "c")])
    assert [[one.item for one in view.fetch("u")] for view in (older, newer)] == [["a", "b"], ["b", "c"]]
