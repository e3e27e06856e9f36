// An entry of a sparse row in one word, so that a row is quick to sort.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "core/views.hpp"

namespace kithrec {

using Entry = std::uint64_t;  // Its column in the high half, and its value's bits in the low.

inline Entry entry_of(Column column, float value) {
  return static_cast<Entry>(column) << 32 | std::bit_cast<std::uint32_t>(value);
}
inline Column column_of(Entry entry) { return static_cast<Column>(entry >> 32); }
inline float value_of(Entry entry) { return std::bit_cast<float>(static_cast<std::uint32_t>(entry)); }

// Entries with the same column may come in any order.
void sort_by_column(Entry* entries, Index size, std::vector<Entry>& spare);

}  // namespace kithrec
