// Picks a list from a pool of ranked items, greedily, under caps on groups and with a penalty on likeness.
#pragma once

#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec::rank {

struct SelectionRules {
  Csr groups;            // Items × groups. An item is open while each of its groups has room.
  const Column* limits;  // For each group, the most of it in a list.
  ConstMatrix vectors;   // Of the items, with unit length or none. Not read where `diversity` is 0.
  float diversity;
};

// Each row of `pools` holds items and their scores, best first. The next pick is the first open item with the highest
//   (1 − diversity) · relevance − diversity · (its highest cosine to an earlier pick),
// where relevance is its score, scaled so that the pool's run from 0 to 1 (Carbonell and Goldstein 1998).
// Row q of `places` receives the picks' places in the pool, and then -1.
void select(const Csr& pools, const SelectionRules& rules, Dense<Column> places, const Team& team);

}  // namespace kithrec::rank
