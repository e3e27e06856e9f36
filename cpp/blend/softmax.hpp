// The listwise softmax loss of each user, and its first two derivatives by that user's weights.
//
// With scores s = offset + features · weights over a user's candidates, p = softmax(s) and targets t that sum to T,
// the loss is −Σ t log p, its gradient Σ (T·p − t) f, and its Hessian T times the covariance of f under p.
#pragma once

#include "blend/halves.hpp"
#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec::blend {

struct Candidates {
  const Index* indptr;         // Where each user's candidates start.
  Dense<const Half> features;  // Candidates × signals, padded to a multiple of kFactorMultiple.
  const float* offsets;
  const float* targets;
};

struct Derivatives {
  double* losses;    // For each user.
  Matrix gradients;  // A row for each user.
  Matrix hessians;   // Row k is Σ factors[user, k] · the user's Hessian, which is signals × signals, flattened.
};

// Writes features · weights for each candidate.
void score_candidates(const Candidates& candidates, ConstMatrix weights, float* out, const Team& team);

// `factors` may have no columns, which spares most of the work.
void softmax_derivatives(const Candidates& candidates, ConstMatrix weights, ConstMatrix factors, const Derivatives& out,
                         const Team& team);

}  // namespace kithrec::blend
