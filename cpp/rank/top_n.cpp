#include "rank/top_n.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "core/entry.hpp"
#include "core/simd.hpp"
#include "rank/byte_products.hpp"

namespace kithrec::rank {
namespace {

using namespace simd;

constexpr int kTileQueries = 6;    // Twelve registers of sums leave four for operands.
constexpr Index kBlockPanels = 8;  // They stay in cache while all of a task's queries pass over them.
constexpr Index kBlockItems = kBlockPanels * kPanelItems;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNoTerms[kPanelItems] = {};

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
    return (score > other.score) | ((score == other.score) & (item < other.item));
  }
};

// A binary search with no branch on the comparisons, which cannot be predicted.
EIGEN_ALWAYS_INLINE bool is_among(std::span<const Column> sorted, Column item) {
  if (sorted.empty()) return false;
  const Column* at = sorted.data();
  for (std::size_t left = sorted.size(); left > 1; left -= left / 2) at += (at[left / 2] <= item) * (left / 2);
  return *at == item;
}

class Search;

struct Shortlisted {
  Column item;
  float bound;
  float sparse;  // Its sparse term.
};

struct Waiting {
  Search* search;
  Shortlisted one;
};

// One query's best items so far, as a heap with the worst on top.
//
// Lists with at most so many of each group form a matroid. So the best list is found in one pass, in any order: an item
// takes the place of the worst of its group if that group is full, and otherwise of the worst of all.
class Search {
 public:
  // With each item's place in the catalogue as `positions`, the sparse term is added to the bounds as the scan goes.
  // Otherwise its items are scored in full, and first, so that the scan starts with a high threshold.
  Search(const Queries& queries, Index query, const Catalogue& catalogue, const Filter& filter, Index n,
         const Column* positions, std::vector<Entry>& spare)
      : catalogue_(catalogue),
        vector_(queries.vectors.row(query)),
        excluded_(filter.excluded.row(query)),
        filter_(filter),
        n_(n),
        is_rough_(queries.give_up_at),
        give_up_at_(is_rough_ ? queries.give_up_at[query] : kInfinity) {
    whole_.resize(catalogue.panels.cols / kPanelItems);
    const Rounding rounding = round_to_bytes(vector_, queries.vectors.cols, kMostQueryPair, whole_.data());
    norm_ = rounding.norm;
    part_norms_ = part_norms(vector_, queries.vectors.cols);
    scale_ = rounding.scale;
    n_parts_ = std::min(ceil_div(std::ssize(whole_), kPartFactors), kParts);
    for (Index k = 0; k < std::ssize(whole_); ++k)
      part_offsets_[std::min(k / kPartFactors, kParts - 1)] -= 128 * whole_[k];
    offset_ = std::accumulate(part_offsets_.begin(), part_offsets_.end(), 0);
    // In units of the two scales, (q + e)·(y + f) = q·y + e·(y + f) + q·f; and floats may err by K·ε of the norms.
    const double item_error = catalogue.size ? catalogue.terms.row(0)[Catalogue::kMostError] : 0;
    const double margin = kNorm * (rounding.error + item_error + kNorm * float_error());
    margin_ = is_rough_ ? 0 : 1 + static_cast<std::int32_t>(margin > 0 ? std::min(margin, 1e6) : 0);
    best_.reserve(n);
    if (filter.groups) {
      floors_.resize(kSlots);
      members_.resize(kSlots);
    }
    const auto support = support_of(queries, query);
    ahead_.reserve(positions ? support.size() : 0);
    auto excluded = excluded_.begin();
    for (std::size_t j = 0; j < support.size(); ++j) {
      while (excluded != excluded_.end() && *excluded < support[j]) ++excluded;
      const bool is_open = (excluded == excluded_.end() || *excluded != support[j]) && is_allowed(support[j]);
      const float term = queries.sparse.values[queries.sparse.indptr[query] + j];
      if (positions && positions[support[j]] >= 0) {
        ahead_.push_back(entry_of(positions[support[j]], term));
      } else if (is_open) {  // A user's own items are often most of the row.
        deferred_.push_back({support[j], kInfinity, term});
      }
    }
    sort_by_column(ahead_.data(), std::ssize(ahead_), spare);
    offer_deferred();
    deferred_.shrink_to_fit();
    if (!positions) scored_ = support;
  }

  // Whether the scan needs only the panels in which the dense term can reach the list.
  bool may_skip_panels() const { return !is_rough_ && ahead_.empty(); }

  // Writes the sparse terms of the block that starts at `first`, where `out` is all zeros.
  EIGEN_ALWAYS_INLINE void take_sparse_terms(Index first, float* out) {
    std::size_t next = next_;
    for (; next < ahead_.size() && column_of(ahead_[next]) < first + kBlockItems; ++next)
      out[column_of(ahead_[next]) - first] = value_of(ahead_[next]);
    next_ = next;
  }

  RoundedQuery rounded() const { return {whole_.data(), offset_, margin_}; }

  // Cauchy–Schwarz: no score from `panel` on passes |q|·norm + bias.
  bool can_improve(Index panel) const {
    const float* terms = catalogue_.terms.row(panel);
    return threshold_ <= give_up_at_ &&
           norm_ * terms[Catalogue::kMostNorm] * (1 + float_error()) + terms[Catalogue::kMostBias] >= threshold_;
  }

  // Multiplies with a panel one part at a time, the last first, and gives up once no item can reach the list whatever
  // the other parts add. It spares a lone query most of the reading, which is what takes its time.
  EIGEN_ALWAYS_INLINE bool multiply_in_parts(Index panel, std::int32_t* products) const {
    const float* terms = catalogue_.terms.row(panel);
    double most_before[kParts + 1] = {};  // By Cauchy–Schwarz, what the parts before each can add.
    for (Index part = 0; part < kParts; ++part)
      most_before[part + 1] = most_before[part] + double{part_norms_[part]} * terms[Catalogue::kOwnNorms + part];
    if (most_before[kParts] + terms[Catalogue::kOwnBias] < threshold_) return false;
    std::fill_n(products, kPanelItems, margin_);
    for (Index part = n_parts_ - 1, end = std::ssize(whole_); part >= 0; end = part-- * kPartFactors) {
      const Index first = part * kPartFactors;
      const RoundedQuery query{whole_.data() + first, part_offsets_[part], 0};
      // The next panel is likely to need the same parts, and the processor cannot foresee the jumps between them.
      const std::uint8_t* next = catalogue_.panels.row(std::min(panel + 1, catalogue_.panels.rows - 1));
      prefetch(reinterpret_cast<const float*>(next + first * kPanelItems), (end - first) * kPanelItems / sizeof(float));
      alignas(64) Products<1> of_part;
      byte_products<1>(&query, catalogue_.panels.row(panel) + first * kPanelItems, (end - first) / kQuad, of_part);
      for (Index j = 0; j < kPanelItems; ++j) products[j] += of_part[0][j];
      const double needed = threshold_ - most_before[part] - 1e-6 * (std::abs(threshold_) + most_before[part]);
      float bounds[kPanelItems];
      if (part > 0 && needed > -3e38 && !reaching(panel, products, kNoTerms, static_cast<float>(needed), bounds))
        return false;
    }
    return true;
  }

  // Writes the bound of each of a panel's scores, and returns a bit for each that is at least `least`.
  EIGEN_ALWAYS_INLINE std::uint32_t reaching(Index panel, const std::int32_t* products, const float* sparse,
                                             float least, float* bounds) const {
    const float* terms = catalogue_.terms.row(panel);
    std::uint32_t lanes = 0;
    for (Index j = 0; j < kPanelItems; j += kLanes) {
      const Packet most = mul(load_as_floats(products + j), broadcast(scale_));
      const Packet dense = madd(most, load(terms + Catalogue::kScales + j), load(terms + Catalogue::kBiases + j));
      const Packet bound = add(dense, load(sparse + j));
      store(bounds + j, bound);
      lanes |= lanes_at_least(bound, least) << j;
    }
    return lanes;
  }

  // Takes up the panel's items whose bounds reach the list. Those that will probably enter go to `waiting`.
  EIGEN_ALWAYS_INLINE void shortlist(Index panel, const std::int32_t* products, const float* sparse,
                                     Waiting*& waiting) {
    float bounds[kPanelItems];
    for (std::uint32_t lanes = reaching(panel, products, sparse, threshold_, bounds); lanes; lanes &= lanes - 1) {
      const int lane = std::countr_zero(lanes);
      if (panel * kPanelItems + lane >= catalogue_.size) break;
      const Shortlisted one{catalogue_.order[panel * kPanelItems + lane], bounds[lane], sparse[lane]};
      if (!is_allowed(one.item)) continue;
      const float margin =
          static_cast<float>(margin_) * scale_ * catalogue_.terms.row(panel)[Catalogue::kScales + lane];
      if (is_rough_) {
        offer(one, true);
      } else if (one.bound - margin < threshold_) {
        defer(one);
      } else {
        prefetch_vector(one.item);
        *waiting++ = {this, one};
      }
    }
  }

  EIGEN_DONT_INLINE void offer(const Shortlisted& one, bool by_bound = false) {
    const auto [item, bound, sparse] = one;
    if (bound < threshold_ || is_under_floor(group_of(item), bound) || is_among(scored_, item)) return;
    const Candidate candidate{by_bound ? bound : dense_score(item) + sparse, item, group_of(item)};
    if (would_enter(candidate)) insert(candidate);
  }

  void finish(const Ranking& out, Index query) {
    for (; next_ < ahead_.size() && threshold_ <= give_up_at_; ++next_) {  // The scan ended before these.
      const Column item = catalogue_.order[column_of(ahead_[next_])];
      if (is_allowed(item)) deferred_.push_back({item, kInfinity, value_of(ahead_[next_])});
    }
    offer_deferred();
    if (threshold_ > give_up_at_) best_.clear();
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
    return !is_among(excluded_, candidate.item);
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
      replace_worst(candidate);
    } else {
      best_.push_back(candidate);
      std::push_heap(best_.begin(), best_.end());
    }
    if (std::ssize(best_) == n_) threshold_ = best_.front().score;
  }

  EIGEN_ALWAYS_INLINE void prefetch_vector(Column item) const {
    prefetch(catalogue_.vectors.row(item), catalogue_.vectors.cols);
  }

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
      kept += !(one.bound < threshold_);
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

  // Puts a candidate in the place of the worst.
  EIGEN_ALWAYS_INLINE void replace_worst(const Candidate& candidate) {
    Index hole = 0;
    for (Index child = 1; child < n_; child = 2 * hole + 1) {
      child += best_[child] < best_[std::min(child + 1, n_ - 1)];
      if (!(candidate < best_[child])) break;
      best_[hole] = best_[child];
      hole = child;
    }
    best_[hole] = candidate;
  }

  const Catalogue& catalogue_;
  const float* vector_;
  std::span<const Column> excluded_;
  const Filter& filter_;
  Index n_;
  bool is_rough_;
  float give_up_at_;
  std::span<const Column> scored_;  // The items that the scan must pass over.
  std::vector<Entry> ahead_;        // The sparse row, by its items' positions.
  std::size_t next_ = 0;            // The first of them that the scan has not met.
  std::vector<Shortlisted> deferred_;
  double norm_;
  Index n_parts_;
  std::array<float, kParts> part_norms_;
  std::array<std::int32_t, kParts> part_offsets_{};
  float scale_;
  std::int32_t margin_;
  std::int32_t offset_;
  float threshold_ = -kInfinity;
  std::vector<std::int8_t> whole_;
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
  [[maybe_unused]] RoundedQuery queries[count];
  for (int q = 0; q < count; ++q) queries[q] = searches[q]->rounded();
  alignas(64) float sparse[count][kBlockItems] = {};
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
      if (!searches[0]->multiply_in_parts(panel, products[0])) continue;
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
    std::vector<Entry> spare;
    searches.reserve(end - begin);
    for (Index q = begin; q < end; ++q)
      active.push_back(&searches.emplace_back(queries, q, catalogue, filter, out.items.cols,
                                              positions.empty() ? nullptr : positions.data(), spare));

    for (Index first = 0; first < panels && !active.empty(); first += kBlockPanels) {
      std::erase_if(active, [&](const Search* search) { return !search->can_improve(first); });
      const Index last = std::min(panels, first + kBlockPanels);
      Index q = 0;
      for (; q + kTileQueries <= std::ssize(active); q += kTileQueries)
        scan<kTileQueries>(&active[q], catalogue, first, last);
      for (; q < std::ssize(active); ++q) scan<1>(&active[q], catalogue, first, last);
    }
    for (Index q = begin; q < end; ++q) searches[q - begin].finish(out, q);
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
