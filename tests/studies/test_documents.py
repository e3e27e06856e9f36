import numpy as np
import pandas as pd
import pytest

from kithrec.cli.app import run
from kithrec.studies.documents import paper, runs


@pytest.fixture
def posts(monkeypatch):
    """Two groups, each with words of its own. Every post also has a word that no other has."""
    rng = np.random.default_rng(0)
    labels = [paper.GROUP, "other"] * 150
    vocabularies = [[f"w{j}" for j in range(start, start + 90)] + ["computer"] for start in (0, 60)]
    texts = [" ".join([*rng.choice(vocabularies[j % 2], 25), f"only{j}"]) for j in range(len(labels))]
    table = pd.DataFrame({"id": range(len(labels)), "label": labels, "text": texts}).astype({"id": str})
    table["id"] = "post" + table["id"]
    monkeypatch.setattr(runs, "_posts", lambda _: table)
    monkeypatch.setattr(runs, "FACTORS", 4)
    monkeypatch.setattr(paper, "REGIMES", dict.fromkeys(paper.REGIMES, (1000, 2000)))
    yield
    runs.parts.cache_clear()


@pytest.mark.usefixtures("posts")
def test_the_parts_are_stratified_and_only_the_first_reaches_the_vocabulary():
    parts = runs.parts(1000, 200, 0, "No stop words")
    assert [part.shape[0] for part in parts] == [140, 20, 20, 20]
    assert [(part.labels == "other").mean() for part in parts] == [0.5] * 4
    assert len({post for part in parts for post in part.user_ids}) == 200
    assert {word for word in parts[3].item_ids if "only" in word} == {f"only{post[4:]}" for post in parts[0].user_ids}


@pytest.mark.usefixtures("posts")
def test_the_report_takes_the_run_that_validation_data_picks(monkeypatch, tmp_path, capsys):
    pytest.importorskip("torch")

    def run_here(work, jobs, _):
        """The autoencoders' results are invented, so that validation and test data disagree."""
        invented = {"gaussian": (0.9, 0.25), "bernoulli": (0.8, 0.99), "multinomial": (0.1, 0.5)}
        for job in jobs:
            found = invented.get(job["params"].get("likelihood"))
            job |= {"validation": found[0], "test": found[1]} if found else work(job)
        return jobs

    monkeypatch.setattr(runs, "run_all", run_here)
    assert run(["reproduce", "documents", "--quick", "-o", str(tmp_path)]) == 0
    text = capsys.readouterr().out
    assert "| VAE | 0.250 ± 0.000 | 0.30 | 0.250 ± 0.000 | 0.40 | gaussian 4 |" in text
    assert "| WMF | 1.000 ± 0.000 | 0.46 | 1.000 ± 0.000 | 0.64 |" in text
    assert "| WMF beats the best deep autoencoder | Holds (+75.0) |" in text
    assert "| Deep autoencoders beat 1-layer ones | Does not hold (+0.0) |" in text
    assert all(f"| {row} | " in text for row in paper.ACCURACY)
    assert (tmp_path / "exposure.png").exists()
