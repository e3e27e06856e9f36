"""The commands of deploy/compose.yaml, run with no container."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

import kithrec as kr
from tests import stores
from tests.server import processes
from tests.stores import until

pytestmark = processes.only_on_linux
postgres = stores.postgres
launch = processes.launch

DEPLOY = Path(__file__).parents[2] / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


@pytest.mark.slow
def test_the_server_and_the_nightly_job_work_together(postgres, launch, tmp_path, monkeypatch):
    def here(text):
        places = {"/run/secrets": tmp_path, "/opt/kithrec": DEPLOY, "/data": data, "0.0.0.0": "127.0.0.1"}
        if text == SERVICES["nightly"]["environment"]["EVENTS"]:
            return f"postgresql://kithrec@{database.rpartition('@')[2]}"
        return next((text.replace(theirs, str(ours)) for theirs, ours in places.items() if theirs in text), text)

    def in_job(*command):
        environment = {name: here(value) for name, value in SERVICES["nightly"]["environment"].items()}
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["sh", DEPLOY / "entrypoint.sh", *map(here, command)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert not stores.shows_password(done.stderr)
        return done

    def ask(route, secret, **body):
        headers = {"authorization": f"Bearer {secret}"}
        return httpx.post(f"http://127.0.0.1:{server.port}/v1/{route}", json=body, headers=headers, trust_env=False)

    monkeypatch.chdir(tmp_path)
    database = postgres.new_database()
    for name, secret in {"database_password": stores.PASSWORD, "token": "first", "read_token": "second"}.items():
        assert name in SERVICES["server"]["secrets"]
        Path(name).write_text(f"{secret}\n", "utf-8")
    (data := tmp_path / "data").mkdir()
    (data / "events.csv").write_text("user,item\nal,tea\nal,jam\nbo,tea\ncy,figs\n")
    (data / "products.csv").write_text("item,stock\ntea,1\njam,2\nfigs,3\n")
    fit = in_job(*["kithrec", "fit", "/data/events.csv", "--item-features", "/data/products.csv", "-o", "model.kith"])
    assert fit.returncode == 0, fit.stderr
    with monkeypatch.context() as patch:
        patch.setenv("PGPASSWORD", stores.PASSWORD)
        server = launch(*map(here, SERVICES["server"]["command"][1:]), "--port=0").ready()
    assert server.get("/health") == {"status": "ok", "events": "ok"}
    assert ask("items", "second", retired=["tea"]).status_code == 403
    assert ask("events", "first", events=[{"user": "di", "item": "jam"}]).status_code == 200
    version = ask("items", "first", items=[{"item": "figs", "stock": 0}]).json()["version"]

    (data / "new-events.csv").write_text("user,item\neve,tea\n")
    job = SERVICES["nightly"]["command"][:2]
    night = in_job(*job)
    assert night.returncode == 0, night.stderr
    model = kr.load("model.kith")
    assert ({"di", "eve"} < set(model.user_ids_), model.item_features_["stock"]["figs"]) == (True, 0)
    assert [event.user for backup in Path("backups").iterdir() for event in stores.stored(backup)] == ["di"]
    until(lambda: ask("recommendations", "second").json()["fit_id"] == model.fit_id_)
    assert version not in json.dumps(ask("recommendations", "second").json())

    (data / "products.csv").write_text("")
    assert in_job(*job).returncode == 2
    assert kr.load("model.kith").fit_id_ == model.fit_id_
