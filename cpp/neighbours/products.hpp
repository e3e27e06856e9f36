// Sparse products that keep each row's highest entries, and so never hold items × items.
#pragma once

#include "neighbours/sparse_row.hpp"

namespace kithrec::neighbours {

// What is done to each row of sums, in this order. Either pointer may be null.
struct Pruning {
  const Column* skipped;       // For each row, a column to leave out.
  const float* column_scales;  // For each column, a factor.
  Index most;                  // How many entries stay. Ties go to the lower column.
};

// left · right. The rows of `left` may be in any order, and may repeat a column. If `right` has no values, each is 1,
// and its rows repeat no column.
RowBlocks sparse_product(const Csr& left, const Csr& right, const Pruning& pruning, const Team& team);

// Events, with each user's together and in order of time.
struct Sequences {
  const Column* users;
  const Column* items;
  Index size;
  Index n_items;
};

// Row r sums weights[d − 1] for the item of each event that comes d events after any in row r of `events`, by the same
// user. One user adds at most `most_each`, which is positive, to an entry.
RowBlocks successors(const Sequences& sequences, const Csr& events, std::span<const float> weights, float most_each,
                     const Pruning& pruning, const Team& team);

}  // namespace kithrec::neighbours
