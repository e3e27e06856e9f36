// Numbers in IEEE half precision, held as their bits.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/simd.hpp"

namespace kithrec::blend {

using Half = std::uint16_t;

// A number past the range becomes its end.
inline Half to_half(float value) {
  constexpr float kLargest = 65504;
  return Eigen::numext::bit_cast<Half>(Eigen::half(std::clamp(value, -kLargest, kLargest)));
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
