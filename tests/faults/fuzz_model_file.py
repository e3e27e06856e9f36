"""Alters model files, mostly with checksums that still hold. Loading and querying must work, or give a KithrecError."""

import json
import tempfile
from pathlib import Path

import numpy as np

import kithrec as kr
from kithrec._util import array_files
from tests.faults.fuzzing import ODD_FLOATS, ODD_INTEGERS, altered, main, pick, small_models

ODD_JSON = [None, True, "", "x", "log", "bm25", "\x1b[2J", [], [1], {}, {"a": 1}, *ODD_FLOATS, *ODD_INTEGERS]
NEW_ROW = {"id": [99], "brand": ["brand1"], "price": [3.0], "title": ["song2"], "sound": [[1.0, 0.0, 2.0]]}


def described_blend():
    """With every kind of feature, and with items and users that have nothing else."""
    rng = np.random.default_rng(0)
    table = {
        "id": list(range(44)),
        "brand": [f"brand{j % 5}" for j in range(44)],
        "tags": [[f"tag{j % 3}", f"shelf{j % 4}"] for j in range(44)],
        "price": [j + 0.5 for j in range(44)],
        "added": [f"2020-01-{1 + j % 28:02}" for j in range(44)],
        "title": [f"a record of song{j % 7} by band{j}" for j in range(44)],
        "sound": list(rng.normal(size=(44, 3))),
    }
    events = {"user": rng.integers(40, size=600), "item": rng.integers(40, size=600), "time": np.arange(600)}
    data = kr.Interactions.from_frame(events, time="time", item_features=table, user_features=table)
    return kr.Blend(factors=5, epochs=1, random_state=0).fit(data)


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
        lambda: model.recommend(where=[("price", "<", 30), ("added", ">", "2020-01-03")], max_per=("brand", 2)),
        lambda: model.recommend(max_per=("tags", 2), diversity=0.5, reasons=True),
        lambda: model.update(item_features=NEW_ROW, user_features=NEW_ROW).recommend(),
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
    for model in [*small_models(), *[described_blend()] * 8]:  # It has as many arrays as eight others.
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
