#include "neighbours/sparse_row.hpp"

#include <bit>
#include <limits>
#include <numeric>

#include "core/simd.hpp"

namespace kithrec::neighbours {
namespace {

// An integer that is ordered as the float is.
std::int32_t ordered(float value) {
  const auto bits = std::bit_cast<std::int32_t>(value);
  return bits ^ ((bits >> 31) & 0x7fffffff);
}

Index count_at_least(const std::int32_t* keys, Index size, std::int32_t threshold) {
  std::int32_t count = 0;
  for (Index j = 0; j < size; ++j) count += keys[j] >= threshold;
  return count;
}

}  // namespace

void Entries::resize(Index count) {
  size = count;
  if (std::ssize(values) < count + simd::kLanes) {  // A register may be loaded from the last entry.
    columns.resize(count + simd::kLanes);
    values.resize(count + simd::kLanes);
  }
}

// Bisects on the threshold. Each step is one vector pass, which together beat a selection's branches. Once most entries
// are known to fall short, they go.
void Entries::keep(Index most, bool by_size) {
  Index count = size;
  if (count <= most) return;
  if (most == 0) return resize(0);
  keys_.resize(values.size());
  tied_.resize(values.size());
  std::int32_t* keys = keys_.data();
  std::int32_t lowest = std::numeric_limits<std::int32_t>::max();
  std::int32_t highest = std::numeric_limits<std::int32_t>::min();
  const float* from = values.data();
  for (Index j = 0; j < count; ++j) {
    keys[j] = ordered(by_size ? std::abs(from[j]) : from[j]);
    lowest = std::min(lowest, keys[j]);
    highest = std::max(highest, keys[j]);
  }
  Index low = lowest;  // At least `most` keys reach it, and fewer reach `high`.
  Index high = Index{highest} + 1;
  Index reaching = count;
  constexpr Index kThinning = 8;
  while (reaching > most && high - low > 1) {
    const Index middle = low + (high - low) / 2;
    const Index found = count_at_least(keys, count, static_cast<std::int32_t>(middle));
    (found >= most ? low : high) = middle;
    if (found >= most) reaching = found;
    if (reaching < count / kThinning) count = drop_below(static_cast<std::int32_t>(low), count);
  }

  Column last_tied = std::numeric_limits<Column>::max();
  if (reaching > most) {
    Index ties = 0;
    for (Index j = 0; j < count; ++j) {
      tied_[ties] = columns[j];
      ties += keys[j] == low;
    }
    const auto last = tied_.begin() + (ties - (reaching - most) - 1);
    std::nth_element(tied_.begin(), last, tied_.begin() + ties);
    last_tied = *last;
  }
  Index kept = 0;
  for (Index j = 0; j < count; ++j) {
    const Column column = columns[j];
    columns[kept] = column;
    values[kept] = values[j];
    kept += keys[j] >= low + (column > last_tied);
  }
  size = kept;
}

Index Entries::drop_below(std::int32_t least, Index count) {
  Index kept = 0;
  for (Index j = 0; j < count; ++j) {
    if (keys_[j] < least) continue;
    columns[kept] = columns[j];
    values[kept] = values[j];
    keys_[kept++] = keys_[j];
  }
  return kept;
}

void RowSums::add_product(const Csr& left, Index r, const Csr& right) {
  constexpr Index kAhead = 2;
  constexpr Index kPrefetched = 48;
  for (Index j = left.indptr[r], end = left.indptr[r + 1]; j < end; ++j) {
    if (j + kAhead < end) {
      const Index next = right.indptr[left.indices[j + kAhead]];
      const Index count = std::min(kPrefetched, right.size() - next);
      simd::prefetch(reinterpret_cast<const float*>(right.indices + next), count);
      simd::prefetch(right.values + next, count);
    }
    const Index first = right.indptr[left.indices[j]];
    add(right.indices + first, right.values + first, right.indptr[left.indices[j] + 1] - first, left.values[j]);
  }
}

void RowSums::drain(const float* column_scales, Entries& out) {
  out.resize(size_);
  Column* __restrict columns = out.columns.data();
  float* __restrict values = out.values.data();
  float* __restrict sums = sums_.data();
  const Column* __restrict touched = touched_.data();
  Index kept = 0;
  for (Index j = 0, end = size_; j < end; ++j) {
    const Column column = touched[j];
    const float value = column_scales ? sums[column] * column_scales[column] : sums[column];
    sums[column] = kUntouched;
    columns[kept] = column;
    values[kept] = value;
    kept += value != 0;
  }
  out.size = kept;
  size_ = 0;
}

void RowBlocks::append(Index row, const Entries& entries) {
  auto& block = blocks_[row / grain_];
  const Index start = std::ssize(block);
  if (start == 0) block.reserve(entries.size * std::min(grain_, rows()));
  block.resize(start + entries.size);
  for (Index j = 0; j < entries.size; ++j) block[start + j] = entry_of(entries.columns[j], entries.values[j]);
  lengths_[row] = entries.size;
}

Index RowBlocks::size() const { return std::accumulate(lengths_.begin(), lengths_.end(), Index{0}); }

void RowBlocks::move_to(CsrBuffers out, const Team& team) {
  out.indptr[0] = 0;
  std::partial_sum(lengths_.begin(), lengths_.end(), out.indptr + 1);
  parallel_for(team, rows(), grain_, [&](Index begin, Index end, int) {
    std::vector<Entry> block = std::move(blocks_[begin / grain_]);
    std::vector<Entry> spare;
    const Index first = out.indptr[begin];
    for (Index r = begin; r < end; ++r) sort_by_column(block.data() + (out.indptr[r] - first), lengths_[r], spare);
    for (Index j = 0; j < std::ssize(block); ++j) {
      out.indices[first + j] = column_of(block[j]);
      out.values[first + j] = value_of(block[j]);
    }
  });
}

}  // namespace kithrec::neighbours
