"""The experiments of Caccia, Caccia and Charlin 2019: what to run."""

import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.extras import require_extra
from kithrec._util.version import __version__
from kithrec.data.corpus import Corpus
from kithrec.data.interactions import as_dataset
from kithrec.datasets import loaders
from kithrec.errors import KithrecWarning
from kithrec.evaluation.evaluator import evaluate
from kithrec.evaluation.probe import Labelled, linear_probe, supervised_mlp
from kithrec.evaluation.splits import per_user
from kithrec.models.base import Model
from kithrec.models.expomf.model import ExpoMF
from kithrec.models.expomf.weights import ExposureWeights
from kithrec.models.internals import state_of
from kithrec.models.registry import MODELS
from kithrec.studies.documents import paper
from kithrec.studies.documents.report import BY_PREFERENCE, PREPARATIONS, write_report
from kithrec.studies.runner import Job, run_all

FACTORS = 100
_MOST_EPOCHS = 20
_QUICK_EPOCHS = 3

# The settings tried for each row. Validation accuracy chooses among them, seed by seed.
_EXPOSURES = [{"prior": "frequency", "mean_exposure": mean} for mean in (0.1, 0.4)]
_FACTORISATIONS: dict[str, tuple[str, list[dict[str, Any]]]] = {
    "MF": ("MF", [{}]),
    "WMF": ("WMF", [{"weighting": "binary"}]),
    "ExpoMF": ("ExpoMF", [params | {"ranking": "click"} for params in _EXPOSURES]),
}
_ADDED_TO_COMPLETION: dict[str, tuple[str, list[dict[str, Any]]]] = {
    BY_PREFERENCE: ("ExpoMF", [params | {"ranking": "preference"} for params in _EXPOSURES]),
    "Popularity": ("Popularity", [{}]),
}


def _candidates() -> Iterator[tuple[str, str, dict[str, Any]]]:
    for row, (model, grid) in _FACTORISATIONS.items():
        yield from ((row, model, params) for params in grid)
    yield "WMF on TF-IDF", "WMF", {}
    yield "ExpoMF, constant prior", "ExpoMF", {}
    yield from ((row, row, {}) for row in ("LSA", "Full TF-IDF", "Supervised MLP"))
    for depth, layers in (("1-layer ", 0), ("", 2)):
        for name, beta in (("AE", 0.0), ("β-VAE", 0.3), ("VAE", 1.0)):
            for likelihood in ("multinomial", "bernoulli", "gaussian"):
                # With no annealing, whichever epoch is kept had the row's own beta.
                params = {"hidden_layers": layers, "beta": beta, "likelihood": likelihood, "anneal_epochs": 0}
                yield depth + name, "NVDM", params


def jobs(seeds: int, quick: bool) -> list[Job]:
    planned: list[Job] = []
    for seed in range(seeds):
        for regime, (words, posts) in paper.REGIMES.items():
            shared = {"regime": regime, "words": words, "posts": posts // 10 if quick else posts, "seed": seed}
            shared |= {"epochs": _QUICK_EPOCHS if quick else _MOST_EPOCHS, "version": __version__}
            plain = shared | {"preparation": PREPARATIONS[0]}
            planned += [
                plain | {"task": "classify", "row": row, "model": model, "params": params}
                for row, model, params in _candidates()
            ]
            if regime == paper.LOW:
                planned += [plain | {"task": "exposure", "model": "ExpoMF", "params": _FACTORISATIONS["ExpoMF"][1][0]}]
                planned += [
                    shared | {"task": "complete", "preparation": way, "row": row, "model": model, "params": params}
                    for way in PREPARATIONS
                    for row, (model, grid) in (_FACTORISATIONS | _ADDED_TO_COMPLETION).items()
                    for params in grid
                ]
    return planned


@cache
def _posts(headers: bool) -> pd.DataFrame:
    return pd.concat(loaders.newsgroups(headers=headers), ignore_index=True)


@lru_cache(maxsize=1)
def parts(words: int, posts: int, seed: int, preparation: str) -> list[Corpus]:
    """Cut a stratified sample into fit (70%), stopping, choosing and test (10% each), with the first's vocabulary."""
    from sklearn.model_selection import train_test_split

    rest = _posts(preparation == PREPARATIONS[2])
    tables = []
    for size in (posts * 7 // 10, *[posts // 10] * 3):
        table, rest = train_test_split(rest, train_size=size, stratify=rest["label"], random_state=seed)
        tables.append(table)
    stop_words = "english" if preparation == PREPARATIONS[0] else None
    fit = Corpus.from_frame(tables[0], id="id", label="label", max_words=words, stop_words=stop_words)
    return [fit, *(Corpus.from_frame(table, id="id", label="label", like=fit) for table in tables[1:])]


def _fitted(job: Job, fit: Corpus, stopping: Corpus) -> Model:
    model = MODELS[job["model"]]()
    settings = {"factors": FACTORS, "epochs": job["epochs"], "random_state": job["seed"], "threads": 1}
    settings["sample_size"] = max(fit.shape)  # The paper's EM is exact.
    model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()} | job["params"])
    return model.fit(fit, validation=stopping, metric="ndcg@100", patience=2, progress=False)


def _classify(job: Job, fit: Corpus, stopping: Corpus, *held_out: Corpus) -> dict[str, Any]:
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfTransformer

    corpora = (fit, *held_out)
    found = {}
    if job["model"] in MODELS:
        model = _fitted(job, fit, stopping)
        features = [model.transform(corpus) for corpus in corpora]
        found["epochs kept"] = model.params_["epochs"]
    else:
        tfidf = TfidfTransformer(sublinear_tf=True).fit(fit.matrix)
        features = [tfidf.transform(corpus.matrix) for corpus in corpora]
    if job["model"] == "LSA":
        features = list(map(TruncatedSVD(FACTORS, random_state=job["seed"]).fit(features[0]).transform, features))
    a, b, c = (Labelled(rows, corpus.labels) for rows, corpus in zip(features, corpora, strict=True))
    supervised = job["model"] == "Supervised MLP"
    validation, test = supervised_mlp(a, b, c, job["seed"], job["epochs"]) if supervised else linear_probe(a, b, c)
    return found | {"validation": validation, "test": test}


def _complete(job: Job, fit: Corpus, stopping: Corpus, _: Corpus, test: Corpus) -> dict[str, Any]:
    model = _fitted(job, fit, stopping)
    known, held = per_user(test, test_size=0.2, random_state=job["seed"])
    found = evaluate(model, held, history=known, metrics=[*paper.COMPLETION_METRICS, "recall@20"])
    return {"validation": max(model.validation_scores_, default=0), **found}


def _exposure(job: Job, fit: Corpus, stopping: Corpus, *_: Corpus) -> dict[str, Any]:
    """Measure the posterior of the paper's word in posts that lack it, over what it would be at a score of 0."""
    model = _fitted(job, fit, stopping)
    assert isinstance(model, ExpoMF)
    counts = as_dataset(fit)
    word = counts.items.find_one(paper.WORD)
    lengths = counts.rows.lengths()
    lacking = ~counts.rows.contains(np.arange(len(lengths)), np.full(len(lengths), word)) & (lengths > 0)
    in_group = lacking & (fit.labels == paper.GROUP)
    weights: ExposureWeights = state_of(model).weights
    prior = weights.prior()
    preferences = model.user_embeddings_ @ weights.preference_vectors()[word]
    ratios = prior._replace(odds=prior.odds[word]).posterior(preferences)
    ratios /= prior.posterior()[word]
    found: dict[str, Any] = {"in group": ratios[in_group].mean(), "elsewhere": ratios[lacking & ~in_group].mean()}
    if job["seed"] == 0:  # The figure shows the post of median length, so that it is not picked for its result.
        candidates = np.flatnonzero(in_group)
        post = fit.user_ids[candidates[np.argsort(lengths[candidates], kind="stable")[len(candidates) // 2]]]
        table = model.exposure(post).assign(neutral=prior.posterior()).query("not seen").sort_values("prior")
        found |= {name: table[name].astype(float).round(4).tolist() for name in ("prior", "neutral", "posterior")}
        found |= {"post": post, "place": table["item"].tolist().index(paper.WORD)}
    return found


def run(job: Job) -> dict[str, Any]:
    import sklearn.linear_model  # noqa: F401  Its BLAS must be loaded before it can be limited.
    from threadpoolctl import threadpool_limits

    task: Any = {"classify": _classify, "complete": _complete, "exposure": _exposure}[job["task"]]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=KithrecWarning):  # Of empty posts.
        found = task(job, *parts(job["words"], job["posts"], job["seed"], job["preparation"]))
    return {
        name: round(float(value), 6) if isinstance(value, float | np.floating) else value
        for name, value in found.items()
    }


def reproduce(folder: Path, seeds: int, quick: bool) -> Path:
    """Run what is not done yet, and return the path of the report."""
    for module, extra in (("sklearn", "text"), ("torch", "neural"), ("matplotlib", "report")):
        require_extra(module, extra, "The study of documents")
    _posts(False)  # Finds or downloads the posts once, before the workers start.
    return write_report(run_all(run, jobs(seeds, quick), folder / "runs.jsonl"), folder, quick)
