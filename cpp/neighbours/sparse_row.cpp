#include "neighbours/sparse_row.hpp"

#include <bit>
#include <limits>
#include <numeric>

#include "core/simd.hpp"

namespace kithrec::neighbours {
namespace {

// A value above 0 that `most` of `values` reach, and not many more; or else 0.
float positive_floor(std::span<const float> values, Index most) {
  std::int32_t low = 0;
  std::int32_t high = std::numeric_limits<std::int32_t>::max();
  constexpr int kSteps = 15;  // They settle the exponent and seven more bits.
  for (int step = 0; step < kSteps; ++step) {
    const std::int32_t middle = low + (high - low) / 2;
    std::int32_t found = 0;
    for (const float value : values) found += std::bit_cast<std::int32_t>(value) >= middle;
    (found >= most ? low : high) = middle;
  }
  return std::bit_cast<float>(low);
}

// Writes entries with distinct columns in order. Where they lie close, a bit marks each column, and an entry's place is
// the count of the marks before it.
void write_sorted(std::span<Entry> entries, std::vector<Entry>& spare, Column* columns, float* values) {
  const Index size = std::ssize(entries);
  Entry bits = 0;
  for (const Entry entry : entries) bits |= entry;
  const Index words = column_of(bits) / 64 + 1;
  if (words > 4 * size || std::ranges::is_sorted(entries)) {
    sort_by_column(entries.data(), size, spare);
    std::ranges::transform(entries, columns, [](Entry entry) { return column_of(entry); });
    std::ranges::transform(entries, values, [](Entry entry) { return value_of(entry); });
    return;
  }
  if (std::ssize(spare) < 2 * words) spare.resize(2 * words);
  std::uint64_t* marks = spare.data();
  std::uint64_t* before = marks + words;
  const auto word_of = [](Entry entry) { return entry >> 38; };
  const auto bit_of = [](Entry entry) { return std::uint64_t{1} << (entry >> 32 & 63); };
  std::fill_n(marks, words, 0);
  for (const Entry entry : entries) marks[word_of(entry)] |= bit_of(entry);
  for (Index word = 0, count = 0; word < words; count += std::popcount(marks[word++])) before[word] = count;
  for (const Entry entry : entries) {
    const auto place = before[word_of(entry)] + std::popcount(marks[word_of(entry)] & (bit_of(entry) - 1));
    columns[place] = column_of(entry);
    values[place] = value_of(entry);
  }
}

// Adds `value` to the sums of distinct columns. Reading several before writing any lets them overlap.
void add_to_each(const Column* columns, Index count, float value, float* sums) {
  Index j = 0;
  for (; j + 4 <= count; j += 4) {
    const Index a = columns[j], b = columns[j + 1], c = columns[j + 2], d = columns[j + 3];
    const float found[] = {sums[a], sums[b], sums[c], sums[d]};
    sums[a] = found[0] + value;
    sums[b] = found[1] + value;
    sums[c] = found[2] + value;
    sums[d] = found[3] + value;
  }
  for (; j < count; ++j) sums[columns[j]] += value;
}

}  // namespace

RowSums::RowSums(Index columns)
    : columns_(columns),
      most_listed_(columns / simd::kLanes),
      sums_(ceil_div(columns, simd::kLanes) * simd::kLanes, kUntouched) {}

void RowSums::add_product(const Csr& left, Index r, const Csr& right) {
  constexpr Index kAhead = 4;
  constexpr Index kPrefetched = 64;
  const Index last = left.size() - 1;  // It looks ahead into the next rows, since most are short.
  for (Index j = left.indptr[r], end = left.indptr[r + 1]; j < end; ++j) {
    simd::prefetch(reinterpret_cast<const float*>(right.indptr + left.indices[std::min(j + 2 * kAhead, last)]), 1);
    const Index next = right.indptr[left.indices[std::min(j + kAhead, last)]];
    const Index ahead = std::min(kPrefetched, right.size() - next);
    simd::prefetch(reinterpret_cast<const float*>(right.indices + next), ahead);
    const Index first = right.indptr[left.indices[j]];
    const Index count = right.indptr[left.indices[j] + 1] - first;
    if (right.values) {
      simd::prefetch(right.values + next, ahead);
      add(right.indices + first, right.values + first, count, left.values[j]);
    } else if (size_ > most_listed_) {
      add_to_each(right.indices + first, count, left.values[j], sums_.data());
    } else {
      add_each(right.indices + first, count, [value = left.values[j]](Index) { return value; });
    }
  }
}

// The columns are dealt into groups. If `most` of the groups' maxima reach some value, no lower sum is needed.
void RowSums::drain_all(const float* column_scales, Entries& out, Index most) {
  using namespace simd;
  float* sums = sums_.data();
  const Index width = std::ssize(sums_);
  const Index whole = columns_ / kLanes * kLanes;
  float last_scales[kLanes] = {};
  if (column_scales) std::copy(column_scales + whole, column_scales + columns_, last_scales);
  const auto scaled = [=, &last_scales](Index j) {
    return column_scales ? mul(load(sums + j), load(j < whole ? column_scales + j : last_scales)) : load(sums + j);
  };

  float floor = 0;
  if (most > 0 && most < width / 4) {
    const Index groups = ceil_div(2 * most, kLanes) * kLanes;
    maxima_.assign(groups, 0);
    float* maxima = maxima_.data();
    for (Index first = 0; first < width; first += groups) {
      for (Index j = 0, end = std::min(groups, width - first); j < end; j += kLanes)
        store(maxima + j, max(load(maxima + j), scaled(first + j)));
    }
    floor = positive_floor(maxima_, most);
  }

  out.resize(width);
  Column* columns = out.columns.data();
  float* values = out.values.data();
  Index kept = 0;
  for (Index j = 0; j < width; j += kLanes) {
    const Packet found = scaled(j);
    store(sums + j, broadcast(kUntouched));
    unsigned mask = floor > 0 ? lanes_at_least(found, floor)
                              : lanes_at_least(Eigen::internal::pabs(found), std::numeric_limits<float>::min());
#ifdef EIGEN_VECTORIZE_AVX512
    const __m512i places = _mm512_add_epi32(_mm512_set1_epi32(static_cast<Column>(j)),
                                            _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    _mm512_storeu_si512(columns + kept, _mm512_maskz_compress_epi32(static_cast<__mmask16>(mask), places));
    store(values + kept, _mm512_maskz_compress_ps(static_cast<__mmask16>(mask), found));
    kept += std::popcount(mask);
#else
    float lanes[kLanes];
    for (store(lanes, found); mask; mask &= mask - 1) {
      columns[kept] = static_cast<Column>(j) + std::countr_zero(mask);
      values[kept++] = lanes[std::countr_zero(mask)];
    }
#endif
  }
  out.size = kept;
  size_ = 0;
}

void RowSums::drain(const float* column_scales, Entries& out, Index most) {
  if (size_ > most_listed_) return drain_all(column_scales, out, most);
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
    for (Index r = begin; r < end; ++r) {
      const auto row = std::span(block).subspan(out.indptr[r] - out.indptr[begin], lengths_[r]);
      write_sorted(row, spare, out.indices + out.indptr[r], out.values + out.indptr[r]);
    }
  });
}

}  // namespace kithrec::neighbours
