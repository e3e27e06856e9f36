// The E-step of exposure matrix factorisation (Liang, Charlin, McInerney and Blei 2016).
#pragma once

#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec::als {

// A pair that is not stored, with score s = x·y, was exposed with probability
//   p(s) = o·e / (o·e + 1),  e = exp(−precision·s² / 2),  o = row_odds · column_odds.
// The prior belongs to the items, so one of the two arrays of odds is all ones.
struct Exposure {
  Csr likes;          // Each row sorted. The values are not read.
  ConstMatrix rows;   // X
  ConstMatrix fixed;  // Y
  const float* row_odds;
  const float* column_odds;
  const float* column_weights;  // w: how many columns each one stands for.
  float precision;
};

// For each row, over the pairs that are not stored:
//   pull = Σ w·(p(0) − p(s))·s·y,  shortfall = Σ w·(p(0) − p(s)).
// It visits every pair, in tiles that stay in the cache, and keeps none of them.
void exposure_step(const Exposure& problem, Matrix pull, double* shortfall, const Team& team);

}  // namespace kithrec::als
