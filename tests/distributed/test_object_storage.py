"""Against an S3 server on loopback."""

import logging
import uuid

import fsspec
import pandas as pd
import pytest
from moto.server import ThreadedMotoServer

import kithrec as kr
from kithrec.cli.app import run
from tests.distributed.support import assert_same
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
    assert run([*command, "--recommendations", f"{url}/lists.csv"]) == 0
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
    assert run(["fit", f"{url}/events", "-o", f"{url}/m.kith", "--checkpoint", f"{url}/state", *on_cluster]) == 0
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
