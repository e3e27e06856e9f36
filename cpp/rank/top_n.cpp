#include "rank/top_n.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>
#include <vector>

#include "core/eigen_views.hpp"
#include "core/simd.hpp"

namespace kithrec::rank {
namespace {

using namespace simd;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int kPackets = kPanelItems / kLanes;
constexpr int kTileQueries = 12 / kPackets;  // Twelve accumulators leave four registers for operands.

double norm(ConstMatrix matrix, Index row) { return as_eigen(matrix).row(row).cast<double>().norm(); }

struct Candidate {
  float score;
  Column item;

  // Better candidates sort first.
  bool operator<(const Candidate& other) const {
    return score > other.score || (score == other.score && item < other.item);
  }
};

// One query's best items so far, as a heap with the worst on top.
class Search {
 public:
  Search(ConstMatrix queries, Index query, const Filter& filter, Index n)
      : vector_(queries.row(query)),
        norm_(norm(queries, query)),
        excluded_begin_(filter.excluded.indices + filter.excluded.indptr[query]),
        excluded_end_(filter.excluded.indices + filter.excluded.indptr[query + 1]),
        allowed_(filter.allowed),
        n_(n) {
    best_.reserve(n);
  }

  const float* vector() const { return vector_; }
  float threshold() const { return threshold_; }

  // Cauchy–Schwarz: no score from `panel` on passes |q|·norm + bias. A float dot product of K terms may exceed the
  // true one by K·ε of that magnitude.
  bool can_improve(const Catalogue& catalogue, Index panel) const {
    const double reach = norm_ * catalogue.bounds.row(panel)[0], bias = catalogue.bounds.row(panel)[1];
    const double rounding = static_cast<double>(catalogue.factors() + 4) * std::numeric_limits<float>::epsilon();
    return reach + bias + rounding * (reach + std::abs(bias)) >= threshold_;
  }

  void offer(const Catalogue& catalogue, Index panel, const float* scores) {
    const Index first = panel * kPanelItems;
    for (Index lane = 0; lane < std::min(kPanelItems, catalogue.items - first); ++lane) {
      if (scores[lane] >= threshold_) offer({scores[lane], catalogue.order[first + lane]});
    }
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
  void offer(Candidate candidate) {
    if (allowed_ && !allowed_[candidate.item]) return;
    if (std::binary_search(excluded_begin_, excluded_end_, candidate.item)) return;
    if (std::ssize(best_) == n_) {
      if (!(candidate < best_.front())) return;
      std::pop_heap(best_.begin(), best_.end());
      best_.pop_back();
    }
    best_.push_back(candidate);
    std::push_heap(best_.begin(), best_.end());
    if (std::ssize(best_) == n_) threshold_ = best_.front().score;
  }

  const float* vector_;
  double norm_;
  const Column *excluded_begin_, *excluded_end_;
  const bool* allowed_;
  Index n_;
  float threshold_ = -kInfinity;
  std::vector<Candidate> best_;
};

// Scores `count` queries against `panels` panels in registers; only scores that reach a threshold go to memory.
template <int count, int panels>
void scan_tile(Search* const* searches, const Catalogue& catalogue, Index first) {
  constexpr int kWidth = panels * kPackets;
  const float* panel = catalogue.panels.row(first);
  const Index stride = catalogue.panels.stride, factors = catalogue.factors();
  const auto items = [&](int p) { return load(panel + p / kPackets * stride + p % kPackets * kLanes); };

  const float* vectors[count];
  Packet scores[count][kWidth];
  for (int q = 0; q < count; ++q) {
    vectors[q] = searches[q]->vector();
    for (int p = 0; p < kWidth; ++p) scores[q][p] = items(p);
  }
  for (Index k = 0; k < factors; ++k) {
    panel += kPanelItems;
    for (int q = 0; q < count; ++q) {
      const Packet factor = broadcast(vectors[q][k]);
      for (int p = 0; p < kWidth; ++p) scores[q][p] = madd(factor, items(p), scores[q][p]);
    }
  }

  float spilled[count][panels * kPanelItems];
  unsigned promising = 0;
  for (int q = 0; q < count; ++q) {
    Packet highest = scores[q][0];
    for (int p = 1; p < kWidth; ++p) highest = max(highest, scores[q][p]);
    if (!any_at_least(highest, searches[q]->threshold())) continue;
    promising |= 1u << q;
    for (int p = 0; p < kWidth; ++p) store(spilled[q] + p * kLanes, scores[q][p]);
  }
  for (int q = 0; promising >> q; ++q) {
    if (!(promising >> q & 1)) continue;
    for (int p = 0; p < panels; ++p) searches[q]->offer(catalogue, first + p, spilled[q] + p * kPanelItems);
  }
}

void scan(const std::vector<Search*>& searches, const Catalogue& catalogue, Index begin, Index end) {
  Index q = 0;
  for (; q + kTileQueries <= std::ssize(searches); q += kTileQueries) {
    for (Index panel = begin; panel < end; ++panel) scan_tile<kTileQueries, 1>(&searches[q], catalogue, panel);
  }
  // A lone query takes several panels at once, to have enough independent sums in flight.
  constexpr int kLonePanels = 8 / kPackets;
  for (; q < std::ssize(searches); ++q) {
    Index panel = begin;
    for (; panel + kLonePanels <= end; panel += kLonePanels) scan_tile<1, kLonePanels>(&searches[q], catalogue, panel);
    for (; panel < end; ++panel) scan_tile<1, 1>(&searches[q], catalogue, panel);
  }
}

}  // namespace

void build_catalogue(ConstMatrix items, const float* bias, const CatalogueBuffers& out, const Team& team) {
  std::vector<float> norms(items.rows);
  parallel_for(team, items.rows, 1024, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) norms[i] = static_cast<float>(norm(items, i));
  });
  std::iota(out.order, out.order + items.rows, 0);
  std::sort(out.order, out.order + items.rows,
            [&](Column a, Column b) { return std::tuple(norms[b], bias[b], a) < std::tuple(norms[a], bias[a], b); });

  parallel_for(team, out.panels.rows, 64, [&](Index begin, Index end, int) {
    as_eigen(out.panels.slice(begin, end)).setZero();
    for (Index position = begin * kPanelItems; position < std::min(items.rows, end * kPanelItems); ++position) {
      const Column item = out.order[position];
      float* lane = out.panels.row(position / kPanelItems) + position % kPanelItems;
      lane[0] = bias[item];
      for (Index k = 0; k < items.cols; ++k) lane[(k + 1) * kPanelItems] = items.row(item)[k];
    }
  });

  float largest_bias = -kInfinity;
  for (Index position = items.rows - 1; position >= 0; --position) {
    largest_bias = std::max(largest_bias, bias[out.order[position]]);
    out.bounds.row(position / kPanelItems)[0] = norms[out.order[position]];
    out.bounds.row(position / kPanelItems)[1] = largest_bias;
  }
}

void top_n(ConstMatrix queries, const Catalogue& catalogue, const Filter& filter, const Ranking& out,
           const Team& team) {
  // A block of panels stays in cache while all of a task's queries pass over it. A task is at most a few billion
  // multiply-adds, so that an interrupt is seen soon.
  constexpr Index kBlockPanels = 16, kTaskWork = Index{1} << 32;
  const Index panels = catalogue.panels.rows;
  const Index tiles = std::min(kTaskWork / (kTileQueries * (panels * catalogue.panels.cols + 4096 * out.items.cols)),
                               ceil_div(queries.rows, Index{kTileQueries} * 4 * team.threads));
  const Index grain = kTileQueries * std::clamp<Index>(tiles, 1, 64);

  parallel_for(team, queries.rows, grain, [&](Index begin, Index end, int) {
    std::vector<Search> searches;
    std::vector<Search*> active;
    searches.reserve(end - begin);
    for (Index q = begin; q < end; ++q) active.push_back(&searches.emplace_back(queries, q, filter, out.items.cols));

    for (Index panel = 0; panel < panels && !active.empty(); panel += kBlockPanels) {
      std::erase_if(active, [&](const Search* search) { return !search->can_improve(catalogue, panel); });
      scan(active, catalogue, panel, std::min(panels, panel + kBlockPanels));
    }
    for (Index q = begin; q < end; ++q) searches[q - begin].write(out, q);
  });
}

void score_pairs(ConstMatrix queries, ConstMatrix items, const float* bias, const Pairs& pairs, float* out,
                 const Team& team) {
  constexpr int kInFlight = 4;  // Each sum is one chain of multiply-adds, in top_n's order, so run several at once.
  parallel_for(team, pairs.size, 4096, [&](Index begin, Index end, int) {
    for (Index first = begin; first < end; first += kInFlight) {
      const float *query[kInFlight], *item[kInFlight];
      Packet score[kInFlight];
      for (int i = 0; i < kInFlight; ++i) {
        const Index pair = std::min(first + i, end - 1);
        query[i] = queries.row(pairs.queries[pair]);
        item[i] = items.row(pairs.items[pair]);
        score[i] = broadcast(bias[pairs.items[pair]]);
      }
      for (Index k = 0; k < items.cols; ++k) {
        for (int i = 0; i < kInFlight; ++i) score[i] = madd(broadcast(query[i][k]), broadcast(item[i][k]), score[i]);
      }
      for (int i = 0; i < kInFlight && first + i < end; ++i) out[first + i] = Eigen::internal::pfirst(score[i]);
    }
  });
}

}  // namespace kithrec::rank
