#include "rank/top_n.hpp"

#include <cmath>
#include <limits>
#include <vector>

#include "core/simd.hpp"
#include "rank/byte_products.hpp"

namespace kithrec::rank {
namespace {

using namespace simd;

constexpr int kTileQueries = 6;  // Twelve registers of sums leave four for operands.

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

struct Candidate {
  float score;
  Column item;
  Column group = -1;

  // Better candidates sort first.
  bool operator<(const Candidate& other) const {
    return score > other.score || (score == other.score && item < other.item);
  }
};

// One query's best items so far, as a heap with the worst on top.
//
// Lists with at most so many of each group form a matroid. So the best list is found in one pass, in any order: an item
// takes the place of the worst of its group if that group is full, and otherwise of the worst of all.
class Search {
 public:
  Search(const Queries& queries, Index query, const Catalogue& catalogue, const Filter& filter, Index n)
      : catalogue_(catalogue),
        vector_(queries.vectors.row(query)),
        support_(support_of(queries, query)),
        excluded_(filter.excluded.row(query)),
        filter_(filter),
        n_(n) {
    std::vector<std::int8_t> whole(catalogue.panels.cols / kPanelItems);
    const Rounding rounding = round_to_bytes(vector_, queries.vectors.cols, kMostQueryPair, whole.data());
    norm_ = rounding.norm;
    scale_ = rounding.scale;
    pairs_.reserve(whole.size() / 2);
    for (std::size_t k = 0; k < whole.size(); k += 2) {
      pairs_.emplace_back(whole[k], whole[k + 1]);
      offset_ = static_cast<std::int16_t>(offset_ - 128 * (whole[k] + whole[k + 1]));
    }
    // In units of the two scales, (q + e)·(y + f) = q·y + e·(y + f) + q·f; and floats may err by K·ε of the norms.
    const double item_error = catalogue.terms.row(0)[Catalogue::kMostError];
    margin_ = static_cast<float>(kNorm * (rounding.error + item_error + kNorm * float_error()));
    best_.reserve(n);
    if (filter.groups) {
      floors_.resize(kSlots);
      members_.resize(kSlots);
    }
    if (!support_.empty()) offer_support(queries.sparse.values + queries.sparse.indptr[query]);
  }

  const FactorPair* pairs() const { return pairs_.data(); }

  // Cauchy–Schwarz: no score from `panel` on passes |q|·norm + bias.
  bool can_improve(Index panel) const {
    const float* terms = catalogue_.terms.row(panel);
    return norm_ * terms[Catalogue::kMostNorm] * (1 + float_error()) + terms[Catalogue::kMostBias] >= threshold_;
  }

  EIGEN_ALWAYS_INLINE void offer(Index panel, const std::int16_t* products) {
    const float* terms = catalogue_.terms.row(panel);
    float bounds[kPanelItems];
    for (Index j = 0; j < kPanelItems; ++j) {
      const float most = static_cast<float>(static_cast<std::int16_t>(products[j] + offset_)) + margin_;
      bounds[j] = most * scale_ * terms[Catalogue::kScales + j] + terms[Catalogue::kBiases + j];
    }
    Packet highest = load(bounds);
    for (Index j = kLanes; j < kPanelItems; j += kLanes) highest = max(highest, load(bounds + j));
    if (any_at_least(highest, threshold_)) offer_each(panel * kPanelItems, bounds);
  }

  void write(const Ranking& out, Index query) {
    std::sort_heap(best_.begin(), best_.end());
    out.counts[query] = static_cast<Column>(best_.size());
    best_.resize(n_, {0, -1});
    for (Index rank = 0; rank < n_; ++rank) {
      out.items.row(query)[rank] = best_[rank].item;
      out.scores.row(query)[rank] = best_[rank].score;
    }
  }

 private:
  double float_error() const {
    return static_cast<double>(catalogue_.vectors.cols + 16) * std::numeric_limits<float>::epsilon();
  }

  EIGEN_ALWAYS_INLINE float dense_score(Column item) const {
    return score(vector_, catalogue_.vectors.row(item), catalogue_.vectors.cols, catalogue_.bias[item]);
  }

  EIGEN_ALWAYS_INLINE bool would_enter(const Candidate& candidate) const {
    if (std::isnan(candidate.score) || (std::ssize(best_) == n_ && !(candidate < best_.front()))) return false;
    return !std::ranges::binary_search(excluded_, candidate.item);
  }

  EIGEN_ALWAYS_INLINE bool is_allowed(Column item) const { return !filter_.allowed || filter_.allowed[item]; }

  EIGEN_ALWAYS_INLINE Column group_of(Column item) const { return filter_.groups ? filter_.groups[item] : -1; }

  // The worst of a group, if it is full.
  EIGEN_ALWAYS_INLINE Candidate* worst_of_full(Column group) {
    if (group < 0 || members_[group % kSlots] < filter_.most_per_group) return nullptr;
    Candidate* worst = nullptr;
    Index count = 0;
    for (Candidate& member : best_) {
      if (member.group != group) continue;
      ++count;
      if (!worst || *worst < member) worst = &member;
    }
    if (count < filter_.most_per_group) return nullptr;
    floors_[group % kSlots] = {worst->score, group};
    return worst;
  }

  EIGEN_ALWAYS_INLINE bool is_under_floor(Column group, float bound) const {
    return group >= 0 && floors_[group % kSlots].group == group && bound < floors_[group % kSlots].score;
  }

  EIGEN_ALWAYS_INLINE void insert(const Candidate& candidate) {
    if (Candidate* rival = worst_of_full(candidate.group)) {
      if (!(candidate < *rival)) return;
      *rival = candidate;
      std::make_heap(best_.begin(), best_.end());
      if (std::ssize(best_) == n_) threshold_ = best_.front().score;
      return;
    }
    if (candidate.group >= 0) ++members_[candidate.group % kSlots];
    if (std::ssize(best_) == n_) {
      if (best_.front().group >= 0) --members_[best_.front().group % kSlots];
      std::pop_heap(best_.begin(), best_.end());
      best_.pop_back();
    }
    best_.push_back(candidate);
    std::push_heap(best_.begin(), best_.end());
    if (std::ssize(best_) == n_) threshold_ = best_.front().score;
  }

  // These come first, so that the dense search starts with a high threshold.
  void offer_support(const float* values) {
    for (std::size_t j = 0; j < support_.size(); ++j) {
      const Column item = support_[j];
      if (!is_allowed(item)) continue;
      const Candidate candidate{dense_score(item) + values[j], item, group_of(item)};
      if (would_enter(candidate)) insert(candidate);
    }
  }

  EIGEN_DONT_INLINE void offer_each(Index first, const float* bounds) {
    for (Index j = 0; j < std::min(kPanelItems, catalogue_.size - first); ++j) {
      if (bounds[j] < threshold_) continue;
      const Column item = catalogue_.order[first + j];
      if (!is_allowed(item) || is_under_floor(group_of(item), bounds[j])) continue;
      const Candidate candidate{dense_score(item), item, group_of(item)};
      if (would_enter(candidate) && !std::ranges::binary_search(support_, item)) insert(candidate);
    }
  }

  const Catalogue& catalogue_;
  const float* vector_;
  std::span<const Column> support_;  // The items of the query's sparse row.
  std::span<const Column> excluded_;
  const Filter& filter_;
  Index n_;
  double norm_;
  float scale_;
  float margin_;
  std::int16_t offset_ = 0;  // Takes the items' 128 out of a product.
  float threshold_ = -std::numeric_limits<float>::infinity();
  std::vector<FactorPair> pairs_;
  std::vector<Candidate> best_;

  // Groups share slots by their number. A floor is the worst score that a group had while it was full. It stays true:
  // the group loses a member only to a better one, or once the threshold has passed it.
  struct Floor {
    float score = 0;
    Column group = -1;
  };
  static constexpr Column kSlots = 64;
  std::vector<Floor> floors_;
  std::vector<Column> members_;  // In the list, of all the slot's groups.
};

template <int count>
void scan(Search* const* searches, const Catalogue& catalogue, Index begin, Index end) {
  const FactorPair* queries[count];
  for (int q = 0; q < count; ++q) queries[q] = searches[q]->pairs();
  for (Index panel = begin; panel < end; ++panel) {
    std::int16_t products[count][kPanelItems];
    byte_products<count>(queries, catalogue.panels.row(panel), catalogue.panels.cols / (2 * kPanelItems), products);
    for (int q = 0; q < count; ++q) searches[q]->offer(panel, products[q]);
  }
}

}  // namespace

void top_n(const Queries& queries, const Catalogue& catalogue, const Filter& filter, const Ranking& out,
           const Team& team) {
  // A block of panels stays in cache while all of a task's queries pass over it. A task is at most a few billion
  // multiply-adds, so that an interrupt is seen soon.
  constexpr Index kBlockPanels = 8;
  constexpr Index kTaskWork = Index{1} << 32;
  const Index panels = catalogue.panels.rows;
  const Index tiles = std::min(kTaskWork / (kTileQueries * (panels * catalogue.panels.cols + 4096 * out.items.cols)),
                               ceil_div(queries.vectors.rows, Index{kTileQueries} * 4 * team.threads));
  const Index grain = kTileQueries * std::clamp<Index>(tiles, 1, 64);

  parallel_for(team, queries.vectors.rows, grain, [&](Index begin, Index end, int) {
    std::vector<Search> searches;
    std::vector<Search*> active;
    searches.reserve(end - begin);
    for (Index q = begin; q < end; ++q)
      active.push_back(&searches.emplace_back(queries, q, catalogue, filter, out.items.cols));

    for (Index first = 0; first < panels && !active.empty(); first += kBlockPanels) {
      std::erase_if(active, [&](const Search* search) { return !search->can_improve(first); });
      const Index last = std::min(panels, first + kBlockPanels);
      Index q = 0;
      for (; q + kTileQueries <= std::ssize(active); q += kTileQueries)
        scan<kTileQueries>(&active[q], catalogue, first, last);
      for (; q < std::ssize(active); ++q) scan<1>(&active[q], catalogue, first, last);
    }
    for (Index q = begin; q < end; ++q) searches[q - begin].write(out, q);
  });
}

void score_pairs(const Queries& queries, ConstMatrix items, const float* bias, const Pairs& pairs, float* out,
                 const Team& team) {
  parallel_for(team, pairs.size, 4096, [&](Index begin, Index end, int) {
    for (Index j = begin; j < end; ++j) {
      const Column query = pairs.queries[j];
      const Column item = pairs.items[j];
      out[j] = score(queries.vectors.row(query), items.row(item), items.cols, bias[item]);
      const auto support = support_of(queries, query);
      const auto found = std::ranges::lower_bound(support, item);
      if (found != support.end() && *found == item) out[j] += queries.sparse.values[&*found - queries.sparse.indices];
    }
  });
}

}  // namespace kithrec::rank
