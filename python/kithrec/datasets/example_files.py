"""The generated files that the manual's examples read."""

from pathlib import Path

import numpy as np
import pandas as pd

from kithrec._util.outputs import named_failure
from kithrec._util.paths import PathLike, as_path, shown
from kithrec.datasets.generated import synthetic
from kithrec.datasets.record_shop import record_shop
from kithrec.datasets.shop_visits import shop_visits
from kithrec.errors import FileError

NAMES = "events.csv", "orders.csv", "today.csv", "products.csv", "plays.csv", "friends.csv", "posts"
_TOPICS = {
    "baking": "flour dough oven yeast crust loaf butter sugar knead starter rye pastry crumb batter tin glaze",
    "cycling": "bike chain gear saddle tyre brake pedal climb helmet wheel puncture frame sprint lane spoke pump",
    "gardening": "soil seed compost tomato prune weed bulb hedge mulch root frost shade bloom spade rose pot",
    "sailing": "boat sail mast keel tide harbour anchor wind rope hull tack buoy deck rudder knot chart",
    "stargazing": "telescope planet comet orbit moon nebula lens galaxy eclipse meteor star saturn sky dusk mount",
}
_EVERYDAY = "weekend morning friend weather price advice question book week mistake photo shop plan evening club trip"
_SENTENCES = (
    "One {} about the {} and the {}.",
    "My {} was all {} and no {}.",
    "Is the {} for the {}, or for the {}?",
    "First the {}, then the {}, and last the {}.",
)
_POSTS_EACH = 80


def write_example_files(folder: PathLike, seed: int) -> None:
    """Write the files into a folder, which must be new or empty: a user's own files may have the same names."""
    target = as_path(folder)
    with named_failure(folder, "Choose another place."):
        target.mkdir(parents=True, exist_ok=True)
        if any(target.iterdir()):
            raise FileError(f"{shown(folder)} is not empty, so it was left alone. Name a new folder.")
        _write_shop(target, seed)
        _write_listeners(target, seed)
        _write_posts(target / "posts", np.random.default_rng(seed))


def _write_shop(folder: Path, seed: int) -> None:
    orders, products = record_shop(seed)
    is_today = orders["date"] >= orders["date"].max().normalize()
    shop_visits(orders[~is_today], products, seed).to_csv(folder / "events.csv", index=False)
    orders[~is_today].to_csv(folder / "orders.csv", index=False)
    orders[is_today].to_csv(folder / "today.csv", index=False)
    products.to_csv(folder / "products.csv", index=False, float_format="%.2f")


def _write_listeners(folder: Path, seed: int) -> None:
    data = synthetic(users=600, items=400, events=18_000, tastes=8, friends=8, names=True, random_state=seed)
    plays = data.to_frame().astype({"value": int}).set_axis(["user", "artist", "plays"], axis=1)
    plays.to_csv(folder / "plays.csv", index=False)
    assert data.friends is not None
    first, second = data.friends.nonzero()
    links = pd.DataFrame({"user": data.user_ids[first], "friend": data.user_ids[second]})
    links[first < second].to_csv(folder / "friends.csv", index=False)


def _write_posts(folder: Path, rng: np.random.Generator) -> None:
    """Write posts whose words are mostly of their topic. Some are everyday ones, and some of one other topic."""
    for topic, own in _TOPICS.items():
        (folder / topic).mkdir(parents=True)
        for number in range(1, _POSTS_EACH + 1):
            sources = [own.split(), _EVERYDAY.split(), rng.choice(list(_TOPICS.values())).split()]
            sentences = [
                sentence.format(*(rng.choice(sources[kind]) for kind in rng.choice(3, 3, p=[0.6, 0.25, 0.15])))
                for sentence in rng.permutation(_SENTENCES)
            ]
            (folder / topic / f"{number:02}.txt").write_text(" ".join(sentences) + "\n", encoding="utf-8")
