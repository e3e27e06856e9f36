"""What a release stored still opens and gives its answers, and what it offered is still offered."""

import json
import pickle
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pandas as pd
import pytest

import kithrec as kr
from kithrec.compat.implicit import AlternatingLeastSquares, BM25Recommender
from kithrec.models.internals import algorithm_of
from tests.manual.examples import outputs
from tests.releases import record, surface
from tests.releases.answers import answers, answers_of_events
from tests.releases.service import answers_of_service

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))
FIRST_RELEASE = Path(__file__).with_name("0b3cddc")
LOADERS = {
    ".kith": kr.load,
    ".npz": lambda path: (AlternatingLeastSquares if path.stem == "adapter" else BM25Recommender).load(path),
    ".pickle": lambda path: pickle.loads(path.read_bytes()),
}
HOLD_TABLES = {"Comparison", "Evaluation", "Tuning"}

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def each_file(*patterns):
    paths = [path for release in RELEASES for pattern in patterns for path in sorted(release.glob(pattern))]
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


def skip_if_pandas_is_older(path):
    if path.stem in HOLD_TABLES and int(pd.__version__.partition(".")[0]) < 3:
        pytest.skip("pandas does not read the pickles of a later pandas")


def expected_answers(release):
    """Those that were recorded, but where a fault or a signal has been corrected since."""
    expected = recorded(release, "answers")
    for correction in recorded(release, "corrected") if (release / "corrected.json").exists() else ():
        for where, answer in correction["answers"].items():
            *outer, last = where.split("/")
            reduce(getitem, outer, expected)[last] = answer
    return expected


def assert_holds(found, expected, where=""):
    """A mapping may have gained keys, and a float may round otherwise on another CPU."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value, f"{where}/{name}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for place, value in enumerate(expected):
            assert_holds(found[place], value, f"{where}/{place}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-4), where
    else:
        assert found == expected, where


@each_file("*.kith", "*.pickle", "*.npz")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_what_was_stored_gives_its_answers(path):
    skip_if_pandas_is_older(path)
    kept = LOADERS[path.suffix](path)
    assert_holds(answers(kept, path.stem, path.parent), expected_answers(path.parent)[path.stem])


@each_file("*.kith")
def test_a_stored_model_survives_being_saved_again(path, tmp_path):
    kr.load(path).save(tmp_path / "again.kith")
    again = pickle.loads(pickle.dumps(kr.load(tmp_path / "again.kith")))
    assert_holds(answers(again, path.stem, path.parent), expected_answers(path.parent)[path.stem])


@each_file("tuning-*.json")
def test_a_tuning_log_resumes(path, tmp_path):
    before = json.loads(path.read_text())["trials"]
    log = Path(shutil.copy(path, tmp_path))
    found = record.resume_search(path.stem.removeprefix("tuning-"), path.parent, log, trials=len(before) + 1)
    after = json.loads(log.read_text())["trials"]
    assert (after[:-1], len(found.trials)) == (before, len(before) + 1)
    assert found.default_score == before[0]["score"]


@each_file("events.sqlite")
def test_stored_events_are_served_and_absorbed(path):
    assert_holds(answers_of_events(path.parent), expected_answers(path.parent)["events"])


@each_file("service")
def test_a_services_lists_merges_items_and_erasures_are_kept(path):
    assert_holds(answers_of_service(path), expected_answers(path.parent)["service"])


@each_file("routes.json")
def test_routes_and_their_fields_are_kept(path):
    new = surface.routes(path.with_name("documents-WMF.kith"))
    old = recorded(path.parent, "routes")
    old["Event"]["user"] = old["GET /v1/recommendations"]["user"] = False  # Not required, since a visitor may stand in.
    assert_holds(new, old)


def changed_pages():
    """Each release's README, and its pages whose examples are not today's, which the manual's own test runs."""
    today = surface.manual_examples()
    return [
        pytest.param(blocks, id=f"{path.parent.name}/{page}")
        for path in sorted(Path(__file__).parent.glob("*/examples.json"))
        for page, blocks in recorded(path.parent, "examples").items()
        if page == "README.md" or blocks != today.get(page)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("blocks", changed_pages())
def test_a_releases_examples_still_run(blocks, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("\n".join(blocks), "utf-8")
    (tmp_path / "work").mkdir()
    assert len(outputs(page, tmp_path / "work")) == len(blocks)


def keeps_calls_working(old, new):
    """Positional parameters keep their places, all keep their defaults, and a new one is optional."""
    positional = [own for own in old if own["kind"].startswith("POSITIONAL")]
    by_name = {own["name"]: own for own in new}
    added = [own for own in new if own["name"] not in {earlier["name"] for earlier in old}]
    return (
        [own["name"] for own in new[: len(positional)]] == [own["name"] for own in positional]
        and all(own.items() <= by_name.get(own["name"], {}).items() for own in old)
        and all("default" in own or own["kind"].startswith("VAR") for own in added)
    )


@pytest.mark.parametrize(
    ("new", "is_fine"),
    [
        (lambda a, b=1, *, c=2, d=3: None, True),
        (lambda a=0, b=1, d=3, *, c=2: None, True),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c=5: None, False),
        (lambda a, d=3, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_the_check_of_signatures_tells_a_break(new, is_fine):
    assert keeps_calls_working(surface.parameters(lambda a, b=1, *, c=2: None), surface.parameters(new)) == is_fine


@each_release
def test_names_and_parameters_are_kept(release):
    old = recorded(release, "names")
    new = surface.python_names()
    for parameter in old["kithrec.compare"]:
        if parameter["name"] == "by":  # The one default that changed: None splits by time where the data has times.
            parameter["default"] = "None"
    assert old.keys() - new.keys() == set()
    assert [name for name, own in old.items() if own and not keeps_calls_working(own, new[name] or [])] == []


@each_release
def test_commands_and_flags_are_kept(release):
    new = surface.command_flags()
    for command, flags in recorded(release, "flags").items():
        if command in ("compare", "split"):
            flags["--by"]["default"] = "None"
        assert {name: new[command].get(name) for name in flags} == flags, command
        assert [name for name, own in new[command].items() if name not in flags and own["required"]] == [], command


@pytest.mark.parametrize("path", sorted(FIRST_RELEASE.glob("*ExpoMF.[kp]*")), ids=lambda path: path.name)
def test_a_parameter_that_a_release_lacked_keeps_the_old_behaviour(path):
    model = LOADERS[path.suffix](path)
    assert (model.get_params()["ranking"], model.params_["ranking"]) == ("preference", "preference")
    assert model.params_["sample_size"] == 2**31 - 1  # It folds users in against every item.


@each_release
def test_every_new_parameter_has_a_value_for_what_was_stored_without_it(release):
    old = recorded(release, "names")
    for kind in record.model_classes():
        if (parameters := old.get(f"kithrec.{kind.__name__}")) is not None:
            assert (
                kind().get_params().keys() - {parameter["name"] for parameter in parameters}
                <= algorithm_of(kind).added_params.keys()
            ), kind
