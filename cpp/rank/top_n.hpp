// Exact top-N by score(q, i) = vector_q · item_i + bias_i + sparse(q, i), without a queries × items array.
//
// Rounded vectors give an estimate of each score and an upper bound. An item is scored in floats at once if its
// estimate reaches the query's list, and at the end if only its bound still does.
#pragma once

#include "core/parallel.hpp"
#include "core/views.hpp"
#include "rank/catalogue.hpp"

namespace kithrec::rank {

struct Queries {
  ConstMatrix vectors;
  Csr sparse = {};  // Queries × items, with sorted rows. A null indptr means that there is no sparse term.
  // If given, the search is a rough one: the estimates stand for the scores, and a query gets no list once a full one
  // has passed its score here.
  const float* give_up_at = nullptr;
};

struct Filter {
  Csr excluded;         // For each query, the sorted items that it must not get.
  const bool* allowed;  // For each item, whether any query may get it. Null allows all.
  // For each item, its group or a negative number. A list holds at most `most_per_group` of a group. Null has no
  // groups.
  const Column* groups = nullptr;
  Index most_per_group = 0;
};

// Row q of `items` and `scores` receives counts[q] results, best first, with ties in item order.
// The rest of the row is -1 and 0.
struct Ranking {
  Dense<Column> items;
  Matrix scores;
  Column* counts;
};

void top_n(const Queries& queries, const Catalogue& catalogue, const Filter& filter, const Ranking& out,
           const Team& team);

struct Pairs {
  const Column* queries;
  const Column* items;
  Index size;
};

// The score of each pair, with the very bits that top_n gives it.
void score_pairs(const Queries& queries, const ItemVectors& items, const float* bias, const Pairs& pairs, float* out,
                 const Team& team);

}  // namespace kithrec::rank
