// One query's best items so far, as a heap with the worst on top.
//
// Lists with at most so many of each group form a matroid. So the best list is found in one pass, in any order: an item
// takes the place of the worst of its group if that group is full, and otherwise of the worst of all.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/simd.hpp"
#include "rank/top_n.hpp"

namespace kithrec::rank {

struct Candidate {
  float score;
  Column item;
  Column group = -1;

  // Better candidates sort first.
  bool operator<(const Candidate& other) const {
    return (score > other.score) | ((score == other.score) & (item < other.item));
  }
};

class BestItems {
 public:
  BestItems(Index n, const Filter& filter) : n_(n), most_per_group_(filter.most_per_group) {
    best_.reserve(n);
    if (filter.groups) {
      floors_.resize(kSlots);
      members_.resize(kSlots);
    }
  }

  // No lower score can enter.
  float threshold() const { return threshold_; }

  EIGEN_ALWAYS_INLINE bool is_out_of_reach(Column group, float bound) const {
    return bound < threshold_ ||
           (group >= 0 && floors_[group % kSlots].group == group && bound < floors_[group % kSlots].score);
  }

  EIGEN_ALWAYS_INLINE bool beats_worst(const Candidate& candidate) const {
    return !std::isnan(candidate.score) && (std::ssize(best_) < n_ || candidate < best_.front());
  }

  // The candidate beats the worst.
  EIGEN_ALWAYS_INLINE void insert(const Candidate& candidate) {
    if (Candidate* rival = worst_of_full(candidate.group)) {
      if (!(candidate < *rival)) return;
      *rival = candidate;
      std::make_heap(best_.begin(), best_.end());
    } else if (std::ssize(best_) == n_) {
      count(candidate, 1);
      count(best_.front(), -1);
      replace_worst(candidate);
    } else {
      count(candidate, 1);
      best_.push_back(candidate);
      std::push_heap(best_.begin(), best_.end());
    }
    if (std::ssize(best_) == n_) threshold_ = best_.front().score;
  }

  void clear() { best_.clear(); }

  void move_to(const Ranking& out, Index query) {
    std::sort_heap(best_.begin(), best_.end());
    out.counts[query] = static_cast<Column>(best_.size());
    best_.resize(n_, {0, -1});
    for (Index rank = 0; rank < n_; ++rank) {
      out.items.row(query)[rank] = best_[rank].item;
      out.scores.row(query)[rank] = best_[rank].score;
    }
  }

 private:
  EIGEN_ALWAYS_INLINE void count(const Candidate& member, Column change) {
    if (member.group >= 0) members_[member.group % kSlots] += change;
  }

  // The worst of a group, if it is full.
  EIGEN_ALWAYS_INLINE Candidate* worst_of_full(Column group) {
    if (group < 0 || members_[group % kSlots] < most_per_group_) return nullptr;
    Candidate* worst = nullptr;
    Index size = 0;
    for (Candidate& member : best_) {
      if (member.group != group) continue;
      ++size;
      if (!worst || *worst < member) worst = &member;
    }
    if (size < most_per_group_) return nullptr;
    floors_[group % kSlots] = {worst->score, group};
    return worst;
  }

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

  Index n_;
  Index most_per_group_;
  float threshold_ = -std::numeric_limits<float>::infinity();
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

}  // namespace kithrec::rank
