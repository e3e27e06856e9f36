// Exact top-N by score(q, i) = q · item_i + bias_i, without a queries × items array.
#pragma once

#include <cstdint>

#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec::rank {

inline constexpr Index kPanelItems = 16;

// Items by falling norm, in panels of kPanelItems. The last panel is padded.
template <class Float, class Item>
struct BasicCatalogue {
  Dense<Float> panels;  // A row a panel: kPanelItems biases, then kPanelItems values of each factor in turn.
  Dense<Float> bounds;  // A row a panel: the largest norm and the largest bias from that panel on.
  Item* order;          // The item at each position.
  Index items;

  Index factors() const { return panels.cols / kPanelItems - 1; }
};
using Catalogue = BasicCatalogue<const float, const Column>;
using CatalogueBuffers = BasicCatalogue<float, Column>;

void build_catalogue(ConstMatrix items, const float* bias, const CatalogueBuffers& out, const Team& team);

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
