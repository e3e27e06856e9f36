// The top layer of SocialRBM-Deep during one step. Each user of the batch has entries for the units that exist for
// them.
#pragma once

#include <span>
#include <vector>

#include "core/parallel.hpp"
#include "rbm/lazy_rows.hpp"
#include "rbm/mean_field.hpp"

namespace kithrec::rbm {

// The objective loses penalty · Σ_units (target − mean activation)².
struct Sparsity {
  float target;
  float penalty;

  // The derivative by one of the `count` activations behind `mean`. Gradients are sums over a batch, so it is times
  // `users`.
  float slope(float mean, Index count, Index users) const {
    return 2 * penalty * (target - mean) * static_cast<float>(users) / static_cast<float>(count);
  }
};

class TopLayer {
 public:
  // One user's entries.
  struct Entries : TopUnits {
    float* means;   // Given the data.
    float* slopes;  // Of the penalty, by each mean.
    float* states;  // In the chain.
    Matrix by_weights;
    float* by_biases;

    // Adds the statistics of unit j at `activation`, beside the layer below at `below`.
    void count(Index j, float activation, const float* below) const {
      add_scaled(activation, below, by_weights.row(j), by_weights.cols);
      by_biases[j] += activation;
    }

    float probability(Index j, const float* below) const {
      return sigmoid(bias(j) + dot(weights(j), below, by_weights.cols));
    }

    // Draws the states given the layer below.
    void draw(const float* below, RandomStream& stream) const {
      for (Index j = 0; j < size(); ++j) states[j] = stream.uniform() < probability(j, below) ? 1.0f : 0.0f;
    }

    // out += scale · Wᵀ · states
    void add_input(float scale, float* out) const {
      for (Index j = 0; j < size(); ++j) {
        if (states[j] != 0) add_scaled(scale, weights(j), out, by_weights.cols);
      }
    }

    void clear_gradient() const {
      std::fill_n(by_weights.data, by_weights.rows * by_weights.cols, 0.0f);
      std::fill_n(by_biases, size(), 0.0f);
    }
  };

  TopLayer(const Weights& weights, const Schedule& schedule, const Csr& units);

  void begin(std::span<const Column> users, Index step);
  Entries of(Index user);

  // From `means`, averaged for each unit over the users for whom it exists.
  void find_slopes(const Sparsity& sparsity);

  void update(Index step, float scale, const Team& team);

 private:
  struct UnitTotals {
    float sum = 0;
    Index count = 0;
  };

  Weights weights_;
  LazyRows rows_;
  Csr units_;
  std::vector<Index> heads_;
  std::vector<Index> offsets_;
  std::vector<UnitTotals> tallies_;
  GradientTerms terms_;
  std::vector<Column> entry_units_;
  std::vector<float> means_;
  std::vector<float> slopes_;
  std::vector<float> states_;
  std::vector<float> by_weights_;
  std::vector<float> by_biases_;
};

}  // namespace kithrec::rbm
