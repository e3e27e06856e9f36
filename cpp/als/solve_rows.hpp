// One half-epoch of weighted matrix factorisation (Hu, Koren and Volinsky 2008).
#pragma once

#include "core/packed.hpp"
#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec::als {

// For each row u, the x that minimises Σ_i c_ui (p_ui − x·y_i)² + λ_u |x|², that is, the solution of
//   (YᵀY + λ_u I + Σ_stored (c_ui − 1) y_i y_iᵀ) x = Σ_stored c_ui p_ui y_i + pull_u.
// Y is given in a basis where YᵀY is diagonal, so a product with the matrix costs (entries × factors), with no
// factors².
struct Problem {
  Csr confidence;         // +c for a like (p = 1) and −c for a dislike (p = 0), with c > 0.
  ConstFactors fixed;     // Y, padded to a multiple of simd::kFactorMultiple.
  const float* gram;      // The diagonal of YᵀY.
  const float* ridge;     // λ_u > 0
  ConstMatrix pull = {};  // Zero where it has no data. A row with no like is set to zero whatever its pull.
};

// A row with a confidence above 1,000 is ill-conditioned, and gets up to ten times the steps.
struct SolverOptions {
  int steps;         // The most conjugate-gradient steps for a row.
  float tolerance;   // A row stops once its residual is this share of its solution, both in the preconditioner's norm.
  float relaxation;  // A row moves this multiple of the way to its solution. Below 2, the loss cannot rise.
};

// `solution` holds the starting point, and receives the result. It needs no padding.
void solve_rows(const Problem& problem, const SolverOptions& options, Factors solution, const Team& team);

}  // namespace kithrec::als
