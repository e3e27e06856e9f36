#include "core/sparse.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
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

constexpr int kPlaceBits = 8;
constexpr Index kMostToRank = std::min<Index>(12 * simd::kLanes, 1 << kPlaceBits);

#ifdef __GNUC__  // GCC warns whenever a register type is a template's argument.
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif

// An entry's place is the count of those below it, and a register counts for several entries at once.
void sort_by_ranks(const Entry* from, Index size, Entry* to) {
  using namespace Eigen::internal;
  using Integers = unpacket_traits<simd::Packet>::integer_packet;
  constexpr Index kStep = 2 * simd::kLanes;
  const auto counted = [](Integers count, Integers key, Integers own) {
#ifdef EIGEN_VECTORIZE_AVX512
    return _mm512_mask_sub_epi32(count, _mm512_cmplt_epi32_mask(key, own), count, _mm512_set1_epi32(-1));
#else
    return psub(count, pcmp_lt(key, own));
#endif
  };
  std::int32_t keys[kMostToRank + kStep];
  std::int32_t ranks[kMostToRank + kStep];
  for (Index j = 0; j < size; ++j) keys[j] = column_of(from[j]) << kPlaceBits | static_cast<std::int32_t>(j);
  std::fill_n(keys + size, kStep, std::numeric_limits<std::int32_t>::max());
  for (Index first = 0; first < size; first += kStep) {
    const Integers own[] = {ploadu<Integers>(keys + first), ploadu<Integers>(keys + first + simd::kLanes)};
    Integers below[4];  // For even and for odd keys, so that no sum waits for the last.
    for (Integers& count : below) count = pset1<Integers>(0);
    for (Index j = 0; j < size; j += 2) {
      for (int i = 0; i < 4; ++i) below[i] = counted(below[i], pset1<Integers>(keys[j + i / 2]), own[i % 2]);
    }
    for (int i = 0; i < 2; ++i) pstoreu(ranks + first + i * simd::kLanes, padd(below[i], below[i + 2]));
  }
  for (Index j = 0; j < size; ++j) to[ranks[j]] = from[j];
}

// Sorts and merges `entries` into the given arrays, and returns how many are left.
Index merge_row(std::span<Entry> entries, Aggregate aggregate, std::vector<Entry>& spare, Column* indices,
                float* values) {
  if (aggregate == Aggregate::kLast) {
    std::ranges::stable_sort(entries, {}, column_of);
  } else {
    sort_by_column(entries.data(), std::ssize(entries), spare);
  }
  std::uint32_t varies = 0;
  for (const Entry entry : entries) varies |= static_cast<std::uint32_t>(entry ^ entries[0]);
  if (aggregate == Aggregate::kSum && varies) {  // By value too, so that a sum has one order.
    for (auto first = entries.begin(), end = first; first != entries.end(); first = end) {
      while (end != entries.end() && column_of(*end) == column_of(*first)) ++end;
      if (end - first > 2) std::ranges::sort(first, end, {}, value_of);
    }
  }

  // With no branch on whether a column repeats, since that cannot be predicted.
  Index last = -1;
  const auto merge_by = [&](auto merged) {
    Column before = -1;
    for (const Entry entry : entries) {
      const bool is_new = column_of(entry) != std::exchange(before, column_of(entry));
      last += is_new;
      indices[last] = before;
      values[last] = merged(is_new, value_of(entry));
    }
  };
  if (aggregate == Aggregate::kSum) {
    merge_by([sum = 0.0](bool is_new, float value) mutable {
      sum = std::bit_cast<double>(std::bit_cast<std::uint64_t>(sum) & (std::uint64_t{is_new} - 1)) + value;
      return static_cast<float>(sum);
    });
  } else {
    merge_by([&, most = 0.0f](bool is_new, float value) mutable {
      const float choices[] = {std::max(most, value), value};
      return most = choices[is_new | (aggregate == Aggregate::kLast)];
    });
  }
  Index kept = 0;
  for (Index j = 0; j <= last; ++j) {
    indices[kept] = indices[j];
    values[kept] = values[j];
    kept += values[kept] != 0;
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
      if (std::ssize(entries) < kept[r]) entries.resize(kept[r]);
      for (Index j = 0; j < kept[r]; ++j) entries[j] = entry_of(indices[j], values[j]);
      kept[r] = merge_row(std::span(entries).first(kept[r]), aggregate, spare, indices, values);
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

// By counting or a byte at a time. A sort by comparisons would mispredict on every other one.
void sort_by_column(Entry* entries, Index size, std::vector<Entry>& spare) {
  constexpr Index kLeastForRadix = 32;
  if (std::is_sorted(entries, entries + size)) return;
  if (std::ssize(spare) < size) spare.resize(size);
  Entry bits = 0;
  for (Index j = 0; j < size; ++j) bits |= entries[j];
  Entry* from = entries;
  Entry* to = spare.data();
  if (size <= kMostToRank && !(bits >> (63 - kPlaceBits))) {
    sort_by_ranks(from, size, to);
    from = to;
  } else if (size < kLeastForRadix) {
    std::sort(entries, entries + size);
  } else {
    for (int shift = 32; shift < 64 && bits >> shift; shift += 8) {
      std::uint32_t starts[256] = {};
      for (Index j = 0; j < size; ++j) ++starts[from[j] >> shift & 255];
      std::exclusive_scan(starts, starts + 256, starts, std::uint32_t{0});
      for (Index j = 0; j < size; ++j) to[starts[from[j] >> shift & 255]++] = from[j];
      std::swap(from, to);
    }
  }
  if (from != entries) std::copy_n(from, size, entries);
}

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

void canonical(const Csr& matrix, Aggregate aggregate, CsrBuffers out, const Team& team) {
  std::copy_n(matrix.indptr, matrix.rows + 1, out.indptr);
  merge_rows(matrix.rows, aggregate, out, team, [&](Index begin, Index end) {
    const Index first = matrix.indptr[begin];
    std::copy(matrix.indices + first, matrix.indices + matrix.indptr[end], out.indices + first);
    std::copy(matrix.values + first, matrix.values + matrix.indptr[end], out.values + first);
  });
}

void group(std::span<const Column> keys, Index buckets, Index* indptr, Column* order, const Team& team) {
  counting_sort(keys.data(), std::ssize(keys), buckets, indptr, team, [&](Index begin, Index end, Index* cursor) {
    for (Index j = begin; j < end; ++j) {
      simd::prefetch(reinterpret_cast<const float*>(order + cursor[keys[std::min(j + kScatterAhead, end - 1)]]), 1);
      order[cursor[keys[j]]++] = static_cast<Column>(j);
    }
  });
}

void count_repeats(const Csr& matrix, float* repeats, const Team& team) {
  std::vector<std::vector<std::int32_t>> counts(team.threads);
  parallel_for(team, matrix.rows, 16 * rows_per_task(matrix), [&](Index begin, Index end, int thread) {
    counts[thread].resize(matrix.cols);
    std::int32_t* own = counts[thread].data();
    for (Index r = begin; r < end; ++r) {
      float* out = repeats + matrix.indptr[r];
      for (const Column column : matrix.row(r)) ++own[column];
      for (const Column column : matrix.row(r)) *out++ = static_cast<float>(own[column]);
      for (const Column column : matrix.row(r)) own[column] = 0;
    }
  });
}

void column_sums(std::span<const Column> columns, const float* values, std::span<double> sums) {
  std::ranges::fill(sums, 0.0);
  for (std::size_t j = 0; j < columns.size(); ++j) sums[columns[j]] += values[j];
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

void values_at(const Csr& matrix, std::span<const Column> rows, const Column* columns, float* out, const Team& team) {
  parallel_for(team, std::ssize(rows), 16384, [&](Index begin, Index end, int) {
    for (Index j = begin; j < end; ++j) {
      const bool has_row = rows[j] >= 0 && rows[j] < matrix.rows;
      const Column* found = has_row ? find_sorted(matrix.row(rows[j]), columns[j]) : nullptr;
      out[j] = !found ? 0 : matrix.values ? matrix.values[found - matrix.indices] : 1;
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
