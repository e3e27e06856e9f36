"""What the fuzzers share. Case j depends on j alone, so a finding is replayed with --first j --cases 1."""

import argparse
import faulthandler
import itertools
import sys
import time
import warnings
from collections import Counter
from importlib.util import find_spec

import numpy as np

import kithrec as kr
from kithrec.models.registry import MODELS

ODD_FLOATS = [0, -0.0, 1, -1, 1e-45, 1e-20, 0.999999, 1e10, 1e19, 3e38, -3e38, np.inf, -np.inf, np.nan]
ODD_INTEGERS = [-1, 0, 1, 2, 7, 8, 9, 33, 2**31, -(2**31), 2**32 + 1, 2**62, 2**63 - 1, -(2**63), 2**64]
DTYPES = [np.float32, np.float64, np.float16, np.int32, np.int64, np.uint8, np.bool_]


def pick(rng, options):
    return options[rng.integers(len(options))]


def small_models():
    data = kr.datasets.synthetic(users=30, items=40, events=300, friends=4, names=True, random_state=0)
    texts = kr.Corpus.from_texts(["cats purr", "dogs bark at cats", "birds sing"])
    settings = {"factors": 5, "epochs": 1, "pretraining_epochs": 1, "hidden_size": 4, "random_state": 0}
    for kind in MODELS.values():
        if kind is kr.NVDM and find_spec("torch") is None:
            continue
        yield kind(**{name: value for name, value in settings.items() if name in kind().get_params()}).fit(data)
    yield kr.WMF(factors=2, weighting="bm25", random_state=0).fit(texts)


def altered(rng, array):
    """With other values, and now and then another shape or dtype."""
    array = array.copy()
    way = rng.integers(9)
    with np.errstate(all="ignore"):
        if way < 5 and array.size:
            places = slice(None) if way == 0 else rng.integers(array.size, size=rng.integers(1, 4))
            near = array.max().item() + pick(rng, [-1, 0, 1]) if array.dtype.kind == "i" else 1
            odd = pick(rng, ODD_FLOATS if array.dtype.kind == "f" else [*ODD_INTEGERS[:-1], near, near, near])
            array.reshape(-1)[places] = np.array(
                odd if array.dtype.kind == "f" else np.int64(max(min(odd, 2**63 - 1), -(2**63)))
            ).astype(array.dtype)
            return array
        if way == 5:
            return rng.permutation(array)
        if way == 6:
            return array.astype(pick(rng, DTYPES))
    shape = [max(size + pick(rng, [-size, -8, -1, 0, 0, 1, 8]), 0) for size in array.shape]
    return np.resize(array, pick(rng, [shape, shape, shape, [*shape, 1], shape[1:]]))


def main(make_case):
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--cases", type=int)
    options = parser.parse_args()
    case = make_case()
    outcomes = Counter()
    end = time.monotonic() + options.seconds
    warnings.simplefilter("ignore")
    for number in itertools.islice(itertools.count(options.first), options.cases):
        if time.monotonic() > end:
            break
        print(f"case {number}", end="\r", file=sys.stderr)  # Is the last thing shown, if the process dies.
        faulthandler.dump_traceback_later(60, exit=True)
        try:
            outcomes[case(np.random.default_rng(number))] += 1
        except Exception as error:
            print(f"case {number}: {error!r}"[:300], flush=True)
            outcomes["findings"] += 1
    print(dict(outcomes))
    sys.exit(bool(outcomes["findings"]))
