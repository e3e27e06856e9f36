#include "rbm/lazy_rows.hpp"

namespace kithrec::rbm {

using namespace simd;

LazyRows::LazyRows(const Weights& weights, const Schedule& schedule)
    : weights_(weights), schedule_(schedule), reach_(schedule.momentum / (1 - schedule.momentum)) {
  for (std::size_t steps = 0; steps < short_drifts_.size(); ++steps) short_drifts_[steps] = drift_over(schedule, steps);
}

bool LazyRows::ceilings_last() const {
  return schedule_.rate * schedule_.decay <= std::pow(1 - std::sqrt(schedule_.momentum), 2);
}

LazyRows::Drift LazyRows::drift_over(const Schedule& schedule, std::uint64_t steps) {
  const double m = schedule.momentum;
  const double pull = static_cast<double>(schedule.rate) * schedule.decay;
  Eigen::Matrix2d power = Eigen::Matrix2d::Identity();
  Eigen::Matrix2d square{{1 - pull, m}, {-pull, m}};
  for (std::uint64_t left = steps; left; left >>= 1, square *= square) {
    if (left & 1) power *= square;
  }
  power(0, 0) -= 1;
  const Eigen::Matrix2f p = power.cast<float>();
  const double kept = std::pow(m, static_cast<double>(steps));
  return {p(0, 0), p(0, 1), p(1, 0), p(1, 1), static_cast<float>(m * (1 - kept) / (1 - m)), static_cast<float>(kept)};
}

void LazyRows::drift_bias(Index unit, const Drift& d) const {
  float* scalars = weights_.scalars.row(unit);
  scalars[Weights::kBias] += d.bias_wv * scalars[Weights::kBiasVelocity];
  scalars[Weights::kBiasVelocity] *= d.bias_vv;
}

void LazyRows::catch_up(Index unit, Index step) const {
  if (weights_.steps[unit] == step) return;
  const Drift d = missed(unit, step);
  float* w = weights_.rows.row(unit);
  float* v = w + width();
  each_packet(unit, d, [&](Index k, Packet weight, Packet velocity) {
    store(w + k, weight);
    store(v + k, velocity);
  });
  drift_bias(unit, d);
  weights_.steps[unit] = step;
}

// The rule is linear, so a step is an idle one, and then rate·gradient more in both the velocity and the weight.
void LazyRows::update(Index unit, Index step, const float* gradient, float bias_gradient, float scale) const {
  const Drift d = missed(unit, step + 1);
  const float rate = schedule_.rate * scale;
  const Packet rates = broadcast(rate);
  float* w = weights_.rows.row(unit);
  float* v = w + width();
  Packet positive_weights = zero();
  Packet positive_velocities = zero();
  each_packet(unit, d, [&](Index k, Packet weight, Packet velocity) {
    const Packet push = load(gradient + k);
    velocity = madd(rates, push, velocity);
    weight = madd(rates, push, weight);
    store(v + k, velocity);
    store(w + k, weight);
    positive_weights = add(positive_weights, max(weight, zero()));
    positive_velocities = add(positive_velocities, max(velocity, zero()));
  });
  float* scalars = weights_.scalars.row(unit);
  scalars[Weights::kBias] += d.bias_wv * scalars[Weights::kBiasVelocity] + rate * bias_gradient;
  scalars[Weights::kBiasVelocity] = d.bias_vv * scalars[Weights::kBiasVelocity] + rate * bias_gradient;
  weights_.steps[unit] = step + 1;
  set_ceiling(unit, positive_weights, positive_velocities);
}

void LazyRows::renew_ceiling(Index unit) const {
  Packet positive_weights = zero();
  Packet positive_velocities = zero();
  each_packet(unit, short_drifts_[0], [&](Index, Packet weight, Packet velocity) {
    positive_weights = add(positive_weights, max(weight, zero()));
    positive_velocities = add(positive_velocities, max(velocity, zero()));
  });
  set_ceiling(unit, positive_weights, positive_velocities);
}

// An idle weight is always α·W + β·V, with 0 ≤ α ≤ 1 and 0 ≤ β ≤ c = m / (1 − m). So whichever units of the next layer
// are on, the input stays below a + c·v⁺ + Σ_k (W_k⁺ + c·V_k⁺).
void LazyRows::set_ceiling(Index unit, Packet positive_weights, Packet positive_velocities) const {
  constexpr float kRoundingSlack = 1e-3f;
  float* scalars = weights_.scalars.row(unit);
  const float rise = sum(madd(broadcast(reach_), positive_velocities, positive_weights)) +
                     reach_ * std::max(scalars[Weights::kBiasVelocity], 0.0f);
  scalars[Weights::kCeiling] = scalars[Weights::kBias] + rise + kRoundingSlack * (1 + rise);
}

void GradientTerms::grow() {
  terms_.resize(2 * terms_.size() + 1024);
  touched_.resize(terms_.size());
}

void GradientTerms::apply(Column unit, const LazyRows& rows, Index step, float scale, float* scratch) const {
  const Term* term = &terms_[std::exchange(heads_[unit], -1)];
  if (term->next < 0) return rows.update(unit, step, term->vector, term->bias, scale);
  float bias = term->bias;
  for (const float* sum = term->vector; term->next >= 0; sum = scratch) {
    term = &terms_[term->next];
    const float* more = term->vector;
    along(rows.width(), [&](Index k) { store(scratch + k, simd::add(load(sum + k), load(more + k))); });
    bias += term->bias;
  }
  rows.update(unit, step, scratch, bias, scale);
}

}  // namespace kithrec::rbm
