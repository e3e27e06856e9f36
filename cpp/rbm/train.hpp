// Epochs of contrastive divergence for the models of Nguyen and Lauw 2016. Equation numbers are theirs.
#pragma once

#include <optional>
#include <span>

#include "core/parallel.hpp"
#include "rbm/lazy_rows.hpp"
#include "rbm/top_layer.hpp"

namespace kithrec::rbm {

struct Epoch {
  std::span<const Column> users;  // In the order to visit them.
  Index batch_size;               // At most; the batches differ in size by one user or none.
  Schedule schedule;
  int gibbs_steps;  // The n of CD-n.
  std::uint64_t seed;
  Index* step;  // The steps taken so far. It rises as each batch ends.
};

// The K units that every user shares.
struct Middle {
  Index factors;
  Matrix bias;  // Two rows: the biases and their velocities.
  Sparsity sparsity;
};

struct Top {
  Weights weights;
  Csr units;  // For each user, the units that exist.
  Sparsity sparsity;
  int mean_field_rounds;
};

// With no top layer, an RBM over the rows of `data` (Eq. 1 to 11); with one, SocialRBM-Deep (Eq. 13 to 17).
// `input_scale` multiplies the visible units' input to the middle layer: 2 when pretraining, for the missing top.
void train(const Csr& data, const Weights& visible, float input_scale, const Middle& middle,
           const std::optional<Top>& top, const Epoch& epoch, const Team& team);

// An RBM whose visible units are the middle layer, observed as `activations`. The top's input to them is doubled.
void pretrain_top(ConstMatrix activations, const Middle& middle, const Top& top, const Epoch& epoch, const Team& team);

// Each unit's weights and bias as of `step`.
void read_out(const Weights& weights, const Schedule& schedule, Index step, Matrix out, float* biases,
              const Team& team);

}  // namespace kithrec::rbm
