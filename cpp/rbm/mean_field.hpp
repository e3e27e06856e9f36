// Mean-field inference in SocialRBM-Deep (Nguyen and Lauw 2016, Eq. 16 and 17), and its derivative.
#pragma once

#include <span>
#include <vector>

#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec::rbm {

// The top units that exist for one user.
struct TopUnits {
  ConstMatrix all_weights;
  ConstMatrix all_biases;  // In the first column.
  std::span<const Column> units;

  Index size() const { return std::ssize(units); }
  const float* weights(Index j) const { return all_weights.row(units[j]); }
  float bias(Index j) const { return *all_biases.row(units[j]); }
};

// One user's means at every round: μ¹ ← σ(input + W²ᵀμ²), then μ² ← σ(W²μ¹ + bias).
class MeanField {
 public:
  // Where the caller writes the first μ².
  std::span<float> start(Index units);

  // Stops before `most_rounds` once a round changes nothing but the last bits.
  void run(const TopUnits& top, const float* input, Index factors, int most_rounds);

  const float* middle() const { return middle_after(rounds_); }
  const float* top() const { return top_after(rounds_); }

  // Given the derivatives of some function by the last μ¹ and μ², which it overwrites, adds those by the input and by
  // each unit's weights and bias.
  void back_propagate(const TopUnits& top, float* by_middle, float* by_top, float* by_input, Matrix by_weights,
                      float* by_biases) const;

 private:
  const float* middle_after(int round) const { return middles_.data() + (round - 1) * width_; }
  const float* top_after(int round) const { return tops_.data() + round * units_; }

  Index width_ = 0;
  Index units_ = 0;
  int rounds_ = 0;
  std::vector<float> middles_;
  std::vector<float> tops_;
};

// Replaces each row of `inputs` with its μ¹, from μ² = 0.5. Row u of `units` lists the top units that exist for u.
void infer(const Csr& units, ConstMatrix weights, const float* biases, Index factors, int rounds, Matrix inputs,
           const Team& team);

}  // namespace kithrec::rbm
