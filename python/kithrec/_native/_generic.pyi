# The headers under cpp/ state each kernel's contract. Arrays are never converted, so dtypes must match.
from collections.abc import Sequence
from typing import TypeAlias

from kithrec._util.arrays import Array, Floats, Mask, Offsets, Positions

_CsrArrays: TypeAlias = tuple[Offsets, Positions, Floats]
_Csr: TypeAlias = tuple[Offsets, Positions, Floats, int]
_Pattern: TypeAlias = tuple[Offsets, Positions, Floats | None, int]
_Catalogue: TypeAlias = tuple[Array, ...]

# The structs of cpp/blend, field by field.
_Scaled: TypeAlias = tuple[Floats, Floats]
_Weighting: TypeAlias = tuple[int, float, int, int]
_Signal: TypeAlias = tuple[int, _Weighting, int, int, _Csr | None, bool, float, int]
_Events: TypeAlias = tuple[Offsets, Positions, Floats | None, Array | None, Array | None, Array | None]
_Batch: TypeAlias = tuple[_Csr, _Events | None, _Csr | None, Mask | None, Floats, Floats]
_Mixture: TypeAlias = tuple[Floats, Floats, Floats]

# The structs of cpp/rbm, field by field.
_Schedule: TypeAlias = tuple[float, float, float]
_Sparsity: TypeAlias = tuple[float, float]
_Weights: TypeAlias = tuple[Floats, Floats, Offsets]
_Middle: TypeAlias = tuple[int, Floats, _Sparsity]
_Top: TypeAlias = tuple[_Weights, _Csr, _Sparsity, int]
_Epoch: TypeAlias = tuple[Positions, int, _Schedule, int, int, Offsets]

FACTOR_MULTIPLE: int
PACKED_MULTIPLE: int

def build_info() -> dict[str, str | bool]: ...
def bound_cores() -> int: ...
def use_plain_threads(plain: bool) -> None: ...
def gram(tall: Array, threads: int) -> Floats: ...
def multiply(tall: Array, small: Floats, out: Array, threads: int) -> None: ...
def rough_gram(tall: Array, threads: int) -> Floats: ...
def rough_multiply(tall: Array, small: Floats, out: Array, threads: int) -> None: ...
def eigenbasis(symmetric: Floats) -> tuple[Floats, Floats]: ...
def fill_uniform(out: Array, seed: int, threads: int, columns: int | None = None, size: float = 1) -> None: ...
def compress(
    rows: Positions, columns: Positions, values: Floats, height: int, width: int, aggregate: str, threads: int
) -> _CsrArrays: ...
def canonical(sparse: _Csr, aggregate: str, threads: int) -> _CsrArrays: ...
def group(keys: Positions, buckets: int, threads: int) -> tuple[Offsets, Positions]: ...
def values_at(sparse: _Pattern, rows: Positions, columns: Positions, threads: int) -> Floats: ...
def count_repeats(sparse: _Pattern, threads: int) -> Floats: ...
def column_sums(columns: Positions, values: Floats, width: int) -> Array: ...
def column_counts(columns: Positions, width: int, threads: int) -> Offsets: ...
def absolute_row_sums(sparse: _Csr, threads: int) -> Array: ...
def summarise(values: Floats, threads: int) -> tuple[float, float, float, float]: ...
def transpose(sparse: _Csr, threads: int) -> _CsrArrays: ...
def sparse_multiply(sparse: _Csr, dense: Array, out: Array, threads: int) -> None: ...
def solve_rows(
    confidence: _Csr,
    fixed: Array,
    gram: Floats,
    ridge: Floats,
    solution: Array,
    steps: int,
    tolerance: float,
    relaxation: float,
    threads: int,
    pull: Floats | None = None,
) -> None: ...
def exposure_step(
    likes: _Csr,
    rows: Floats,
    fixed: Floats,
    row_odds: Floats,
    column_odds: Floats,
    column_weights: Floats,
    precision: float,
    pull: Floats,
    threads: int,
) -> Array: ...
def build_catalogue(
    items: Floats, bias: Floats, threads: int, subset: Positions | None = None, folded: int = 0
) -> _Catalogue: ...
def top_n(
    queries: Floats,
    catalogue: _Catalogue,
    excluded: _Csr,
    allowed: Mask | None,
    n: int,
    threads: int,
    sparse: _Csr | None = None,
    groups: Positions | None = None,
    most_per_group: int = 0,
    give_up_at: Floats | None = None,
) -> tuple[Positions, Floats, Positions]: ...
def top_n_in_cells(
    queries: Floats,
    items: Floats,
    centres: Floats,
    members: _Csr,
    candidates: int,
    excluded: _Csr,
    n: int,
    threads: int,
    groups: Positions | None = None,
    most_per_group: int = 0,
) -> tuple[Positions, Floats, Positions]: ...
def select(
    pools: _Csr, groups: _Csr, limits: Positions, vectors: Floats, diversity: float, n: int, threads: int
) -> Positions: ...
def score_pairs(
    queries: Floats,
    items: Floats,
    bias: Floats,
    query_rows: Positions,
    item_rows: Positions,
    threads: int,
    sparse: _Csr | None = None,
) -> Floats: ...

class CheckedCsr:
    def __init__(self, matrix: _Pattern) -> None: ...

def sparse_product(
    left: _Csr, right: CheckedCsr, skipped: Positions | None, column_scales: Floats | None, most: int, threads: int
) -> _CsrArrays: ...
def successors(
    users: Positions,
    items: Positions,
    events: _Pattern,
    weights: Floats,
    most_each: float,
    skipped: Positions | None,
    column_scales: Floats,
    most: int,
    threads: int,
) -> _CsrArrays: ...
def ease_columns(
    users_of_items: _Csr,
    targets: _Csr,
    members: _Csr,
    ridge: float,
    most: int,
    threads: int,
    diagonal: Floats | None = None,
) -> _CsrArrays: ...
def group_items(neighbours: _Csr, order: Positions, most: int) -> Positions: ...

class Signals:
    def __init__(
        self,
        signals: Sequence[_Signal],
        blocks: Sequence[_Scaled],
        steps: Sequence[Sequence[_Scaled]],
        item_values: Floats,
        item_scale: float,
        factors: int,
        most_new: int,
        counting: tuple[tuple[float, float, float], Floats, bool],
    ) -> None: ...
    def contexts(self, users: _Batch, threads: int) -> Floats: ...
    def queries(
        self, users: _Batch, mixture: _Mixture, in_bias: Floats, threads: int
    ) -> tuple[Floats, Mask, _CsrArrays]: ...
    def explain(self, users: _Batch, mixture: _Mixture, row: int, item: int) -> tuple[Floats, Floats, Floats]: ...
    def reasons(
        self,
        users: _Batch,
        mixture: _Mixture,
        indptr: Offsets,
        items: Positions,
        friend_shares: Floats | None,
        usual_item: Floats,
        standings: Positions,
        of_strangers: int,
        nearness: Sequence[tuple[int, Floats]],
        threads: int,
    ) -> tuple[Positions, Positions]: ...

class SignalValues:
    def __init__(self, signals: Signals, users: _Batch, threads: int) -> None: ...
    def at(self, pairs: _Csr, columns: Positions, out: Array, threads: int) -> None: ...
    def queries(self, weights: Floats, in_bias: Floats, threads: int) -> tuple[Floats, _CsrArrays]: ...

def score_candidates(indptr: Offsets, features: Array, weights: Floats, threads: int) -> Floats: ...
def softmax_derivatives(
    indptr: Offsets, features: Array, offsets: Floats, targets: Floats, weights: Floats, factors: Floats, threads: int
) -> tuple[Array, Floats, Floats]: ...
def rewire(sources: Positions, targets: Positions, directed: bool, attempts: int, seed: int) -> None: ...
def rbm_train(
    data: _Csr,
    visible: _Weights,
    input_scale: float,
    middle: _Middle,
    top: _Top | None,
    epoch: _Epoch,
    interruptible: bool,
    threads: int,
) -> None: ...
def rbm_pretrain_top(activations: Floats, middle: _Middle, top: _Top, epoch: _Epoch, threads: int) -> None: ...
def rbm_read_out(layer: _Weights, schedule: _Schedule, step: int, threads: int) -> tuple[Floats, Floats]: ...
def rbm_mean_field(
    units: _Csr, weights: Floats, biases: Floats, factors: int, rounds: int, inputs: Floats, threads: int
) -> None: ...
def rbm_count_samples(
    layer: _Weights, schedule: _Schedule, hidden: Floats, steps: int, seed: int, threads: int
) -> Offsets: ...
