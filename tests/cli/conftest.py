import pytest

import kithrec as kr
from kithrec.cli.app import run


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch, small):
    """Runs a command in a folder that has plays.csv and model.kith, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    small.to_frame().to_csv("plays.csv", index=False)
    kr.WMF(random_state=0).fit(small).save("model.kith")

    def cli(command, status=0):
        assert run(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return cli
