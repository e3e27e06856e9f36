#include "core/sparse.hpp"

#include <utility>
#include <vector>

#include "core/simd.hpp"

namespace kithrec {
namespace {

using Entry = std::pair<Column, float>;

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
Index merge_row(std::vector<Entry>& entries, Aggregate aggregate, Column* indices, float* values) {
  if (aggregate == Aggregate::kLast) {
    std::ranges::stable_sort(entries, {}, &Entry::first);
  } else if (!std::ranges::is_sorted(entries)) {
    std::ranges::sort(entries);  // By value too: the last of a run is its maximum, and a sum has one order.
  }
  Index kept = 0;
  for (auto entry = entries.begin(); entry != entries.end();) {
    const Column column = entry->first;
    double merged = 0;
    for (; entry != entries.end() && entry->first == column; ++entry) {
      merged = aggregate == Aggregate::kSum ? merged + entry->second : entry->second;
    }
    if (static_cast<float>(merged) == 0) continue;
    indices[kept] = column;
    values[kept++] = static_cast<float>(merged);
  }
  return kept;
}

// out += the rows of `dense` that `count` entries from `first` name, times their values. `out` is loaded once for all.
template <int count>
EIGEN_ALWAYS_INLINE void add_rows(const Csr& sparse, Index first, ConstMatrix dense, float* out) {
  using namespace simd;
  constexpr Index kPrefetchDistance = 8;
  const float* rows[count];
  Packet scales[count];
  for (int i = 0; i < count; ++i) {
    prefetch(dense.row(sparse.indices[std::min(first + i + kPrefetchDistance, sparse.size() - 1)]), dense.cols);
    rows[i] = dense.row(sparse.indices[first + i]);
    scales[i] = broadcast(sparse.values[first + i]);
  }
  Index k = 0;
  for (; k + kLanes <= dense.cols; k += kLanes) {
    Packet total = load(out + k);
    for (int i = 0; i < count; ++i) total = madd(scales[i], load(rows[i] + k), total);
    store(out + k, total);
  }
  for (; k < dense.cols; ++k) {
    float total = out[k];
    for (int i = 0; i < count; ++i) total += sparse.values[first + i] * rows[i][k];
    out[k] = total;
  }
}

}  // namespace

void compress(const Triplets& triplets, Index rows, Aggregate aggregate, CsrBuffers out, const Team& team) {
  counting_sort(triplets.rows, triplets.size, rows, out.indptr, team, [&](Index begin, Index end, Index* cursor) {
    for (Index j = begin; j < end; ++j) {
      const Index to = cursor[triplets.rows[j]]++;
      out.indices[to] = triplets.columns[j];
      out.values[to] = triplets.values[j];
    }
  });

  std::vector<Index> kept(rows);
  parallel_for(team, rows, 256, [&](Index begin, Index end, int) {
    std::vector<Entry> entries;
    for (Index r = begin; r < end; ++r) {
      entries.clear();
      for (Index j = out.indptr[r]; j < out.indptr[r + 1]; ++j) entries.emplace_back(out.indices[j], out.values[j]);
      kept[r] = merge_row(entries, aggregate, out.indices + out.indptr[r], out.values + out.indptr[r]);
    }
  });

  Index size = 0;
  for (Index r = 0; r < rows; ++r) {
    const Index from = std::exchange(out.indptr[r], size);
    for (Index j = from; j < from + kept[r]; ++j, ++size) {
      out.indices[size] = out.indices[j];
      out.values[size] = out.values[j];
    }
  }
  out.indptr[rows] = size;
}

void transpose(const Csr& matrix, CsrBuffers out, const Team& team) {
  const auto move = [&](Index begin, Index end, Index* cursor) {
    Index row = std::upper_bound(matrix.indptr, matrix.indptr + matrix.rows, begin) - matrix.indptr - 1;
    for (Index j = begin; j < end; ++j) {
      while (j >= matrix.indptr[row + 1]) ++row;
      const Index to = cursor[matrix.indices[j]]++;
      out.indices[to] = static_cast<Column>(row);
      out.values[to] = matrix.values[j];
    }
  };
  counting_sort(matrix.indices, matrix.size(), matrix.cols, out.indptr, team, move);
}

void sparse_multiply(const Csr& sparse, ConstMatrix dense, Matrix out, const Team& team) {
  parallel_for(team, sparse.rows, rows_per_task(sparse), [&](Index begin, Index end, int) {
    for (Index r = begin; r < end; ++r) {
      std::fill_n(out.row(r), out.cols, 0.0f);
      Index j = sparse.indptr[r];
      for (; j + 4 <= sparse.indptr[r + 1]; j += 4) add_rows<4>(sparse, j, dense, out.row(r));
      for (; j < sparse.indptr[r + 1]; ++j) add_rows<1>(sparse, j, dense, out.row(r));
    }
  });
}

}  // namespace kithrec
