#include "rank/top_n.hpp"

#include <bit>
#include <limits>
#include <numeric>
#include <vector>

#include "core/simd.hpp"
#include "rank/best_items.hpp"
#include "rank/bounds.hpp"

namespace kithrec::rank {
namespace {

using namespace simd;

constexpr int kTileQueries = 6;  // Twelve registers of sums leave four for operands.
constexpr float kInfinity = std::numeric_limits<float>::infinity();

float score(const float* query, const float* item, Index factors, float bias) {
  Packet even = zero();
  Packet odd = zero();
  Index k = 0;
  for (; k + 2 * kLanes <= factors; k += 2 * kLanes) {
    even = madd(load(query + k), load(item + k), even);
    odd = madd(load(query + k + kLanes), load(item + k + kLanes), odd);
  }
  float total = sum(add(even, odd));
  for (; k < factors; ++k) total += query[k] * item[k];
  return total + bias;
}

std::span<const Column> support_of(const Queries& queries, Index query) {
  return queries.sparse.indptr ? queries.sparse.row(query) : std::span<const Column>{};
}

class Search;

struct Shortlisted {
  Column item;
  float bound;
  float sparse;  // Its sparse term, or minus infinity if the query must not get it.
};

struct SparseTerm {
  std::uint32_t position;
  float value;
};

// Memory that a task's queries use in turn.
struct Spare {
  std::vector<SparseTerm> terms;
  std::vector<std::uint32_t> starts;
  std::vector<float> vector;
};

struct Waiting {
  Search* search;
  Shortlisted one;
};

// One query's search: which items it scores in floats, and when.
class Search {
 public:
  // With each item's place in the catalogue as `positions`, the sparse term is added to the bounds as the scan goes.
  // Otherwise its items are scored in full, and first, so that the scan starts with a high threshold.
  Search(const Queries& queries, Index query, const Catalogue& catalogue, const Filter& filter, Index n,
         const Column* positions, Spare& spare)
      : bounds(catalogue, queries.vectors.row(query), queries.give_up_at),
        best(n, filter),
        catalogue_(catalogue),
        vector_(queries.vectors.row(query)),
        excluded_(filter.excluded.row(query)),
        filter_(filter),
        is_rough_(queries.give_up_at),
        give_up_at_(is_rough_ ? queries.give_up_at[query] : kInfinity) {
    const auto support = support_of(queries, query);
    spare.terms.clear();
    auto excluded = excluded_.begin();
    for (std::size_t j = 0; j < support.size(); ++j) {
      while (excluded != excluded_.end() && *excluded < support[j]) ++excluded;
      // A user's own items have the largest terms, and are often most of the row.
      const bool is_open = (excluded == excluded_.end() || *excluded != support[j]) && is_allowed(support[j]);
      const float term = is_open ? queries.sparse.values[queries.sparse.indptr[query] + j] : -kInfinity;
      if (positions && positions[support[j]] >= 0) {
        spare.terms.push_back({static_cast<std::uint32_t>(positions[support[j]]), term});
      } else if (is_open) {
        deferred_.push_back({support[j], kInfinity, term});
      }
    }
    sort_terms(spare);
    offer_deferred();
    deferred_.shrink_to_fit();
    if (!positions) scored_ = support;
  }

  // Whether the scan needs only the panels in which the dense term can reach the list.
  bool may_skip_panels() const { return !is_rough_ && terms_.empty(); }

  // Writes the sparse terms of the block that starts at `first`.
  EIGEN_ALWAYS_INLINE void take_sparse_terms(Index first, float* out) {
    for (Index j = 0; j < kBlockItems; j += kLanes) store(out + j, zero());
    std::size_t next = next_;
    for (; next < terms_.size() && terms_[next].position < first + kBlockItems; ++next)
      out[terms_[next].position - first] = terms_[next].value;
    next_ = next;
    prefetch(reinterpret_cast<const float*>(terms_.data() + next), std::min<Index>(2 * (terms_.size() - next), 32));
  }

  bool can_improve(Index panel) const { return !has_given_up() && bounds.any_later_reaches(panel, best.threshold()); }

  // Takes up the panel's items whose bounds reach the list. Those that will probably enter go to `waiting`.
  EIGEN_ALWAYS_INLINE void shortlist(Index panel, const std::int32_t* products, const float* sparse,
                                     Waiting*& waiting) {
    float most[kPanelItems];
    for (auto lanes = bounds.reaching(panel, products, sparse, best.threshold(), most); lanes; lanes &= lanes - 1) {
      const int lane = std::countr_zero(lanes);
      if (panel * kPanelItems + lane >= catalogue_.size) break;
      const Shortlisted one{catalogue_.order[panel * kPanelItems + lane], most[lane], sparse[lane]};
      if (!is_allowed(one.item)) continue;
      if (is_rough_) {
        offer(one, true);
      } else if (one.bound - bounds.margin(panel, lane) < best.threshold()) {
        defer(one);
      } else {
        prefetch_vector(one.item);
        *waiting++ = {this, one};
      }
    }
  }

  EIGEN_DONT_INLINE void offer(const Shortlisted& one, bool by_bound = false) {
    const auto [item, bound, sparse] = one;
    const Column group = filter_.groups ? filter_.groups[item] : -1;
    if (sparse == -kInfinity || best.is_out_of_reach(group, bound) || find_sorted(scored_, item)) return;
    const Candidate candidate{by_bound ? bound : dense_score(item) + sparse, item, group};
    if (best.beats_worst(candidate) && !find_sorted(excluded_, item)) best.insert(candidate);
  }

  void finish(const Ranking& out, Index query) {
    for (; next_ < terms_.size() && !has_given_up(); ++next_)  // The scan ended before these.
      deferred_.push_back({catalogue_.order[terms_[next_].position], kInfinity, terms_[next_].value});
    offer_deferred();
    if (has_given_up()) best.clear();
    best.move_to(out, query);
  }

  Bounds bounds;
  BestItems best;

 private:
  bool has_given_up() const { return best.threshold() > give_up_at_; }

  void sort_terms(Spare& spare) {
    if (spare.terms.empty()) return;
    std::vector<std::uint32_t>& starts = spare.starts;
    starts.assign(ceil_div(catalogue_.size, kBlockItems), 0);
    for (const SparseTerm& term : spare.terms) ++starts[term.position / kBlockItems];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::uint32_t{0});
    terms_.resize(spare.terms.size());
    for (const SparseTerm& term : spare.terms) terms_[starts[term.position / kBlockItems]++] = term;
  }

  EIGEN_ALWAYS_INLINE float dense_score(Column item) const {
    return score(vector_, catalogue_.vectors.row(item), catalogue_.vectors.cols, catalogue_.bias[item]);
  }

  EIGEN_ALWAYS_INLINE bool is_allowed(Column item) const { return !filter_.allowed || filter_.allowed[item]; }

  EIGEN_ALWAYS_INLINE void prefetch_vector(Column item) const { catalogue_.vectors.prefetch(item); }

  // Most of these fall short of the threshold that the search ends with.
  EIGEN_ALWAYS_INLINE void defer(const Shortlisted& one) {
    constexpr std::size_t kMostDeferred = 1024;
    deferred_.push_back(one);
    if (deferred_.size() < kMostDeferred) return;
    drop_hopeless();
    if (deferred_.size() > kMostDeferred / 2) offer_deferred();
  }

  void drop_hopeless() {
    std::size_t kept = 0;
    for (const Shortlisted& one : deferred_) {
      deferred_[kept] = one;
      kept += !(one.bound < best.threshold());
    }
    deferred_.resize(kept);
  }

  void offer_deferred() {
    drop_hopeless();
    constexpr std::size_t kAhead = 6;
    for (std::size_t j = 0; j < deferred_.size(); ++j) {
      prefetch_vector(deferred_[std::min(j + kAhead, deferred_.size() - 1)].item);
      offer(deferred_[j]);
    }
    deferred_.clear();
  }

  const Catalogue& catalogue_;
  const float* vector_;
  std::span<const Column> excluded_;
  const Filter& filter_;
  bool is_rough_;
  float give_up_at_;
  std::span<const Column> scored_;  // The items that the scan must pass over.
  std::vector<SparseTerm> terms_;   // The sparse row, by its items' blocks.
  std::size_t next_ = 0;            // The first of them that the scan has not met.
  std::vector<Shortlisted> deferred_;
};

template <int count>
void scan(Search* const* searches, const Catalogue& catalogue, Index begin, Index end) {
  [[maybe_unused]] RoundedQuery queries[count];
  for (int q = 0; q < count; ++q) queries[q] = searches[q]->bounds.rounded();
  alignas(64) float sparse[count][kBlockItems];
  for (int q = 0; q < count; ++q) searches[q]->take_sparse_terms(begin * kPanelItems, sparse[q]);
  Waiting shortlist[count * kPanelItems];
  Waiting* waiting = shortlist;
  const auto offer_waiting = [&] {
    for (const Waiting* first = shortlist; first < waiting; ++first) first->search->offer(first->one);
    waiting = shortlist;
  };
  for (Index panel = begin; panel < end; ++panel) {
    alignas(64) Products<count> products;
    if (count == 1 && searches[0]->may_skip_panels()) {
      if (!searches[0]->bounds.multiply_in_parts(panel, searches[0]->best.threshold(), products[0])) continue;
    } else {
      const Index quads = catalogue.panels.cols / (kQuad * kPanelItems);
      byte_products<count>(queries, catalogue.panels.row(panel), quads, products);
    }
    offer_waiting();  // Their vectors have come meanwhile.
    for (int q = 0; q < count; ++q)
      searches[q]->shortlist(panel, products[q], sparse[q] + (panel - begin) * kPanelItems, waiting);
  }
  offer_waiting();
}

// Each item's place in the catalogue, or -1 for one that is left out. It is empty where the sparse terms are
// better scored in full: with short vectors, or few queries.
std::vector<Column> positions_for(const Queries& queries, const Catalogue& catalogue) {
  constexpr Index kLeastFactors = 48;
  if (!queries.sparse.indptr || catalogue.vectors.cols < kLeastFactors) return {};
  if (queries.vectors.rows < kTileQueries && !queries.give_up_at) return {};
  std::vector<Column> positions(catalogue.vectors.rows, -1);
  for (Index j = 0; j < catalogue.size; ++j) positions[catalogue.order[j]] = static_cast<Column>(j);
  return positions;
}

}  // namespace

void top_n(const Queries& queries, const Catalogue& catalogue, const Filter& filter, const Ranking& out,
           const Team& team) {
  // A task is at most a few billion multiply-adds, so that an interrupt is seen soon.
  constexpr Index kLeastTiles = 8;  // With fewer, reading the panels takes longer than the arithmetic.
  constexpr Index kTaskWork = Index{1} << 32;
  const Index panels = catalogue.panels.rows;
  const Index each = ceil_div(queries.vectors.rows, Index{kTileQueries} * team.threads);
  const Index tiles = std::min(kTaskWork / (kTileQueries * (panels * catalogue.panels.cols + 4096 * out.items.cols)),
                               std::max(ceil_div(each, 4), std::min(each, kLeastTiles)));
  const Index grain = kTileQueries * std::clamp<Index>(tiles, 1, 64);
  const std::vector<Column> positions = positions_for(queries, catalogue);

  parallel_for(team, queries.vectors.rows, grain, [&](Index begin, Index end, int) {
    std::vector<Search> searches;
    std::vector<Search*> active;
    Spare spare;
    searches.reserve(end - begin);
    for (Index q = begin; q < end; ++q)
      active.push_back(&searches.emplace_back(queries, q, catalogue, filter, out.items.cols,
                                              positions.empty() ? nullptr : positions.data(), spare));

    for (Index first = 0; first < panels && !active.empty(); first += kBlockPanels) {
      std::erase_if(active, [&](const Search* search) { return !search->can_improve(first); });
      for (Search* search : active) search->bounds.enter_block(first, search->may_skip_panels(), spare.vector);
      const Index last = std::min(panels, first + kBlockPanels);
      Index q = 0;
      for (; q + kTileQueries <= std::ssize(active); q += kTileQueries)
        scan<kTileQueries>(&active[q], catalogue, first, last);
      for (; q < std::ssize(active); ++q) scan<1>(&active[q], catalogue, first, last);
    }
    for (Index q = begin; q < end; ++q) searches[q - begin].finish(out, q);
  });
}

void score_pairs(const Queries& queries, const ItemVectors& items, const float* bias, const Pairs& pairs, float* out,
                 const Team& team) {
  parallel_for(team, pairs.size, 4096, [&](Index begin, Index end, int) {
    for (Index j = begin; j < end; ++j) {
      const Column query = pairs.queries[j];
      const Column item = pairs.items[j];
      out[j] = score(queries.vectors.row(query), items.row(item), items.cols, bias[item]);
      if (const Column* found = find_sorted(support_of(queries, query), item))
        out[j] += queries.sparse.values[found - queries.sparse.indices];
    }
  });
}

}  // namespace kithrec::rank
