// Exact samples of the visible units given a batch of hidden states, without computing every probability.
//
// A unit is on for a user where a uniform level falls below its probability p. Nearly all levels are far too high, so
// p is computed only for the pairs that a bound on it proposes.
//
// Thinning: a unit is proposed for each user at a rate q that its ceiling puts above every p, with a level uniform
// below q. The proposals of a unit are a Bernoulli process over the users of sweep after sweep, so only the wait for
// the next one is kept.
//
// Tiles: a unit whose q is large gets a level for every user, and a close bound from its weights rounded to 16 bits.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/eigen_views.hpp"
#include "rbm/lazy_rows.hpp"

namespace kithrec::rbm {

// A batch of binary states: as rows, as bits, and as lists of the units that are on.
class HiddenStates {
 public:
  static constexpr Index kRun = 4;  // A list is padded to a multiple of this, with the unit one past the last.

  HiddenStates(Index most_users, Index width)
      : rows_(most_users, width),
        bits_(most_users * width / simd::kLanes),
        on_(most_users * (width + kRun)),
        counts_(most_users) {}

  void draw(Index user, const float* probabilities, RandomStream& stream);

  const float* row(Index user) const { return rows_.row(user).data(); }
  std::span<const Column> on(Index user) const {
    return std::span(on_).subspan(user * (rows_.cols() + kRun), counts_[user]);
  }

  // The sum of the weights of the user's units that are on.
  inline float dot(Index user, const float* weights) const;

 private:
  RowMatrix rows_;
  std::vector<std::uint16_t> bits_;  // A word for each packet of a row.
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

  Sampler(const LazyRows& rows, Index part, int log2_parts, RandomStream stream);

  // Call it whenever the units' ceilings have changed.
  void renew_hazards(std::span<const Column> units);

  // Replaces `out` with the units that are on, as of `step`, for the first `users` states. Each adds its weights to
  // its user's row of `inputs`, while they are at hand.
  void sample(const HiddenStates& hidden, Index users, Index step, std::vector<Activation>& out, RowMatrix& inputs);

  bool has(Column unit) const {
    return (static_cast<std::uint32_t>(unit) / kBlock & ((1 << log2_parts_) - 1)) == part_;
  }
  const std::vector<Column>& units() const { return units_; }

 private:
  static constexpr Index kTile = 64;
  static constexpr Index kWords = kTile / 2;
  static constexpr Index kQueued = 256;

  struct Sweep {
    const HiddenStates& hidden;
    Index users;
    Index step;
    std::vector<Activation>& out;
    RowMatrix& inputs;
  };

  // Proposals wait here, so that they are decided a register at a time, and no branch waits for an exponential.
  struct Queue {
    Index size = 0;
    float levels[kQueued] = {};
    float inputs[kQueued] = {};
    Column rows[kQueued];  // Of the tile.
    Column users[kQueued];
  };

  struct Draw {
    float uniform;
    float exponential;
  };

  Index place_of(Column unit) const { return (unit / kBlock >> log2_parts_) * kBlock + unit % kBlock; }

  void draw_ahead();
  inline Draw next_draw();
  void find_due(Index users);
  inline void read(const std::vector<Column>& units, Index j, Index row, Index step);
  inline void propose(Index row, Index user, float level, const Sweep& sweep);
  void decide(const Sweep& sweep);
  inline void thin(Index row, const Sweep& sweep);
  void round_tile(Index count, float* scales);
  void screen_tile(Index count, const Sweep& sweep);

  const LazyRows& rows_;
  Index part_;
  int log2_parts_;
  RandomStream stream_;
  // By place. A clock starts at minus an exponential draw, and gains the hazard with each user. At zero, it proposes.
  std::vector<float> hazards_;
  std::vector<float> clocks_;
  std::vector<Column> units_;
  std::vector<Column> thinned_;
  std::vector<Column> tiled_;
  Eigen::Array<float, 256, 1> uniforms_;
  Eigen::Array<float, 256, 1> exponentials_;
  Index draws_left_ = 0;
  Queue queue_;
  // The units at hand, with their weights and biases as of this step.
  Column tile_units_[kTile] = {};
  float tile_biases_[kTile] = {};
  RowMatrix tile_rows_;
  RowMatrix rounded_rows_;     // The bits of integers: row j plus 2¹⁶ times row kWords + j.
  RowMatrix rounded_columns_;  // Its transpose, and a row of zeros.
};

}  // namespace kithrec::rbm
