// EASE (Steck 2019): B = I − P · diag(1 / diag P), with P = (XᵀX + λI)⁻¹.
//
// Column j of B is the ridge regression of item j on the other items. Here it is regressed on those of its block alone,
// which is exact where one block holds every item.
#pragma once

#include "neighbours/sparse_row.hpp"

namespace kithrec::neighbours {

// Row b of `targets` lists the items whose columns block b gives, and row b of `members` all its items, ascending.
struct Blocks {
  Csr targets;
  Csr members;
};

// A row for each entry of `targets`: its column of B, cut to the `most` entries of the largest size.
// `users_of_items` is Xᵀ, whose entries count as ones. `diagonal`, unless null, gets each target's entry of diag P.
RowBlocks ease_columns(const Csr& users_of_items, const Blocks& blocks, float ridge, Index most, float* diagonal,
                       const Team& team);

// Gathers items into groups of up to `most`, and writes each item's group. Each item of `order` that is still free
// starts one, with those of its nearest neighbours that are.
void group_items(const Csr& neighbours, const Column* order, Index most, Column* groups);

}  // namespace kithrec::neighbours
