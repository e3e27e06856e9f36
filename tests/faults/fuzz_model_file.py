"""Alters model files, mostly with checksums that still hold. Loading and querying must work, or give a KithrecError."""

import json
import tempfile
from pathlib import Path

import numpy as np

import kithrec as kr
from kithrec._util import array_files
from tests.faults.fuzzing import ODD_FLOATS, ODD_INTEGERS, altered, main, pick, small_models

ODD_JSON = [None, True, "", "x", "log", "bm25", "\x1b[2J", [], [1], {}, {"a": 1}, *ODD_FLOATS, *ODD_INTEGERS]


def altered_text(rng, text):
    try:
        value = json.loads(text)
    except ValueError:
        return pick(rng, ["", "WMF", "RBM", "NVDM", "SocialWMF", "Popularity", "9" * 5000])
    if isinstance(value, dict) and value and rng.random() < 0.9:
        key = pick(rng, [*value, "value", "value_map", "time", "other"])
        value = {name: own for name, own in value.items() if name != key} | pick(
            rng, [{}, *[{key: pick(rng, ODD_JSON)}] * 5]
        )
        return json.dumps(value)
    return json.dumps(pick(rng, ODD_JSON))


def use(model, path):
    user = model.user_ids_[0]
    item = model.item_ids_[-1]
    for query in (
        model.recommend,
        lambda: model.recommend_arrays(user),
        lambda: model.recommend_for([item], friends=[user]),
        lambda: model.similar_items(item),
        lambda: model.similar_users(user),
        lambda: model.explain(user, item),
        lambda: model.transform(["cats sing"]),
        model.export,
        lambda: model.update({"user": [user], "item": [item]}),
        lambda: model.save(path),
    ):
        try:
            query()
        except kr.KithrecError as error:
            assert str(error).isprintable()  # noqa: PT017


def make_case():
    folder = tempfile.TemporaryDirectory()
    originals = []
    for model in small_models():
        model.save(path := Path(folder.name, "model.kith"))
        originals.append((path.read_bytes(), *array_files.read(path, lambda metadata: None)))

    def case(rng):
        contents, arrays, metadata = pick(rng, originals)
        arrays = dict(arrays)
        metadata = dict(metadata)
        path = Path(folder.name, "model.kith")
        if rng.random() < 0.15:
            place = rng.integers(len(contents))
            path.write_bytes(
                contents[:place] + rng.bytes(rng.integers(3)) + contents[place + pick(rng, [0, 1, 2, 2**30]) :]
            )
        else:
            for _ in range(pick(rng, [1, 1, 2])):
                part = pick(rng, [arrays, arrays, metadata])
                name = pick(rng, sorted(part))
                if rng.random() < 0.05:
                    del part[name]
                elif part is metadata or np.ndim(part[name]):
                    part[name] = (altered if part is arrays else altered_text)(rng, part[name])
            array_files.write(path, arrays, metadata)
        try:
            model = kr.load(path)
        except kr.KithrecError as error:
            assert str(error).isprintable()  # noqa: PT017
            return "refused"
        use(model, path)
        return "loaded"

    case.folder = folder
    return case


if __name__ == "__main__":
    main(make_case)
