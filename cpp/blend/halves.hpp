// Numbers in IEEE half precision, held as their bits.
#pragma once

#include <cstdint>

#include "core/simd.hpp"

namespace kithrec::blend {

using Half = std::uint16_t;

// A number past the range becomes its end.
inline void to_halves(const float* from, Index count, Half* to) {
  const auto held = Eigen::ArrayXf::Map(from, count).min(65504.0f).max(-65504.0f);
  Eigen::Array<Eigen::half, Eigen::Dynamic, 1>::Map(reinterpret_cast<Eigen::half*>(to), count) =
      held.cast<Eigen::half>();
}

// `count` is a multiple of kFactorMultiple.
inline void from_halves(const Half* from, Index count, float* to) {
#ifdef __F16C__
  for (Index k = 0; k < count; k += 8)
    _mm256_storeu_ps(to + k, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + k))));
#else
  for (Index k = 0; k < count; ++k) to[k] = static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(from[k]));
#endif
}

}  // namespace kithrec::blend
