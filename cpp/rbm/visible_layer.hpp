// The visible units' share of one step of contrastive divergence. Its cost follows the units that are on.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/parallel.hpp"
#include "rbm/sampler.hpp"

namespace kithrec::rbm {

// Units are dealt into parts by their number alone, and the parts' sums are added in order, so that the result does
// not depend on the threads.
class VisibleLayer {
 public:
  VisibleLayer(const Weights& weights, const Schedule& schedule, Index most_users, std::uint64_t seed, Index step,
               const Team& team);

  // Sets the units to the given rows of `data`. The gradient will gain row u of `terms` for each unit on for user u.
  void clamp(const Csr& data, std::span<const Column> users, Index step, ConstMatrix terms);

  // Samples the units. The same goes for `terms`, if it has rows; the bias then counts against the data's.
  void sample(const HiddenStates& hidden, Index users, Index step, ConstMatrix terms);

  // out += scale · Wᵀx, for the user's units as they were last clamped or sampled.
  void add_input(Index user, float scale, float* out) const;

  void update(Index step, float scale);

  // The team, or one thread where the layer is too small to gain from more.
  const Team& team() const { return team_; }

  template <class Body>
  void each_activation(Body&& body) const {
    for (const auto& part : parts_) std::ranges::for_each(part->active, body);
  }

 private:
  struct alignas(64) Part {
    Sampler sampler;
    GradientTerms terms;
    std::vector<Activation> active;
    RowMatrix inputs;
    Eigen::VectorXf scratch;
  };

  template <class Body>
  void each_part(Body&& body);

  EIGEN_ALWAYS_INLINE void prefetch(const Part& part, Column unit) const {
    rows_.prefetch(unit);
    part.terms.prefetch(unit);
  }

  LazyRows rows_;
  int log2_parts_;
  Team team_;
  std::size_t turn_ = 0;
  std::vector<Index> heads_;
  std::vector<std::unique_ptr<Part>> parts_;
};

}  // namespace kithrec::rbm
