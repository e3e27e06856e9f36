// Exact samples of the visible units given a batch of hidden states, without computing every probability.
//
// Thinning: a unit is proposed for each user at a rate q that its ceiling puts above every p, and a proposal is
// accepted with probability p / q. The proposals of a unit are a Bernoulli process over the users of sweep after sweep,
// so only the time of the next one is kept. A unit whose q is large is computed for the whole batch instead.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/eigen_views.hpp"
#include "rbm/lazy_rows.hpp"

namespace kithrec::rbm {

// A batch of binary states, both as rows and as lists of the units that are on.
class HiddenStates {
 public:
  HiddenStates(Index most_users, Index width)
      : rows_(most_users, width), on_(most_users * width), counts_(most_users) {}

  void draw(Index user, const float* probabilities, RandomStream& stream);

  Index capacity() const { return rows_.rows(); }
  const float* row(Index user) const { return rows_.row(user).data(); }
  const Column* on_begin(Index user) const { return on_.data() + user * rows_.cols(); }
  const Column* on_end(Index user) const { return on_begin(user) + counts_[user]; }

 private:
  RowMatrix rows_;
  std::vector<Column> on_;
  std::vector<Column> counts_;
};

struct Activation {
  Column unit;
  Column user;  // Within the batch.
};

// Samples the units whose block of kBlock, counted from zero, is `part` modulo `parts`.
class Sampler {
 public:
  static constexpr Index kBlock = 64;

  Sampler(const LazyRows& rows, Index part, int log2_parts, Index most_users, RandomStream stream);

  // Draws the next proposals anew. Call it whenever the units' ceilings have changed.
  void reschedule(std::span<const Column> units);

  // Replaces `out` with the units that are on, as of `step`, for the first `users` states. Each adds its weights to
  // its user's row of `inputs`, while they are at hand.
  void sample(const HiddenStates& hidden, Index users, Index step, std::vector<Activation>& out, RowMatrix& inputs);

  const std::vector<Column>& units() const { return units_; }

 private:
  static constexpr Index kTile = 4 * simd::kLanes;

  Index place_of(Column unit) const { return (unit / kBlock >> log2_parts_) * kBlock + unit % kBlock; }

  struct Sweep {
    const HiddenStates& hidden;
    Index users;
    Index step;
    std::vector<Activation>& out;
    RowMatrix& inputs;
  };

  inline float exponential();
  void find_hazards(std::span<const Column> units);
  inline void schedule(Column unit, float gap);
  inline void thin(Column unit, float hazard, const Sweep& sweep);
  void sample_tile(const Column* units, Index count, const Sweep& sweep);

  const LazyRows& rows_;
  Index part_;
  int log2_parts_;
  Index slots_;  // In a sweep: the most users of a batch.
  RandomStream stream_;
  std::int32_t next_sweep_ = 0;
  // For each place, the next proposal.
  std::vector<std::int32_t> due_sweep_;
  std::vector<std::int32_t> due_slot_;
  std::vector<Column> units_;
  std::vector<Column> thinned_;
  std::vector<Column> tiled_;
  std::vector<float> hazards_;
  Eigen::Array<float, 256, 1> exponentials_;  // Drawn ahead, a register at a time.
  Index exponentials_left_ = 0;
  RowMatrix tile_rows_;
  RowMatrix tile_columns_;
};

}  // namespace kithrec::rbm
