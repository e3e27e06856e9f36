"""Alters the arguments of real calls. A kernel must answer or refuse; the sanitizers catch any stray access."""

import copy
from contextlib import ExitStack
from importlib import import_module
from unittest.mock import patch

import numpy as np

import kithrec as kr
from kithrec._native import AVAILABLE, kernels
from kithrec.models.base import state_of
from tests.faults.fuzzing import ODD_FLOATS, ODD_INTEGERS, altered, main, pick, small_models

# Counts of rounds, for which a huge value is a long job and no fault.
EFFORTS = {
    "solve_rows": [(5,)],
    "rewire": [(3,)],
    "rbm_train": [(4, 3), (5, 3)],
    "rbm_pretrain_top": [(2, 3), (3, 3)],
    "rbm_mean_field": [(4,)],
    "rbm_count_samples": [(3,)],
}
TAKE_NO_ARRAY = {"build_info", "bound_cores", "use_plain_threads"}


def recorded_calls():
    calls = {name: [] for name, value in vars(kernels).items() if callable(value) and name not in TAKE_NO_ARRAY}

    def recorder(name, kernel):
        def record(*arguments):
            calls[name].append(copy.deepcopy(arguments))
            return kernel(*arguments)

        return record

    with ExitStack() as stack:
        for name in calls:
            stack.enter_context(patch.object(kernels, name, recorder(name, getattr(kernels, name))))
        for model in small_models():
            model.recommend(allow=model.item_ids_[::2])
            model.score(model.user_ids_, model.item_ids_[0])
        data = kr.datasets.synthetic(users=20, items=4500, events=300, friends=4, random_state=0)
        kr.SocialRBMDeep(factors=3, epochs=2, top_sparsity_penalty=1).fit(kr.social.rewire(data))
    state = state_of(model)
    rows = np.arange(len(state.users), dtype=np.int32)
    with_sparse = state.stored_queries(rows, 1)._replace(sparse=state.histories.pairs)
    with patch.multiple(kernels, **{name: recorder(name, getattr(kernels, name)) for name in ("top_n", "score_pairs")}):
        state.scorer.top_n(with_sparse, 3, state.excluded(rows, False), None, 2)
        state.scorer.score_pairs(with_sparse, rows, rows % 2, 2)
    layer, schedule, *_ = calls["rbm_read_out"][0]
    calls["rbm_count_samples"].append((layer, schedule, np.full((3, layer[0].shape[1] // 2), 0.5, "f4"), 2, 0, 2))
    assert all(calls.values())
    return calls


def leaves(value, path=()):
    if isinstance(value, tuple):
        for place, part in enumerate(value):
            yield from leaves(part, (*path, place))
    if path:
        yield path


def mutated(rng, value, path, is_effort):
    if path:
        if not isinstance(value, tuple) or path[0] >= len(value):
            return value
        return (*value[: path[0]], mutated(rng, value[path[0]], path[1:], is_effort), *value[path[0] + 1 :])
    if isinstance(value, np.ndarray) and value.ndim:
        if rng.random() < 0.1:
            return pick(
                rng,
                [value[::-1], value[::2], value.T, np.broadcast_to(value[:1], value.shape) if len(value) else value],
            )
        return altered(rng, value)
    if isinstance(value, float):
        return float(pick(rng, ODD_FLOATS))
    if isinstance(value, int):
        return pick(rng, [odd for odd in [*ODD_INTEGERS, value - 1, value + 1] if not is_effort or odd < 1000])
    return pick(rng, [None, value[:-1] if isinstance(value, tuple) else "x"])


def make_case():
    calls = recorded_calls()
    modules = [import_module(f"kithrec._native._{name}") for name in AVAILABLE]

    def case(rng):
        name = pick(rng, sorted(calls))
        arguments = copy.deepcopy(pick(rng, calls[name]))
        for _ in range(pick(rng, [1, 1, 2, 3])):
            path = pick(rng, list(leaves(arguments)))
            arguments = mutated(rng, arguments, path, path in EFFORTS.get(name, ()))
        try:
            getattr(pick(rng, modules), name)(*arguments)
        except (ValueError, TypeError):
            return "refused"
        return "answered"

    return case


if __name__ == "__main__":
    main(make_case)
