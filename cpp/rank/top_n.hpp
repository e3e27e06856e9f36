// Exact top-N by score(q, i) = q · item_i + bias_i, without a queries × items array.
//
// Rounded vectors give an upper bound on each score. Only an item whose bound reaches a query's list is scored in
// floats.
#pragma once

#include "core/parallel.hpp"
#include "core/views.hpp"
#include "rank/catalogue.hpp"

namespace kithrec::rank {

struct Filter {
  Csr excluded;         // For each query, the sorted items that it must not get.
  const bool* allowed;  // For each item, whether any query may get it. Null allows all.
};

// Row q of `items` and `scores` receives counts[q] results, best first, with ties in item order.
// The rest of the row is -1 and 0.
struct Ranking {
  Dense<Column> items;
  Matrix scores;
  Column* counts;
};

void top_n(ConstMatrix queries, const Catalogue& catalogue, const Filter& filter, const Ranking& out, const Team& team);

struct Pairs {
  const Column* queries;
  const Column* items;
  Index size;
};

// The score of each pair, with the very bits that top_n gives it.
void score_pairs(ConstMatrix queries, ConstMatrix items, const float* bias, const Pairs& pairs, float* out,
                 const Team& team);

}  // namespace kithrec::rank
