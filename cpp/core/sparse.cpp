#include "core/sparse.hpp"

#include <numeric>
#include <utility>
#include <vector>

#include "core/eigen_views.hpp"
#include "core/simd.hpp"

namespace kithrec {
namespace {

using Entry = std::pair<Column, float>;

// The start of each bucket in a counting sort by `keys`, also written to `indptr`.
std::vector<Index> bucket_starts(const Column* keys, Index size, Index buckets, Index* indptr) {
  std::fill_n(indptr, buckets + 1, 0);
  for (Index j = 0; j < size; ++j) ++indptr[keys[j] + 1];
  std::partial_sum(indptr, indptr + buckets + 1, indptr);
  return {indptr, indptr + buckets};
}

// Sorts and merges `entries` into the given arrays, and returns how many are left.
Index merge_row(std::vector<Entry>& entries, Aggregate aggregate, Column* indices, float* values) {
  if (aggregate == Aggregate::kLast) {
    std::ranges::stable_sort(entries, {}, &Entry::first);
  } else {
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

}  // namespace

void compress(const Triplets& triplets, Index rows, Aggregate aggregate, CsrBuffers out, const Team& team) {
  std::vector<Index> cursor = bucket_starts(triplets.rows, triplets.size, rows, out.indptr);
  for (Index j = 0; j < triplets.size; ++j) {
    const Index to = cursor[triplets.rows[j]]++;
    out.indices[to] = triplets.columns[j];
    out.values[to] = triplets.values[j];
  }

  std::vector<Index>& kept = cursor;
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
  std::vector<Index> cursor = bucket_starts(matrix.indices, matrix.size(), matrix.cols, out.indptr);
  // One thread, so that rows arrive in order; the blocks let an interrupt in.
  parallel_for(Team{1, team.poll}, matrix.rows, rows_per_task(matrix), [&](Index begin, Index end, int) {
    for (Index r = begin; r < end; ++r) {
      for (Index j = matrix.indptr[r]; j < matrix.indptr[r + 1]; ++j) {
        const Index to = cursor[matrix.indices[j]]++;
        out.indices[to] = static_cast<Column>(r);
        out.values[to] = matrix.values[j];
      }
    }
  });
}

void sparse_multiply(const Csr& sparse, ConstMatrix dense, Matrix out, const Team& team) {
  constexpr Index kPrefetchDistance = 8;
  const auto from = as_eigen(dense);
  auto to = as_eigen(out);
  parallel_for(team, sparse.rows, rows_per_task(sparse), [&](Index begin, Index end, int) {
    for (Index r = begin; r < end; ++r) {
      to.row(r).setZero();
      for (Index j = sparse.indptr[r]; j < sparse.indptr[r + 1]; ++j) {
        simd::prefetch(dense.row(sparse.indices[std::min(j + kPrefetchDistance, sparse.size() - 1)]), dense.cols);
        to.row(r) += sparse.values[j] * from.row(sparse.indices[j]);
      }
    }
  });
}

}  // namespace kithrec
