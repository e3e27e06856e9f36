// Approximate top-N among unit vectors that are clustered into cells. A query searches only its nearest cells.
//
// Many queries are searched at once, cell by cell, so that a cell's bytes are read once for all that want it.
// That is quickest when like queries are next to each other.
#pragma once

#include "core/parallel.hpp"
#include "core/views.hpp"
#include "rank/top_n.hpp"

namespace kithrec::rank {

struct Cells {
  ConstMatrix items;
  ConstMatrix centres;
  Csr members;       // Cells × items. No item is in two cells, and one in none is never found.
  Index candidates;  // A query takes cells, the nearest centres first, until they hold at least so many items.
};

// The scores have the very bits that top_n gives them. `filter.allowed` is not read.
void top_n_in_cells(ConstMatrix queries, const Cells& cells, const Filter& filter, const Ranking& out,
                    const Team& team);

}  // namespace kithrec::rank
