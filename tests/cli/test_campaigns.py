"""--boost, --pin, --offset, --only-seen and --same."""

from io import StringIO

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import kithrec as kr


@pytest.fixture
def model(cli, small):
    ids = pd.Series(small.item_ids)
    catalogue = {"item": ids, "genre": ids.str.split("-").str[0], "price": range(len(ids))}
    (model := kr.RBM(epochs=2).fit(kr.Interactions.from_frame(small.to_frame(), item_features=catalogue))).save(
        "m.kith"
    )
    return model


def test_flags_give_the_lists_of_python(cli, model):
    boost = [(("price", ">=", 20), 4), (("genre", "==", "jazz"), 0.5)]
    for command, expected in (
        (
            "recommend m.kith --boost price>=20=4 --boost genre=jazz=0.5 --pin jazz-002=4 --offset 2",
            model.recommend(boost=boost, pin={"jazz-002": 4}, offset=2),
        ),
        ("recommend m.kith --only-seen", model.recommend(only_seen=True)),
        ("similar m.kith --same genre --offset 1", model.similar_items(same="genre", offset=1)),
    ):
        assert_frame_equal(pd.read_csv(StringIO(cli(command).out)), expected, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize("flags", ["--boost price>=20", "--boost price=20", "--pin jazz-002", "--pin a=1 --pin a=2"])
def test_a_misspelt_flag_is_refused_by_name(cli, model, flags):
    assert flags.split()[0] in cli(f"recommend m.kith {flags}", 2).err
