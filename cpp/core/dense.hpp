// Dense linear algebra on tall matrices, with the same bits at any thread count.
#pragma once

#include <cstdint>

#include "core/packed.hpp"
#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec {

// out = tallᵀ · tall
void gram(ConstFactors tall, Matrix out, const Team& team);

// out = tall · small. `out` may be `tall` itself. Columns of `tall` past the rows of `small` are ignored, and those of
// `out` past its columns become zero.
void multiply(ConstFactors tall, ConstMatrix small, Factors out, const Team& team);

// The same two, from operands that may be rounded to 16-bit integers, where the CPU multiplies those faster. An element
// of a product is then right to about 2e-5 of its two vectors' norms, which is far finer than packed factors are.
// A vector whose squared norm overflows gives NaN, and one whose squared norm underflows gives zero.
void rough_gram(ConstFactors tall, Matrix out, const Team& team);
void rough_multiply(ConstFactors tall, ConstMatrix small, Factors out, const Team& team);

// symmetric = vectors · diag(values) · vectorsᵀ, with the values falling. The input must be finite.
void eigenbasis(ConstMatrix symmetric, float* values, Matrix vectors);

// Independent draws from [-size, size) in the first `columns`, and zeros in the rest.
void fill_uniform(Factors out, Index columns, float size, std::uint64_t seed, const Team& team);

}  // namespace kithrec
