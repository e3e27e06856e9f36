#include "rank/cells.hpp"

#include <bit>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "core/simd.hpp"
#include "rank/best_items.hpp"
#include "rank/byte_products.hpp"

namespace kithrec::rank {
namespace {

using namespace simd;

constexpr int kTile = 6;  // Queries whose sums fit the registers together.
constexpr Index kMostBatch = 2048;
// Rounding moves a product of bytes by kNarrowNorm · √(2 / 12), or 74, as a standard deviation. This is over four.
constexpr std::int32_t kMargin = 320;

// The members of each cell, rounded to bytes, in panels as a Catalogue has them. Each cell starts a new panel.
class RoundedCells {
 public:
  RoundedCells(ConstMatrix vectors, const Csr& members, const Team& team)
      : quads_(ceil_div(vectors.cols, kQuad)), starts_(members.rows + 1) {
    for (Index cell = 0; cell < members.rows; ++cell)
      starts_[cell + 1] = starts_[cell] + ceil_div(std::ssize(members.row(cell)), kPanelItems);
    bytes_.resize(starts_.back() * quads_);
    scales_.resize(starts_.back() * kPanelItems);
    parallel_for(team, members.rows, 16, [&](Index begin, Index end, int) {
      std::vector<std::int8_t> whole(quads_ * kQuad);
      for (Index cell = begin; cell < end; ++cell) {
        const auto row = members.row(cell);
        for (Index j = 0, size = std::ssize(row); j < size; ++j) {
          prefetch(vectors.row(row[std::min(j + 4, size - 1)]), vectors.cols);
          const Index place = starts_[cell] * kPanelItems + j;
          scales_[place] = round_to_bytes(vectors.row(row[j]), vectors.cols, kNarrowNorm, kAnyPair, whole.data()).scale;
          for (Index k = 0; k < quads_; ++k) {
            std::uint32_t& four = bytes_[place / kPanelItems * quads_ + k].of_item[place % kPanelItems];
            std::memcpy(&four, whole.data() + k * kQuad, kQuad);
            four ^= 0x80808080;  // Adds 128 to each.
          }
        }
      }
    });
  }

  // Multiplies a tile of queries with the panel that begins at a cell's member `first`, and returns the panel's scales.
  EIGEN_ALWAYS_INLINE const float* multiply(const RoundedQuery* tile, Index cell, Index first,
                                            Products<kTile>& out) const {
    const Index panel = starts_[cell] + first / kPanelItems;
    byte_products<kTile>(tile, reinterpret_cast<const std::uint8_t*>(bytes_.data() + panel * quads_), quads_, out);
    return scales_.data() + panel * kPanelItems;
  }

 private:
  struct alignas(64) Quads {
    std::uint32_t of_item[kPanelItems];
  };
  Index quads_;
  std::vector<Index> starts_;  // Each cell's first panel.
  std::vector<Quads> bytes_;
  std::vector<float> scales_;
};

// What all batches share.
struct Job {
  const Cells& cells;
  const Filter& filter;
  RoundedCells items;
  RoundedCells centres;  // As one cell.
  std::vector<Column> sizes;
  std::vector<float> no_bias;
};

// About the highest cosine such that the cells which reach it hold enough candidates, by bisection.
float least_cosine(const float* cosines, const std::vector<Column>& sizes, Index candidates) {
  float least = -2;
  for (float step = 2; step > 1e-3f; step /= 2) {
    const float tried = least + step;
    std::uint32_t held = 0;
    for (std::size_t cell = 0; cell < sizes.size(); ++cell) held += sizes[cell] & -Column{cosines[cell] >= tried};
    if (held >= candidates) least = tried;
  }
  return least;
}

// The search of some queries, on one thread.
class Batch {
 public:
  Batch(const Job& job, ConstMatrix queries, Index first, Index n)
      : job_(job), queries_(queries), first_(first), states_(queries.rows) {
    const Index width = ceil_div(queries.cols, kQuad) * kQuad;
    wholes_.resize(queries.rows * width);
    for (Index q = 0; q < queries.rows; ++q) {
      std::int8_t* whole = wholes_.data() + q * width;
      states_[q].scale = round_to_bytes(queries.row(q), queries.cols, kNarrowNorm, kMostQueryPair, whole).scale;
      states_[q].rounded = {whole, -128 * std::accumulate(whole, whole + width, 0), kMargin};
      lists_.emplace_back(n, job.filter);
    }
  }

  void search(const Ranking& out) {
    const auto visitors = visitors_of_cells();
    const Index cells = std::ssize(job_.sizes);
    for (Index visit = 0; visit < 2 * cells; ++visit) {
      const Index cell = visit % cells;
      for (Index j = 0, count = std::ssize(visitors[visit]); j < count; j += kTile)
        scan(cell, visitors[visit].data() + j, std::min<Index>(kTile, count - j));
    }
    score_waiting();
    for (Index q = 0; q < queries_.rows; ++q) lists_[q].move_to(out, first_ + q);
  }

 private:
  using Place = std::uint16_t;  // Of a query in the batch.

  struct State {
    RoundedQuery rounded;
    float scale;
    float threshold = -std::numeric_limits<float>::infinity();  // Its list's, over `scale`.
  };

  // The queries that search each cell in a first round, and then those that do in a second. A query's nearest cells
  // come in the first, so that few items of the others reach its list.
  std::vector<std::vector<Place>> visitors_of_cells() const {
    const Index count = std::ssize(job_.sizes);
    const Index width = ceil_div(count, kPanelItems) * kPanelItems;
    std::vector<std::vector<Place>> visitors(2 * count);
    std::vector<float> cosines(kTile * width);
    for (Index begin = 0; begin < queries_.rows; begin += kTile) {
      const Index size = std::min<Index>(kTile, queries_.rows - begin);
      RoundedQuery tile[kTile];
      for (Index q = 0; q < kTile; ++q) tile[q] = states_[begin + std::min(q, size - 1)].rounded;
      for (Index first = 0; first < count; first += kPanelItems) {
        alignas(64) Products<kTile> products;
        const float* scales = job_.centres.multiply(tile, 0, first, products);
        for (Index q = 0; q < size; ++q) {
          for (Index j = 0; j < kPanelItems; j += kLanes) {
            const Packet scale = mul(load(scales + j), broadcast(states_[begin + q].scale));
            store(&cosines[q * width + first + j], mul(load_as_floats(products[q] + j), scale));
          }
        }
      }
      for (Index q = 0; q < size; ++q) {
        const float* own = cosines.data() + q * width;
        const float least = least_cosine(own, job_.sizes, job_.cells.candidates);
        const float halfway = count ? (least + Eigen::ArrayXf::Map(own, count).maxCoeff()) / 2 : 0;
        for (Index first = 0; first < count; first += kLanes) {
          for (unsigned lanes = lanes_at_least(load(own + first), least); lanes; lanes &= lanes - 1) {
            const Index cell = first + std::countr_zero(lanes);
            if (cell < count)
              visitors[own[cell] >= halfway ? cell : count + cell].push_back(static_cast<Place>(begin + q));
          }
        }
      }
    }
    return visitors;
  }

  void scan(Index cell, const Place* places, Index size) {
    const auto members = job_.cells.members.row(cell);
    RoundedQuery tile[kTile];
    const State* states[kTile];
    for (Index q = 0; q < kTile; ++q) {
      states[q] = &states_[places[std::min(q, size - 1)]];
      tile[q] = states[q]->rounded;
    }
    for (Index first = 0; first < std::ssize(members); first += kPanelItems) {
      alignas(64) Products<kTile> products;
      const float* scales = job_.items.multiply(tile, cell, first, products);
      if (n_waiting_ >= kEnoughWaiting) score_waiting();  // Their vectors have come meanwhile.
      KITHREC_UNROLL
      for (Index q = 0; q < kTile; ++q) {
        std::uint32_t lanes = 0;
        for (Index j = 0; j < kPanelItems; j += kLanes)
          lanes |= lanes_at_least(mul(load_as_floats(products[q] + j), load(scales + j)), states[q]->threshold) << j;
        if (lanes && q < size) shortlist(places[q], members.subspan(first), lanes, products[q], scales);
      }
    }
  }

  // Takes up those of a panel's items that `lanes` marks, to be scored in floats.
  EIGEN_DONT_INLINE void shortlist(Place q, std::span<const Column> items, std::uint32_t lanes,
                                   const std::int32_t* products, const float* scales) {
    if (std::ssize(items) < kPanelItems) lanes &= (1u << items.size()) - 1;
    for (; lanes; lanes &= lanes - 1) {
      const int lane = std::countr_zero(lanes);
      const float bound = static_cast<float>(products[lane]) * scales[lane] * states_[q].scale;
      if (job_.filter.groups && lists_[q].is_out_of_reach(group_of(items[lane]), bound)) continue;
      prefetch(job_.cells.items.row(items[lane]), queries_.cols);
      prefetch(queries_.row(q), queries_.cols);
      waiting_queries_[n_waiting_] = q;
      waiting_items_[n_waiting_++] = items[lane];
    }
  }

  EIGEN_DONT_INLINE void score_waiting() {
    float scores[kMostWaiting];
    const Pairs pairs{waiting_queries_, waiting_items_, n_waiting_};
    score_pairs({queries_}, job_.cells.items, job_.no_bias.data(), pairs, scores, {});
    for (Index j = 0; j < n_waiting_; ++j)
      offer(waiting_queries_[j], {scores[j], waiting_items_[j], group_of(waiting_items_[j])});
    n_waiting_ = 0;
  }

  void offer(Index q, const Candidate& candidate) {
    if (!lists_[q].beats_worst(candidate)) return;
    if (std::ranges::binary_search(job_.filter.excluded.row(first_ + q), candidate.item)) return;
    lists_[q].insert(candidate);
    states_[q].threshold = lists_[q].threshold() / states_[q].scale;
  }

  Column group_of(Column item) const { return job_.filter.groups ? job_.filter.groups[item] : -1; }

  static constexpr Index kEnoughWaiting = 32;
  static constexpr Index kMostWaiting = kEnoughWaiting + kTile * kPanelItems;

  const Job& job_;
  ConstMatrix queries_;
  Index first_;  // The number of the first query among all.
  std::vector<std::int8_t> wholes_;
  std::vector<State> states_;
  std::vector<BestItems> lists_;
  Column waiting_queries_[kMostWaiting];
  Column waiting_items_[kMostWaiting];
  Index n_waiting_ = 0;
};

}  // namespace

void top_n_in_cells(ConstMatrix queries, const Cells& cells, const Filter& filter, const Ranking& out,
                    const Team& team) {
  const Index count = cells.centres.rows;
  std::vector<Column> numbers(count);
  std::vector<Column> sizes(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (Index cell = 0; cell < count; ++cell) sizes[cell] = static_cast<Column>(cells.members.row(cell).size());
  const Index ends[] = {0, count};
  const Job job{cells,
                filter,
                {cells.items, cells.members, team},
                {cells.centres, {ends, numbers.data(), nullptr, 1, count}, team},
                std::move(sizes),
                std::vector<float>(cells.items.rows)};
  // Long lists go in smaller batches, which stay in cache and let an interrupt be seen soon.
  const Index grain = std::clamp<Index>((Index{1} << 17) / out.items.cols, kTile, kMostBatch);
  parallel_for(team, queries.rows, grain, [&](Index begin, Index end, int) {
    Batch(job, queries.slice(begin, end), begin, out.items.cols).search(out);
  });
}

}  // namespace kithrec::rank
