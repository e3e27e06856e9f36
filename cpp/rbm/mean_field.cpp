#include "rbm/mean_field.hpp"

#include "core/sparse.hpp"
#include "rbm/vectors.hpp"

namespace kithrec::rbm {

std::span<float> MeanField::start(Index units) {
  units_ = units;
  tops_.resize(units);
  return tops_;
}

void MeanField::run(const TopUnits& top, const float* input, Index factors, int most_rounds) {
  constexpr float kSettled = 1e-6f;
  width_ = top.all_weights.cols;
  float change = 1;
  for (rounds_ = 0; rounds_ < most_rounds && change > kSettled; ++rounds_) {
    middles_.resize((rounds_ + 1) * width_);
    tops_.resize((rounds_ + 2) * units_);
    float *middle = middles_.data() + rounds_ * width_, *before = tops_.data() + rounds_ * units_,
          *after = before + units_;

    std::copy_n(input, width_, middle);
    for (Index j = 0; j < units_; ++j) add_scaled(before[j], top.weights(j), middle, width_);
    sigmoid(middle, middle, factors, width_);
    for (Index j = 0; j < units_; ++j) after[j] = top.bias(j) + dot(top.weights(j), middle, width_);
    change = 0;
    for (Index j = 0; j < units_; ++j) {
      after[j] = sigmoid(after[j]);
      change = std::max(change, std::abs(after[j] - before[j]));
    }
  }
}

void MeanField::back_propagate(const TopUnits& top, float* by_middle, float* by_top, float* by_input, Matrix by_weights,
                               float* by_biases) const {
  for (int round = rounds_; round >= 1; --round) {
    const float* middle = middle_after(round);
    const float* after = top_after(round);
    const float* before = top_after(round - 1);
    for (Index j = 0; j < units_; ++j) {
      by_top[j] *= after[j] * (1 - after[j]);
      by_biases[j] += by_top[j];
      add_scaled(by_top[j], top.weights(j), by_middle, width_);
    }
    for (Index k = 0; k < width_; ++k) by_middle[k] *= middle[k] * (1 - middle[k]);
    add_scaled(1, by_middle, by_input, width_);
    for (Index j = 0; j < units_; ++j) {
      add_scaled(by_top[j], middle, by_weights.row(j), width_);
      add_scaled(before[j], by_middle, by_weights.row(j), width_);
      by_top[j] = dot(top.weights(j), by_middle, width_);
    }
    std::fill_n(by_middle, width_, 0.0f);
  }
}

void infer(const Csr& units, ConstMatrix weights, const float* biases, Index factors, int rounds, Matrix inputs,
           const Team& team) {
  parallel_for(team, inputs.rows, rows_per_task(units), [&](Index begin, Index end, int) {
    MeanField field;
    for (Index user = begin; user < end; ++user) {
      const TopUnits top{weights, {biases, weights.rows, 1, 1}, units.row(user)};
      std::ranges::fill(field.start(top.size()), 0.5f);
      field.run(top, inputs.row(user), factors, rounds);
      std::copy_n(field.middle(), inputs.cols, inputs.row(user));
    }
  });
}

}  // namespace kithrec::rbm
