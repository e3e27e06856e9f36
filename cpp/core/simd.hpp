// The widest float register of the instruction set being built, through Eigen's portable packet layer.
#pragma once

#include <Eigen/Core>

#include "core/views.hpp"

namespace kithrec::simd {

using Packet = Eigen::internal::packet_traits<float>::type;
inline constexpr Index kLanes = Eigen::internal::packet_traits<float>::size;

EIGEN_ALWAYS_INLINE Packet load(const float* from) { return Eigen::internal::ploadu<Packet>(from); }
EIGEN_ALWAYS_INLINE void store(float* to, Packet value) { Eigen::internal::pstoreu(to, value); }
EIGEN_ALWAYS_INLINE Packet broadcast(float value) { return Eigen::internal::pset1<Packet>(value); }
EIGEN_ALWAYS_INLINE Packet zero() { return broadcast(0.0f); }
EIGEN_ALWAYS_INLINE Packet add(Packet a, Packet b) { return Eigen::internal::padd(a, b); }
EIGEN_ALWAYS_INLINE Packet mul(Packet a, Packet b) { return Eigen::internal::pmul(a, b); }
EIGEN_ALWAYS_INLINE Packet max(Packet a, Packet b) { return Eigen::internal::pmax(a, b); }
EIGEN_ALWAYS_INLINE float sum(Packet a) { return Eigen::internal::predux(a); }

// a·b + c, fused where the instruction set can.
EIGEN_ALWAYS_INLINE Packet madd(Packet a, Packet b, Packet c) { return Eigen::internal::pmadd(a, b, c); }

EIGEN_ALWAYS_INLINE bool any_at_least(Packet a, float threshold) {
  return Eigen::internal::predux_any(Eigen::internal::pcmp_le(broadcast(threshold), a));
}

// out[i] = sum(parts[i]), for four packets.
EIGEN_ALWAYS_INLINE void sum4(const Packet* parts, float* out) {
#if defined(EIGEN_VECTORIZE_AVX) && !defined(EIGEN_VECTORIZE_AVX512)
  const __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(parts[0], parts[1]), _mm256_hadd_ps(parts[2], parts[3]));
  _mm_storeu_ps(out, _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1)));
#else
  for (int i = 0; i < 4; ++i) out[i] = sum(parts[i]);
#endif
}

EIGEN_ALWAYS_INLINE void prefetch(const float* from, Index count) {
  constexpr Index kFloatsPerLine = 16;
  for (Index k = 0; k < count; k += kFloatsPerLine) Eigen::internal::prefetch(from + k);
}

}  // namespace kithrec::simd
