// A layer's weights, a row for each unit, under momentum and weight decay:
//   V ← m·V + rate·(gradient − decay·W),  W ← W + V.
// A step's gradient is zero for most rows. For those the rule is linear, so it is put off, and applied in closed form
// when the row is next needed.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "core/views.hpp"
#include "rbm/vectors.hpp"

namespace kithrec::rbm {

struct Schedule {
  float rate;
  float momentum;  // Below 1.
  float decay;     // Biases never decay.
};

struct Weights {
  enum Scalar { kBias, kBiasVelocity, kCeiling, kScalars };

  Matrix rows;     // A unit's weights, and then their velocities.
  Matrix scalars;  // A unit's Scalars. The ceiling bounds its input, for every state of the next layer, until its next
                   // update.
  Index* steps;    // How many steps each row has had.

  Index width() const { return rows.cols / 2; }
};

class LazyRows {
 public:
  LazyRows(const Weights& weights, const Schedule& schedule);

  Index size() const { return weights_.rows.rows; }
  Index width() const { return weights_.width(); }
  const float* row(Index unit) const { return weights_.rows.row(unit); }
  float bias(Index unit) const { return weights_.scalars.row(unit)[Weights::kBias]; }
  float ceiling(Index unit) const { return weights_.scalars.row(unit)[Weights::kCeiling]; }

  // If not, an idle weight swings past zero, and a ceiling holds for one step only.
  bool ceilings_last() const;

  EIGEN_ALWAYS_INLINE void prefetch(Index unit) const {
    const float* w = row(unit);
    const float* v = w + width();
    along<16>(width(), [&](Index k) { simd::prefetch(w + k, 1); });
    along<16>(width(), [&](Index k) { simd::prefetch(v + k, 1); });
    simd::prefetch(weights_.scalars.row(unit), 1);
    simd::prefetch(reinterpret_cast<const float*>(weights_.steps + unit), 1);
  }

  // Writes the row's weights as of `step` to `out`, and returns its bias then. The row itself is left alone.
  EIGEN_ALWAYS_INLINE float peek(Index unit, Index step, float* out) const {
    const Drift d = missed(unit, step);
    each_packet(unit, d, [&](Index k, simd::Packet weight, simd::Packet) { simd::store(out + k, weight); });
    return bias(unit) + d.bias_wv * weights_.scalars.row(unit)[Weights::kBiasVelocity];
  }

  // out += the row's weights as of `step`.
  EIGEN_ALWAYS_INLINE void add_to(Index unit, Index step, float* out) const {
    each_packet(unit, missed(unit, step), [&](Index k, simd::Packet weight, simd::Packet) {
      simd::store(out + k, simd::add(simd::load(out + k), weight));
    });
  }

  // Applies the idle steps that the row has missed before `step`.
  void catch_up(Index unit, Index step) const;

  // Catches up, takes step `step` with the gradient times `scale`, and renews the ceiling.
  void update(Index unit, Index step, const float* gradient, float bias_gradient, float scale) const;

  void renew_ceiling(Index unit) const;

 private:
  // Over some idle steps, W gains ww·W + wv·V, and V becomes vw·W + vv·V. For a bias, ww = vw = 0.
  struct Drift {
    float ww;
    float wv;
    float vw;
    float vv;
    float bias_wv;
    float bias_vv;
  };
  static Drift drift_over(const Schedule& schedule, std::uint64_t steps);

  Drift missed(Index unit, Index step) const {
    const std::uint64_t steps = static_cast<std::uint64_t>(step) - static_cast<std::uint64_t>(weights_.steps[unit]);
    return steps < short_drifts_.size() ? short_drifts_[steps] : drift_over(schedule_, steps);
  }

  // Calls body(k, weights, velocities) with the row as it is after the drift.
  template <class Body>
  EIGEN_ALWAYS_INLINE void each_packet(Index unit, const Drift& d, Body&& body) const {
    using namespace simd;
    const Index n = width();
    const float* w = row(unit);
    const float* v = w + n;
    const Packet ww = broadcast(d.ww);
    const Packet wv = broadcast(d.wv);
    const Packet vw = broadcast(d.vw);
    const Packet vv = broadcast(d.vv);
    along(n, [&](Index k) {
      const Packet weight = load(w + k);
      const Packet velocity = load(v + k);
      body(k, add(weight, madd(ww, weight, mul(wv, velocity))), madd(vw, weight, mul(vv, velocity)));
    });
  }

  void drift_bias(Index unit, const Drift& d) const;
  void set_ceiling(Index unit, simd::Packet positive_weights, simd::Packet positive_velocities) const;

  Weights weights_;
  Schedule schedule_;
  float reach_;  // m / (1 − m): how far a velocity of 1 carries an idle weight.
  std::array<Drift, 128> short_drifts_;
};

// The terms of one step's gradient, gathered by row. Several lists may share `heads` if their rows differ.
class GradientTerms {
 public:
  // `heads` has -1 for each row, and does again after every row has been applied.
  explicit GradientTerms(Index* heads) : heads_(heads) {}

  // `vector` is read only when the row is applied.
  EIGEN_ALWAYS_INLINE void add(Column unit, const float* vector, float bias) {
    if (size_ == std::ssize(terms_)) grow();
    const Index next = std::exchange(heads_[unit], size_);
    terms_[size_++] = {vector, next, bias};
    touched_[touched_size_] = unit;
    touched_size_ += next < 0;  // A branch here could not be predicted.
  }

  std::span<const Column> touched() const { return std::span(touched_).first(touched_size_); }

  void prefetch(Column unit) const { simd::prefetch(reinterpret_cast<const float*>(heads_ + unit), 1); }

  // Updates a touched row with the sum of its terms. `scratch` has room for a row.
  void apply(Column unit, const LazyRows& rows, Index step, float scale, float* scratch) const;

  void clear() { size_ = touched_size_ = 0; }

 private:
  struct Term {
    const float* vector;
    Index next;
    float bias;
  };

  void grow();

  Index* heads_;
  Index size_ = 0;
  Index touched_size_ = 0;
  std::vector<Term> terms_;
  std::vector<Column> touched_;
};

}  // namespace kithrec::rbm
