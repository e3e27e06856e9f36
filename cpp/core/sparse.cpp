#include "core/sparse.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "core/entry.hpp"
#include "core/simd.hpp"

namespace kithrec {
namespace {

constexpr Index kValuesPerTask = Index{1} << 16;
constexpr Index kScatterAhead = 16;

// A stable counting sort by `keys`. It writes where each bucket starts to `indptr`, and calls move(begin, end, cursor)
// for ranges of entries, where entry j belongs at cursor[keys[j]]++. Each thread takes one run of the entries and
// has cursors of its own, which start where those of the run before will end.
template <class Move>
void counting_sort(const Column* keys, Index size, Index buckets, Index* indptr, const Team& team, Move&& move) {
  constexpr Index kSlab = Index{1} << 20;
  constexpr Index kLeastRun = Index{1} << 15;
  const Index runs = std::clamp<Index>(size / std::max(4 * buckets, kLeastRun), 1, team.threads);
  std::vector<std::vector<Index>> cursors(runs, std::vector<Index>(buckets));
  const auto each_slab = [&](auto&& body) {  // A round gives each run one more slab, and lets an interrupt in.
    for (Index done = 0; done < ceil_div(size, runs); done += kSlab) {
      parallel_for(team, runs, 1, [&](Index run, Index, int) {
        const Index end = (run + 1) * size / runs;
        const Index begin = std::min(run * size / runs + done, end);
        body(begin, std::min(begin + kSlab, end), cursors[run].data());
      });
      if (done && team.poll) team.poll();
    }
  };

  each_slab([&](Index begin, Index end, Index* counts) {
    for (Index j = begin; j < end; ++j) ++counts[keys[j]];
  });
  for (Index bucket = 0, total = 0; bucket < buckets; ++bucket) {
    indptr[bucket] = total;
    for (auto& own : cursors) total += std::exchange(own[bucket], total);
  }
  indptr[buckets] = size;
  each_slab(move);
}

// Sorts and merges `entries` into the given arrays, and returns how many are left.
Index merge_row(std::vector<Entry>& entries, Aggregate aggregate, std::vector<Entry>& spare, Column* indices,
                float* values) {
  if (aggregate == Aggregate::kLast) {
    std::ranges::stable_sort(entries, {}, column_of);
  } else if (!std::ranges::is_sorted(entries, {}, column_of)) {
    sort_by_column(entries.data(), std::ssize(entries), spare);
  }
  Index kept = 0;
  for (auto first = entries.begin(), end = first; first != entries.end(); first = end) {
    const Column column = column_of(*first);
    while (end != entries.end() && column_of(*end) == column) ++end;
    // By value too: the last of a run is its maximum, and a sum has one order.
    if (end - first > 1 && aggregate != Aggregate::kLast) std::ranges::sort(first, end, {}, value_of);
    double merged = 0;
    for (auto entry = first; entry != end; ++entry)
      merged = aggregate == Aggregate::kSum ? merged + value_of(*entry) : value_of(*entry);
    if (static_cast<float>(merged) == 0) continue;
    indices[kept] = column;
    values[kept++] = static_cast<float>(merged);
  }
  return kept;
}

// Makes each row of `out` sorted and distinct, and closes the gaps. `fill(begin, end)` is called first for its rows.
template <class Fill>
void merge_rows(Index rows, Aggregate aggregate, CsrBuffers out, const Team& team, Fill&& fill) {
  std::vector<Index> kept(rows);
  parallel_for(team, rows, 256, [&](Index begin, Index end, int) {
    fill(begin, end);
    std::vector<Entry> entries;
    std::vector<Entry> spare;
    for (Index r = begin; r < end; ++r) {
      Column* indices = out.indices + out.indptr[r];
      float* values = out.values + out.indptr[r];
      kept[r] = out.indptr[r + 1] - out.indptr[r];
      int faults = 0;
      for (Index j = 0; j < kept[r]; ++j) faults |= values[j] == 0;
      for (Index j = 1; j < kept[r]; ++j) faults |= indices[j - 1] >= indices[j];
      if (!faults) continue;
      entries.clear();
      for (Index j = 0; j < kept[r]; ++j) entries.push_back(entry_of(indices[j], values[j]));
      kept[r] = merge_row(entries, aggregate, spare, indices, values);
    }
  });

  Index size = 0;
  for (Index r = 0; r < rows; size += kept[r++]) {
    if (const Index from = std::exchange(out.indptr[r], size); from != size) {
      std::copy_n(out.indices + from, kept[r], out.indices + size);
      std::copy_n(out.values + from, kept[r], out.values + size);
    }
  }
  out.indptr[rows] = size;
}

// out += the rows of `dense` that `count` entries from `first` name, times their values.
template <bool packed, int count>
EIGEN_ALWAYS_INLINE void add_entries(const Csr& sparse, Index first, ConstMatrix dense, float* out) {
  using namespace simd;
  constexpr Index kPrefetchDistance = 16;
  const float* rows[count];
  Packet scales[count];
  for (int i = 0; i < count; ++i) {
    prefetch(dense.row(sparse.indices[std::min(first + i + kPrefetchDistance, sparse.size() - 1)]), dense.cols);
    rows[i] = dense.row(sparse.indices[first + i]);
    scales[i] = broadcast(sparse.values[first + i]);
  }
  const Index whole = dense.cols / kLanes * kLanes;
  add_rows<packed, count>(rows, scales, whole, out);
  for (Index k = whole; k < dense.cols; ++k) {
    float total = out[k];
    for (int i = 0; i < count; ++i) total += sparse.values[first + i] * rows[i][k];
    out[k] = total;
  }
}

template <bool packed>
void multiply_rows(const Csr& sparse, ConstFactors dense, Factors out, const Team& team) {
  parallel_for(team, sparse.rows, rows_per_task(sparse), [&](Index begin, Index end, int) {
    Eigen::VectorXf sums(dense.width());
    for (Index r = begin; r < end; ++r) {
      sums.setZero();
      Index j = sparse.indptr[r];
      for (; j + 4 <= sparse.indptr[r + 1]; j += 4) add_entries<packed, 4>(sparse, j, dense, sums.data());
      for (; j < sparse.indptr[r + 1]; ++j) add_entries<packed, 1>(sparse, j, dense, sums.data());
      out.write(r, sums.data());
    }
  });
}

}  // namespace

void compress(const Triplets& triplets, Index rows, Aggregate aggregate, CsrBuffers out, const Team& team) {
  counting_sort(triplets.rows, triplets.size, rows, out.indptr, team, [&](Index begin, Index end, Index* cursor) {
    for (Index j = begin; j < end; ++j) {
      const Index later = cursor[triplets.rows[std::min(j + kScatterAhead, end - 1)]];
      simd::prefetch(reinterpret_cast<const float*>(out.indices + later), 1);
      simd::prefetch(out.values + later, 1);
      const Index to = cursor[triplets.rows[j]]++;
      out.indices[to] = triplets.columns[j];
      out.values[to] = triplets.values[j];
    }
  });
  merge_rows(rows, aggregate, out, team, [](Index, Index) {});
}

void canonical(const Csr& matrix, CsrBuffers out, const Team& team) {
  std::copy_n(matrix.indptr, matrix.rows + 1, out.indptr);
  merge_rows(matrix.rows, Aggregate::kSum, out, team, [&](Index begin, Index end) {
    const Index first = matrix.indptr[begin];
    std::copy(matrix.indices + first, matrix.indices + matrix.indptr[end], out.indices + first);
    std::copy(matrix.values + first, matrix.values + matrix.indptr[end], out.values + first);
  });
}

void column_counts(std::span<const Column> columns, std::span<Index> counts, const Team& team) {
  const Index width = std::ssize(counts);
  const Team some{static_cast<int>(std::clamp<Index>(std::ssize(columns) / (4 * width + 1), 1, team.threads)),
                  team.poll};
  std::vector<std::vector<Index>> others(some.threads);
  std::ranges::fill(counts, 0);
  parallel_for(some, std::ssize(columns), kValuesPerTask, [&](Index begin, Index end, int thread) {
    if (thread) others[thread].resize(width);
    Index* own = thread ? others[thread].data() : counts.data();
    for (Index j = begin; j < end; ++j) ++own[columns[j]];
  });
  parallel_for(some, width, kValuesPerTask, [&](Index begin, Index end, int) {
    for (const auto& own : others) {
      for (Index j = begin; j < std::min(end, std::ssize(own)); ++j) counts[j] += own[j];
    }
  });
}

void absolute_row_sums(const Csr& matrix, double* sums, const Team& team) {
  parallel_for(team, matrix.rows, 16 * rows_per_task(matrix), [&](Index begin, Index end, int) {
    for (Index r = begin; r < end; ++r) {
      // By position in the row, not in memory, so that a row's sum is the same in any matrix.
      double parts[4] = {};
      Index j = matrix.indptr[r];
      for (; j + 4 <= matrix.indptr[r + 1]; j += 4) {
        for (int i = 0; i < 4; ++i) parts[i] += std::abs(matrix.values[j + i]);
      }
      for (; j < matrix.indptr[r + 1]; ++j) parts[0] += std::abs(matrix.values[j]);
      sums[r] = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    }
  });
}

ValueSummary summarise(std::span<const float> values, const Team& team) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<ValueSummary> parts(ceil_div(std::ssize(values), kValuesPerTask));
  parallel_for(team, std::ssize(values), kValuesPerTask, [&](Index begin, Index end, int) {
    const auto own = Eigen::ArrayXf::Map(values.data() + begin, end - begin);
    parts[begin / kValuesPerTask] = {own.minCoeff(), own.abs().minCoeff(), own.abs().maxCoeff(),
                                     own.cast<double>().square().sum()};
  });
  ValueSummary all{kInfinity, kInfinity, 0, 0};
  for (const ValueSummary& part : parts) {
    all = {std::min(all.least, part.least), std::min(all.least_size, part.least_size),
           std::max(all.most_size, part.most_size), all.squares + part.squares};
  }
  return all;
}

void transpose(const Csr& matrix, CsrBuffers out, const Team& team) {
  std::atomic<bool> varies{false};
  parallel_for(team, matrix.size(), kValuesPerTask, [&](Index begin, Index end, int) {
    const auto bits = [&](Index j) { return std::bit_cast<std::uint32_t>(matrix.values[j]); };
    std::uint32_t differences = varies;
    if (differences) return;
    for (Index j = begin; j < end; ++j) differences |= bits(j) ^ bits(0);
    if (differences) varies = true;
  });
  const bool is_uniform = !varies;  // As it is in most logs. The values then need not be scattered.

  const auto move = [&](Index begin, Index end, Index* cursor) {
    Index row = std::upper_bound(matrix.indptr, matrix.indptr + matrix.rows, begin) - matrix.indptr - 1;
    for (Index j = begin; j < end; ++j) {
      while (j >= matrix.indptr[row + 1]) ++row;
      const Index later = cursor[matrix.indices[std::min(j + kScatterAhead, end - 1)]];
      const Index to = cursor[matrix.indices[j]]++;
      simd::prefetch(reinterpret_cast<const float*>(out.indices + later), 1);
      out.indices[to] = static_cast<Column>(row);
      if (is_uniform) continue;
      simd::prefetch(out.values + later, 1);
      out.values[to] = matrix.values[j];
    }
    if (is_uniform) std::copy(matrix.values + begin, matrix.values + end, out.values + begin);
  };
  counting_sort(matrix.indices, matrix.size(), matrix.cols, out.indptr, team, move);
}

void sparse_multiply(const Csr& sparse, ConstFactors dense, Factors out, const Team& team) {
  (dense.packed ? multiply_rows<true> : multiply_rows<false>)(sparse, dense, out, team);
}

}  // namespace kithrec
