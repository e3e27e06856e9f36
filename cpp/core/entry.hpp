// An entry of a sparse row in one word, so that a row is quick to sort.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <vector>

#include "core/views.hpp"

namespace kithrec {

using Entry = std::uint64_t;  // Its column in the high half, and its value's bits in the low.

inline Entry entry_of(Column column, float value) {
  return static_cast<Entry>(column) << 32 | std::bit_cast<std::uint32_t>(value);
}
inline Column column_of(Entry entry) { return static_cast<Column>(entry >> 32); }
inline float value_of(Entry entry) { return std::bit_cast<float>(static_cast<std::uint32_t>(entry)); }

// Sorts a byte at a time. Comparisons would mispredict on every other one.
inline void sort_by_column(Entry* entries, Index size, std::vector<Entry>& spare) {
  constexpr Index kLeastForRadix = 32;
  if (size < kLeastForRadix) return std::sort(entries, entries + size);
  if (std::ssize(spare) < size) spare.resize(size);
  const Entry highest = *std::max_element(entries, entries + size);
  Entry* from = entries;
  Entry* to = spare.data();
  for (int shift = 32; shift < 64 && highest >> shift; shift += 8) {
    std::uint32_t starts[256] = {};
    for (Index j = 0; j < size; ++j) ++starts[from[j] >> shift & 255];
    std::exclusive_scan(starts, starts + 256, starts, std::uint32_t{0});
    for (Index j = 0; j < size; ++j) to[starts[from[j] >> shift & 255]++] = from[j];
    std::swap(from, to);
  }
  if (from != entries) std::copy_n(from, size, entries);
}

}  // namespace kithrec
