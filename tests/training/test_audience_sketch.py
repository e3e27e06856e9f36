import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kithrec as kr
from kithrec.data.interactions import as_dataset
from kithrec.training.audience_sketch import sketch_audiences


@pytest.mark.parametrize("parts", [2, 7, 300])
def test_a_sketch_has_the_same_bits_however_the_users_are_cut(parts):
    pairs = as_dataset(kr.datasets.synthetic(users=300, items=50, events=5000, random_state=0)).rows
    sketch = None
    for users in np.array_split(np.arange(pairs.n_rows), parts):
        sketch_audiences(pairs.take(users), sketch, 1)  # A cluster may run a task twice.
        sketch = sketch_audiences(pairs.take(users), sketch, 1)
    assert_array_equal(sketch.sums, sketch_audiences(pairs, None, 2).sums)
