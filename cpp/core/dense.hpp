// Dense linear algebra on tall matrices, with the same bits at any thread count.
#pragma once

#include <cstdint>

#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec {

// out = tallᵀ · tall
void gram(ConstMatrix tall, Matrix out, const Team& team);

// out = tall · small. `out` may be `tall` itself.
void multiply(ConstMatrix tall, ConstMatrix small, Matrix out, const Team& team);

// symmetric = vectors · diag(values) · vectorsᵀ, with the values falling. The input must be finite.
void eigenbasis(ConstMatrix symmetric, float* values, Matrix vectors);

// Independent draws from [-1, 1).
void fill_uniform(Matrix out, std::uint64_t seed, const Team& team);

}  // namespace kithrec
