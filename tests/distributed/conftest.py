import numpy as np
import pytest

import kithrec as kr


@pytest.fixture(scope="package")
def client():
    with kr.distributed.local_cluster(2) as client:
        yield client


@pytest.fixture(scope="package")
def events():
    """With repeats, dislikes, zeros and times, in no order."""
    log = kr.datasets.synthetic(users=150, items=120, events=3000, times=True, names=True, random_state=0).to_frame()
    rng = np.random.default_rng(0)
    return log.assign(value=rng.choice([-2, 1, 1, 2, 7, 30], len(log))).sample(frac=1, random_state=0)


@pytest.fixture(scope="package")
def files(events, tmp_path_factory):
    """A glob of ten files, of which the first has no rows and one has its columns in another order."""
    folder = tmp_path_factory.mktemp("events")
    for number, rows in enumerate([[], *np.array_split(np.arange(len(events)), 9)]):
        events.iloc[rows, :: -1 if number == 4 else 1].to_parquet(folder / f"{number}.parquet", index=False)
    return str(folder / "*.parquet")
