"""Alters the arguments of real calls. A kernel must answer or refuse; the sanitizers catch any stray access."""

import copy
from contextlib import ExitStack
from importlib import import_module
from unittest.mock import patch

import numpy as np

import kithrec as kr
from kithrec._native import AVAILABLE, kernels
from kithrec.data.interactions import as_dataset
from kithrec.models.als import solver
from kithrec.models.internals import state_of
from tests.faults.fuzz_model_file import described_blend
from tests.faults.fuzzing import ODD_FLOATS, ODD_INTEGERS, altered, main, pick, small_models
from tests.native import test_signals
from tests.support import as_csr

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
CLASSES = {"Signals", "SignalValues"}


class RecordedCsr(kernels.CheckedCsr):
    """It is recorded as its parts, which can be altered and then checked again."""

    def __init__(self, parts):
        super().__init__(parts)
        self.parts = parts

    def __deepcopy__(self, memo):
        return copy.deepcopy(self.parts, memo)


def kernel_call(module, name, arguments):
    """Objects are made again from their recorded arguments, which may have been altered."""
    if name.startswith("Signals."):
        return getattr(module.Signals(*arguments[0]), name.removeprefix("Signals."))(*arguments[1:])
    if name.startswith("SignalValues."):
        values = module.SignalValues(module.Signals(*arguments[0]), arguments[1], 1)
        return getattr(values, name.removeprefix("SignalValues."))(*arguments[2:])
    if name == "sparse_product" and len(arguments) > 1 and isinstance(arguments[1], tuple):
        arguments = (arguments[0], module.CheckedCsr(arguments[1]), *arguments[2:])
    return getattr(module, name)(*arguments)


def calls_of_signals():
    rng = np.random.default_rng(0)
    signals = test_signals.as_kernel(kernels, test_signals.random_model(rng, 9, 3)).__reduce__()[1]
    batch = test_signals.as_batch([test_signals.random_user(rng, 9, 3) for _ in range(6)])
    mixture = test_signals.random_mixture(rng)
    ones = np.ones(test_signals.SIGNALS, np.float32)
    lists = np.arange(7) * 2, np.arange(12, dtype=np.int32) % 9, ones[:12]
    rules = np.ones(len(signals[1]) * 3 + 2, np.float32), np.zeros(9, np.int32), 6, [(1, ones[:9])]
    calls = {
        "Signals.contexts": (signals, batch, 2),
        "Signals.queries": (signals, batch, mixture, ones, 2),
        "Signals.explain": (signals, batch, mixture, 3, 4),
        "Signals.reasons": (signals, batch, mixture, *lists, *rules, 2),
        "SignalValues.at": (signals, batch, as_csr(np.eye(6, 9)), lists[1], np.zeros((6, 32), np.uint16), 2),
        "SignalValues.queries": (
            signals,
            batch,
            np.ones((6, len(ones)), np.float32),
            ones,
            2,
        ),
    }
    return {name: [arguments] for name, arguments in calls.items()}


def recorded_calls():
    others = TAKE_NO_ARRAY | CLASSES
    calls = {name: [] for name, value in vars(kernels).items() if callable(value) and name not in others}

    def recorder(name, kernel):
        def record(*arguments):
            calls[name].append(copy.deepcopy(arguments))
            return kernel(*arguments)

        return record

    with ExitStack() as stack:
        stack.enter_context(patch.object(kernels, "CheckedCsr", RecordedCsr))
        for name in calls:
            stack.enter_context(patch.object(kernels, name, recorder(name, getattr(kernels, name))))
        for model in small_models():
            model.recommend(allow=model.item_ids_[::2])
            model.score(model.user_ids_, model.item_ids_[0])
        data = kr.datasets.synthetic(users=20, items=4500, events=300, friends=4, random_state=0)
        kr.SocialRBMDeep(factors=3, epochs=2, top_sparsity_penalty=1).fit(kr.social.rewire(data))
        timed = kr.datasets.synthetic(users=200, items=40, events=3000, times=True, random_state=0)
        kr.Blend(random_state=0).fit(timed).recommend(timed.user_ids[:5])
        kr.EASE(block_size=32).fit(timed)
        kernels.count_repeats(as_dataset(timed).rows.pattern(), 2)
        with patch.object(solver, "_LEAST_PACKED_BYTES", 0):
            kr.WMF(factors=32, epochs=3).fit(timed.matrix)
        shop = described_blend()
        for rules in ({"max_per": ("brand", 2)}, {"max_per": ("tags", 2)}, {"max_per": ("brand", 2), "diversity": 0.5}):
            shop.recommend(where=[("price", "<", 30)], **rules)
    state = state_of(model)
    rows = np.arange(len(state.users), dtype=np.int32)
    with_sparse = state.stored_queries(rows, 1)._replace(sparse=state.histories.pairs)
    names = "top_n", "score_pairs", "build_catalogue"
    with patch.multiple(kernels, **{name: recorder(name, getattr(kernels, name)) for name in names}):
        every_other = np.arange(state.scorer.n_items) % 2 == 0
        state.scorer.restricted(every_other).top_n(with_sparse, 3, state.histories.pairs, every_other, 2)
        state.scorer.top_n(with_sparse, 3, state.stored_users(rows).history.dislikes(), None, 2)
        state.scorer.score_pairs(with_sparse, rows, rows % 2, 2)
    # Most recorded calls have neither caps nor a subset, so those that do are drawn from by themselves.
    calls["top_n with caps"] = [call for call in calls["top_n"] if len(call) > 7]
    calls["build_catalogue of a subset"] = [
        call for call in calls["build_catalogue"] if len(call) > 3 and call[3] is not None
    ]
    for name in ("solve_rows", "multiply", "sparse_multiply", "fill_uniform"):
        calls[f"{name} of packed rows"] = [
            call for call in calls[name] if any(getattr(part, "dtype", None) == np.uint32 for part in call)
        ]
    layer, schedule, *_ = calls["rbm_read_out"][0]
    calls["rbm_count_samples"].append((layer, schedule, np.full((3, layer[0].shape[1] // 2), 0.5, "f4"), 2, 0, 2))
    points = np.eye(70, 5, dtype=np.float32)
    in_cells = points[:8], points, points[:3], as_csr(np.arange(70) % 3 == np.c_[:3]), 30, as_csr(np.eye(8, 70)), 4, 2
    calls["top_n_in_cells"] += [in_cells, (*in_cells, np.arange(70, dtype=np.int32) % 5, 1)]
    assert all(calls.values()), [name for name in calls if not calls[name]]
    return calls | calls_of_signals()


def leaves(value, path=()):
    if isinstance(value, tuple | list):
        for place, part in enumerate(value):
            yield from leaves(part, (*path, place))
    if path:
        yield path


def mutated(rng, value, path, is_effort):
    if path:
        if not isinstance(value, tuple | list) or path[0] >= len(value):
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
    return pick(rng, [None, value[:-1] if isinstance(value, tuple | list) else "x"])


def make_case():
    calls = recorded_calls()
    modules = [import_module(f"kithrec._native._{name}") for name in AVAILABLE]

    def case(rng):
        kind = pick(rng, sorted(calls))
        name = kind.split()[0]
        arguments = copy.deepcopy(pick(rng, calls[kind]))
        for _ in range(pick(rng, [1, 1, 2, 3])):
            path = pick(rng, list(leaves(arguments)))
            arguments = mutated(rng, arguments, path, path in EFFORTS.get(name, ()))
        module = pick(rng, modules)
        try:
            kernel_call(module, name, arguments)
        except (ValueError, TypeError):
            return "refused"
        return "answered"

    return case


if __name__ == "__main__":
    main(make_case)
