// Some entries of one sparse row, and keeping the largest of them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/views.hpp"

namespace kithrec::neighbours {

// Entries in no particular order. The vectors only grow, so that a row costs no allocation.
struct Entries {
  std::vector<Column> columns;
  std::vector<float> values;
  Index size = 0;

  void resize(Index count);

  // Keeps the `most` highest values, or the `most` largest in size. Ties go to the lower column.
  void keep_highest(Index most) { keep(most, false); }
  void keep_largest(Index most) { keep(most, true); }

  // Becomes the `most` highest of some other entries, of those above 0.
  void take_highest(const Column* of_columns, std::span<const float> of_values, Index most);

 private:
  void keep(Index most, bool by_size);
  template <class Key>
  std::int32_t rough_floor(std::span<const Key> keys, Index most);
  template <class Key>
  void take(const Column* of_columns, const float* of_values, std::span<const Key> keys, std::int32_t least);

  std::vector<std::int32_t> keys_;
  std::vector<std::int32_t> maxima_;
};

}  // namespace kithrec::neighbours
