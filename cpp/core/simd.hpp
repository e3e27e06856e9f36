// The widest float register of the instruction set being built, through Eigen's portable packet layer.
#pragma once

#include <Eigen/Core>

#include "core/views.hpp"

// GCC warns whenever a register type is a template's argument.
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif

namespace kithrec::simd {

using Packet = Eigen::internal::packet_traits<float>::type;
inline constexpr Index kLanes = Eigen::internal::packet_traits<float>::size;

// Rows of factors are padded with zeros to a multiple of this, so that no loop needs a tail.
inline constexpr Index kFactorMultiple = kLanes < 8 ? 8 : kLanes;

EIGEN_ALWAYS_INLINE Packet load(const float* from) { return Eigen::internal::ploadu<Packet>(from); }
EIGEN_ALWAYS_INLINE void store(float* to, Packet value) { Eigen::internal::pstoreu(to, value); }
EIGEN_ALWAYS_INLINE Packet broadcast(float value) { return Eigen::internal::pset1<Packet>(value); }
EIGEN_ALWAYS_INLINE Packet zero() { return broadcast(0.0f); }
EIGEN_ALWAYS_INLINE Packet add(Packet a, Packet b) { return Eigen::internal::padd(a, b); }
EIGEN_ALWAYS_INLINE Packet mul(Packet a, Packet b) { return Eigen::internal::pmul(a, b); }
EIGEN_ALWAYS_INLINE Packet div(Packet a, Packet b) { return Eigen::internal::pdiv(a, b); }
EIGEN_ALWAYS_INLINE Packet min(Packet a, Packet b) { return Eigen::internal::pmin(a, b); }
EIGEN_ALWAYS_INLINE Packet max(Packet a, Packet b) { return Eigen::internal::pmax(a, b); }
EIGEN_ALWAYS_INLINE float sum(Packet a) { return Eigen::internal::predux(a); }

// a·b + c, fused where the instruction set can.
EIGEN_ALWAYS_INLINE Packet madd(Packet a, Packet b, Packet c) { return Eigen::internal::pmadd(a, b, c); }

EIGEN_ALWAYS_INLINE bool any_at_least(Packet a, float threshold) {
  return Eigen::internal::predux_any(Eigen::internal::pcmp_le(broadcast(threshold), a));
}

// Bit j says whether lane j is at least the threshold.
EIGEN_ALWAYS_INLINE unsigned lanes_at_least(Packet a, float threshold) {
#if defined(EIGEN_VECTORIZE_AVX512)
  return _mm512_cmp_ps_mask(a, broadcast(threshold), _CMP_GE_OQ);
#elif defined(EIGEN_VECTORIZE_AVX)
  return _mm256_movemask_ps(_mm256_cmp_ps(a, broadcast(threshold), _CMP_GE_OQ));
#else
  if (!any_at_least(a, threshold)) return 0;
  float lanes[kLanes];
  store(lanes, a);
  unsigned bits = 0;
  for (Index j = 0; j < kLanes; ++j) bits |= unsigned{lanes[j] >= threshold} << j;
  return bits;
#endif
}

EIGEN_ALWAYS_INLINE Packet load_as_floats(const std::int32_t* from) {
  using namespace Eigen::internal;
  using Integers = unpacket_traits<Packet>::integer_packet;
  return pcast<Integers, Packet>(ploadu<Integers>(from));
}

EIGEN_ALWAYS_INLINE bool any_below(Packet a, float threshold) {
  return Eigen::internal::predux_any(Eigen::internal::pcmp_lt(a, broadcast(threshold)));
}

// exp(−z), with z held within ±80: 2ⁿ times a Taylor polynomial of what is left. NaN stays NaN.
EIGEN_ALWAYS_INLINE Packet exp_minus(Packet z) {
  using namespace Eigen::internal;
  using Integers = unpacket_traits<Packet>::integer_packet;
  constexpr float kLog2E = 1.44269504f;
  constexpr float kLn2 = 0.693147181f;
  const Packet shift = broadcast(0x1.8p23f + 127);  // Adding it rounds, and leaves n + 127 in the low bits.
  z = min(max(z, broadcast(-80)), broadcast(80));
  const Packet shifted = madd(z, broadcast(-kLog2E), shift);
  const Packet rest = psub(mul(psub(shifted, shift), broadcast(-kLn2)), z);
  Packet power = broadcast(1.0f / 720);
  for (const float term : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f})
    power = madd(power, rest, broadcast(term));
  return mul(power, preinterpret<Packet>(plogical_shift_left<23>(preinterpret<Integers>(shifted))));
}

// Of kLanes by kLanes floats.
EIGEN_ALWAYS_INLINE void transpose_block(const float* from, Index from_stride, float* to, Index to_stride) {
  Eigen::internal::PacketBlock<Packet, kLanes> block;
  for (Index j = 0; j < kLanes; ++j) block.packet[j] = load(from + j * from_stride);
  Eigen::internal::ptranspose(block);
  for (Index j = 0; j < kLanes; ++j) store(to + j * to_stride, block.packet[j]);
}

// The sum of each of four packets.
EIGEN_ALWAYS_INLINE Eigen::Array4f sum4(const Packet* parts) {
  Eigen::Array4f out;
#if defined(EIGEN_VECTORIZE_AVX512)
  const auto pairs = [](Packet a, Packet b) { return add(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b)); };
  const Packet first = pairs(parts[0], parts[1]);
  const Packet second = pairs(parts[2], parts[3]);
  const Packet quarters = add(_mm512_shuffle_ps(first, second, 0x44), _mm512_shuffle_ps(first, second, 0xee));
  const __m256 halves = _mm256_add_ps(_mm512_castps512_ps256(quarters), _mm512_extractf32x8_ps(quarters, 1));
  _mm_storeu_ps(out.data(), _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1)));
#elif defined(EIGEN_VECTORIZE_AVX)
  const __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(parts[0], parts[1]), _mm256_hadd_ps(parts[2], parts[3]));
  _mm_storeu_ps(out.data(), _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1)));
#else
  for (int i = 0; i < 4; ++i) out[i] = sum(parts[i]);
#endif
  return out;
}

EIGEN_ALWAYS_INLINE void prefetch(const float* from, Index count) {
  constexpr Index kFloatsPerLine = 16;
  for (Index k = 0; k < count; k += kFloatsPerLine) {
#ifdef __GNUC__
    __builtin_prefetch(from + k);
    __asm__ volatile("");  // Or GCC deletes the loop as having no effect.
#else
    Eigen::internal::prefetch(from + k);
#endif
  }
}

}  // namespace kithrec::simd

#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
