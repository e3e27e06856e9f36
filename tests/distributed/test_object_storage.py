"""Against an S3 server on loopback."""

import io
import logging
import uuid

import fsspec
import pandas as pd
import pytest
from moto.server import ThreadedMotoServer

import kithrec as kr
from kithrec._util.outputs import require_writable
from kithrec.cli.app import run
from kithrec.distributed import lists
from tests.distributed.support import assert_same, submitted
from tests.support import refused

SECRET = "not/a+real-secret"


@pytest.fixture(scope="module")
def on_s3(tmp_path_factory):
    """A cluster whose workers know of the server."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    nothing = str(tmp_path_factory.mktemp("aws") / "none")
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": nothing,
        "AWS_SHARED_CREDENTIALS_FILE": nothing,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        with kr.distributed.local_cluster(1) as client:
            yield client
    server.stop()


@pytest.fixture
def s3(on_s3):
    return fsspec.filesystem("s3", use_listings_cache=False)


@pytest.fixture
def bucket(s3, events):
    s3.mkdir(name := uuid.uuid4().hex)
    s3.pipe(f"{name}/events/0.parquet", events[:1000].to_parquet(index=False))
    s3.pipe(f"{name}/events/1.parquet", events[1000:].to_parquet(index=False))
    s3.pipe(f"{name}/events/_SUCCESS", b"")
    s3.pipe(f"{name}/all.csv", events.to_csv(index=False).encode())
    return name


def names_in(s3, bucket):
    return [name.partition("/")[2] for name in s3.find(bucket) if "/events/" not in name and "all.csv" not in name]


@pytest.mark.parametrize("source", ["events", "events/*.parquet", "all.csv"])
def test_events_checkpoint_model_and_lists_on_one_machine(s3, bucket, events, source):
    url = f"s3://{bucket}"
    command = ["fit", f"{url}/{source}", "-o", f"{url}/m.kith", "--checkpoint", f"{url}/state"]
    assert run([*command, "--model", "wmf", "--recommendations", f"{url}/lists.csv"]) == 0
    expected = kr.WMF(random_state=0).fit(kr.Interactions.from_frame(events))
    assert kr.load(f"{url}/m.kith").fit_id_ == expected.fit_id_
    assert pd.read_csv(s3.open(f"{bucket}/lists.csv"))["item"].tolist() == expected.recommend()["item"].tolist()
    assert names_in(s3, bucket) == ["lists.csv", "m.kith"]


def test_the_same_on_a_cluster(on_s3, s3, bucket, events):
    url = f"s3://{bucket}"
    kr.distributed.fit_to_file(
        kr.WMF(epochs=2, random_state=0), f"{url}/events", on_s3, f"{url}/m.kith", checkpoint=f"{url}/state"
    )
    assert any(name.startswith("state.shards/") for name in names_in(s3, bucket))
    on_cluster = ["--scheduler", on_s3.scheduler.address]
    command = ["fit", f"{url}/events", "--no-guess-columns", "-o", f"{url}/m.kith", "--checkpoint", f"{url}/state"]
    assert run([*command, *on_cluster]) == 0
    assert_same(model := kr.load(f"{url}/m.kith"), kr.WMF(random_state=0).fit(kr.Interactions.from_frame(events)))
    assert run(["recommend", f"{url}/m.kith", "-o", f"{url}/lists", *on_cluster]) == 0
    assert names_in(s3, bucket) == ["lists/_SUCCESS", "lists/part-00000.parquet", "m.kith"]
    found = pd.read_parquet(s3.open(f"{bucket}/lists/part-00000.parquet"))
    assert found["item"].tolist() == model.recommend()["item"].tolist()
    with refused("new folder", OSError):
        kr.distributed.write_recommendations(model, f"{url}/lists", on_s3)


@pytest.mark.parametrize("is_cluster", [False, True])
def test_credentials_reach_no_message_and_no_file(on_s3, s3, bucket, capsys, is_cluster):
    url = f"s3://the-key:{SECRET}@{bucket}"
    where = ["--scheduler", on_s3.scheduler.address] if is_cluster else []
    assert run(["fit", f"{url}/all.csv", "-o", f"{url}/m.kith", "--checkpoint", f"{url}/state", *where]) == 0
    assert run(["info", f"{url}/m.kith"]) == 0
    for command in (
        ["fit", f"{url}/none.csv", "-o", f"{url}/m.kith"],
        ["fit", f"{url}/all.csv", "--item", "none", "-o", f"{url}/m.kith"],
        ["fit", f"{url}/all.csv", "-o", f"{url}/all.csv"],
        ["fit", f"{url}/all.csv", "-o", f"{url}-none/m.kith"],
        ["recommend", f"{url}/all.csv", "-o", f"{url}/lists.parquet"],
    ):
        assert run([*command, *where]) == 2, command
    text = "".join(capsys.readouterr()).encode() + b"".join(s3.cat(s3.find(bucket)).values())
    assert f"s3://{bucket}/none.csv".encode() in text
    assert b"real-secret" not in text
    assert b"the-key" not in text


@pytest.fixture(params=["s3", "file"])
def top(request, tmp_path):
    """The URL of an empty bucket or folder."""
    if request.param == "file":
        (tmp_path / "top").mkdir()
        return f"file://{tmp_path}/top"
    request.getfixturevalue("s3").mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


def files_under(url):
    system, path = fsspec.url_to_fs(url)
    system.invalidate_cache()
    return {name.removeprefix(f"{path}/"): system.cat_file(name) for name in system.find(path)}


def put(url, names):
    for name in names:
        with fsspec.open(f"{url}/{name}", "wb") as stream:
            stream.write(b"theirs")


def test_a_failed_job_leaves_a_bucket_and_its_old_versions(on_s3, s3, small):
    s3.mkdir(name := uuid.uuid4().hex)
    s3.make_bucket_versioned(name)
    s3.pipe(f"{name}/old", b"theirs")
    s3.rm_file(f"{name}/old")
    with refused("missing.csv", OSError):
        kr.distributed.write_recommendations(kr.Popularity().fit(small), f"s3://{name}", on_s3, seen="missing.csv")
    assert "old" in [one["Key"] for one in s3.call_s3("list_object_versions", Bucket=name)["Versions"]]
    assert files_under(f"s3://{name}") == {}


@pytest.mark.parametrize("fails", [True, False])
def test_what_another_job_wrote_meanwhile_is_neither_removed_nor_replaced(on_s3, top, small, monkeypatch, fails):
    theirs = ["_model.kith", "part-00000.parquet", "sales/part-00001.parquet"]

    def meanwhile(count):
        put(f"{top}/lists", theirs)
        if fails:
            raise OSError("The job failed.")

    with submitted(monkeypatch, lists._write_part, meanwhile), pytest.raises(OSError, match=r"The job|Another job"):
        kr.distributed.write_recommendations(kr.Popularity().fit(small), f"{top}/lists", on_s3)
    left = files_under(f"{top}/lists")
    assert [left.pop(name) for name in theirs] == [b"theirs"] * 3
    assert all(name.startswith("_kithrec-") for name in left) if fails else not left  # A task may still be running.


@pytest.mark.parametrize("name", ["lists", "day[1]"])
def test_lists_make_their_folder_and_take_no_name_for_a_glob(on_s3, top, small, name):
    put(top, ["day1/_model.kith"])
    kr.distributed.write_recommendations(model := kr.Popularity().fit(small), f"{top}/{name}", on_s3)
    found = files_under(top)
    assert sorted(found) == sorted(["day1/_model.kith", f"{name}/_SUCCESS", f"{name}/part-00000.parquet"])
    table = pd.read_parquet(io.BytesIO(found[f"{name}/part-00000.parquet"]))
    assert table["item"].tolist() == model.recommend()["item"].tolist()


def test_lists_make_no_bucket(on_s3, s3, small):
    before = s3.ls("", refresh=True)
    for url in ("s3://mistyped", "s3://mistyped/lists"):
        with refused("mistyped", OSError):
            kr.distributed.write_recommendations(kr.Popularity().fit(small), url, on_s3)
    assert s3.ls("", refresh=True) == before


@pytest.mark.parametrize("is_cluster", [False, True])
def test_a_finished_fit_removes_its_checkpoint_and_nothing_near_it(on_s3, top, files, is_cluster):
    theirs = ["state1", "state[1].shards/notes.txt", "state[1].shards/kept/1-users-0.npy"]
    theirs += ["state[1]/report.csv"] * top.startswith("s3")
    put(top, theirs)
    where = ["--scheduler", on_s3.scheduler.address] if is_cluster else []
    assert run(["fit", files, "-o", f"{top}/m.kith", "--checkpoint", f"{top}/state[1]", *where]) == 0
    assert sorted(files_under(top)) == sorted([*theirs, "m.kith"])


@pytest.mark.parametrize("source", ["events", "events/*.kith"])
def test_no_file_of_an_input_is_overwritten(top, source):
    put(top, ["events/0.kith"])
    with refused("would overwrite", OSError):
        require_writable(f"{top}/events/0.kith", [f"{top}/{source}"])
    require_writable(f"{top}/events/new.kith", [f"{top}/{source}"])
