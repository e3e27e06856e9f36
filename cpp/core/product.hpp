// The inner loops of every dense product. The left side is read in place, one broadcast at a time, so the tall
// matrices that kithrec multiplies are never packed.
#pragma once

#include "core/simd.hpp"

namespace kithrec::simd {

// With AVX-512's 32 registers a tile of sums takes 24, and otherwise 12 of 16.
inline constexpr int kProductRows = kLanes == 16 ? 6 : 4;
inline constexpr int kProductPackets = kLanes == 16 ? 4 : 3;
inline constexpr Index kProductWidth = kProductPackets * kLanes;

// Most CPUs with AVX-512 multiply pairs of 16-bit integers twice as fast as floats. Such a pair travels as a float.
#if defined(EIGEN_VECTORIZE_AVX512) && defined(__GNUC__)
inline bool has_whole_products() { return __builtin_cpu_supports("avx512vnni"); }

EIGEN_ALWAYS_INLINE Packet whole_madd(Packet a, Packet b, Packet c) {
  __asm__("vpdpwssd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;
}

EIGEN_ALWAYS_INLINE Packet whole_pairs(Packet low, Packet high) {
  const __m512i upper = _mm512_slli_epi32(_mm512_cvtps_epi32(high), 16);
  return _mm512_castsi512_ps(_mm512_mask_blend_epi16(0xaaaaaaaa, _mm512_cvtps_epi32(low), upper));
}

EIGEN_ALWAYS_INLINE Packet whole_as_floats(Packet sums) { return _mm512_cvtepi32_ps(_mm512_castps_si512(sums)); }
#else
constexpr bool has_whole_products() { return false; }
inline Packet whole_madd(Packet, Packet, Packet) { return zero(); }
inline Packet whole_pairs(Packet, Packet) { return zero(); }
inline Packet whole_as_floats(Packet) { return zero(); }
#endif

// out[i][j] (+)= Σ_d left[i·across + d·along] · right[d][j]. The sum is in order of d, whatever the shapes.
struct Product {
  const float* left;
  Index across;
  Index along;
  ConstMatrix right;  // Its width is a multiple of kLanes, up to kProductWidth.
  Matrix out;
  // Only for a whole product, whose sides hold pairs of integers: out[i][j] is in units of
  // row_units[i]·column_units[j].
  const float* row_units = nullptr;
  const float* column_units = nullptr;
};

template <bool adds, bool whole, int rows, int packets>
EIGEN_ALWAYS_INLINE void product_tile(const Product& p, Index first) {
  Packet sums[rows][packets];
  for (auto& line : sums)
    for (Packet& one : line) one = zero();
  const float* left = p.left + first * p.across;
  const float* right = p.right.data;
  for (Index d = 0; d < p.right.rows; ++d) {
    Packet from[packets];
    for (int k = 0; k < packets; ++k) from[k] = load(right + d * p.right.stride + k * kLanes);
    for (int i = 0; i < rows; ++i) {
      const Packet scalar = broadcast(left[i * p.across + d * p.along]);
      for (int k = 0; k < packets; ++k)
        sums[i][k] = whole ? whole_madd(scalar, from[k], sums[i][k]) : madd(scalar, from[k], sums[i][k]);
    }
  }
  for (int i = 0; i < rows; ++i) {
    for (int k = 0; k < packets; ++k) {
      float* to = p.out.row(first + i) + k * kLanes;
      Packet one = sums[i][k];
      if constexpr (whole)
        one = mul(mul(whole_as_floats(one), broadcast(p.row_units[first + i])), load(p.column_units + k * kLanes));
      store(to, adds ? add(load(to), one) : one);
    }
  }
}

template <bool adds, bool whole = false, int packets = kProductPackets>
EIGEN_DONT_INLINE void product(const Product p) {
  if constexpr (packets > 1) {
    if (p.right.cols < packets * kLanes) return product<adds, whole, packets - 1>(p);
  }
  Index i = 0;
  for (; i + kProductRows <= p.out.rows; i += kProductRows) product_tile<adds, whole, kProductRows, packets>(p, i);
  for (; i + 2 <= p.out.rows; i += 2) product_tile<adds, whole, 2, packets>(p, i);
  if (i < p.out.rows) product_tile<adds, whole, 1, packets>(p, i);
}

}  // namespace kithrec::simd
