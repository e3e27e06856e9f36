#include "rank/selection.hpp"

#include <vector>

#include "core/simd.hpp"

namespace kithrec::rank {
namespace {

float cosine(const ConstMatrix& vectors, Column a, Column b) {
  using namespace simd;
  const float* left = vectors.row(a);
  const float* right = vectors.row(b);
  Packet sums = zero();
  Index k = 0;
  for (; k + kLanes <= vectors.cols; k += kLanes) sums = madd(load(left + k), load(right + k), sums);
  float total = sum(sums);
  for (; k < vectors.cols; ++k) total += left[k] * right[k];
  return total;
}

// One thread's scratch. `members_` is all zeros between lists.
class Selector {
 public:
  explicit Selector(const SelectionRules& rules) : rules_(rules) {}

  void select(std::span<const Column> pool, const float* scores, std::span<Column> places) {
    members_.resize(rules_.groups.cols);
    std::ranges::fill(places, -1);
    if (pool.empty()) return;
    rules_.diversity > 0 ? pick_diverse(pool, scores, places) : pick_in_order(pool, places);
    for (const Column place : places) {
      if (place >= 0) count(pool[place], -1);
    }
  }

 private:
  bool is_open(Column item) const {
    const auto has_room = [&](Column group) { return members_[group] < rules_.limits[group]; };
    return std::ranges::all_of(rules_.groups.row(item), has_room);
  }

  void count(Column item, Column change) {
    for (const Column group : rules_.groups.row(item)) members_[group] += change;
  }

  void pick_in_order(std::span<const Column> pool, std::span<Column> places) {
    std::size_t picked = 0;
    for (std::size_t j = 0; j < pool.size() && picked < places.size(); ++j) {
      if (!is_open(pool[j])) continue;
      places[picked++] = static_cast<Column>(j);
      count(pool[j], 1);
    }
  }

  void pick_diverse(std::span<const Column> pool, const float* scores, std::span<Column> places) {
    const double lowest = scores[pool.size() - 1];
    const double range = scores[0] - lowest;
    open_.clear();
    for (std::size_t j = 0; j < pool.size(); ++j)
      open_.push_back({static_cast<Column>(j), range > 0 ? (scores[j] - lowest) / range : 0, -2});
    const double diversity = rules_.diversity;
    const auto gain = [&](const Open& one) { return (1 - diversity) * one.relevance - diversity * one.likeness; };
    for (Column& place : places) {
      std::erase_if(open_, [&](const Open& one) { return !is_open(pool[one.place]); });
      if (open_.empty()) return;
      const auto best = std::ranges::max_element(open_, {}, gain);
      place = best->place;
      open_.erase(best);
      count(pool[place], 1);
      for (Open& one : open_)
        one.likeness = std::max(one.likeness, cosine(rules_.vectors, pool[place], pool[one.place]));
    }
  }

  struct Open {
    Column place;
    double relevance;
    float likeness;  // Under any cosine, until the first pick.
  };

  const SelectionRules& rules_;
  std::vector<Column> members_;
  std::vector<Open> open_;
};

}  // namespace

void select(const Csr& pools, const SelectionRules& rules, Dense<Column> places, const Team& team) {
  std::vector<Selector> selectors(team.threads, Selector(rules));
  const Index grain = std::clamp<Index>(1024 / places.cols, 1, 32);
  parallel_for(team, pools.rows, grain, [&](Index begin, Index end, int thread) {
    for (Index q = begin; q < end; ++q) {
      const std::span<Column> row(places.row(q), static_cast<std::size_t>(places.cols));
      selectors[thread].select(pools.row(q), pools.values + pools.indptr[q], row);
    }
  });
}

}  // namespace kithrec::rank
