// Dot products of a few rounded queries with a panel of rounded items.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "core/simd.hpp"
#include "rank/catalogue.hpp"

#ifdef __GNUC__
#define KITHREC_UNROLL _Pragma("GCC unroll 16")
#else
#define KITHREC_UNROLL
#endif

namespace kithrec::rank {

// The sum of two products of an item's byte and a query's must not saturate.
inline constexpr int kMostQueryPair = 32767 / 255;

struct RoundedQuery {
  const std::int8_t* whole;
  std::int32_t offset;  // Takes the items' 128 out of a product.
  std::int32_t margin;  // Is added to each product.

  std::int32_t quad(Index k) const {
    std::int32_t four;
    std::memcpy(&four, whole + k * kQuad, sizeof four);
    return four;
  }
};

template <int count>
using Products = std::int32_t[count][kPanelItems];

#ifdef KITHREC_MAY_HAVE_VNNI
// Most CPUs with AVX-512 can multiply and add four bytes in one instruction.
template <int count>
[[gnu::target("avx512vnni")]] void vnni_products(const RoundedQuery* queries, const std::uint8_t* panel, Index quads,
                                                 Products<count>& out) {
  __m512i sums[count][2];
  KITHREC_UNROLL
  for (int q = 0; q < count; ++q) sums[q][0] = sums[q][1] = _mm512_set1_epi32(queries[q].offset + queries[q].margin);
  for (Index k = 0; k < quads; ++k, panel += kQuad * kPanelItems) {
    const __m512i low = _mm512_loadu_si512(panel);
    const __m512i high = _mm512_loadu_si512(panel + 64);
    KITHREC_UNROLL
    for (int q = 0; q < count; ++q) {
      const __m512i four = _mm512_set1_epi32(queries[q].quad(k));
      // Given the intrinsic, GCC 12 copies each sum to another register and back.
      __asm__("vpdpbusd %2, %1, %0" : "+v"(sums[q][0]) : "v"(low), "v"(four));
      __asm__("vpdpbusd %2, %1, %0" : "+v"(sums[q][1]) : "v"(high), "v"(four));
    }
  }
  KITHREC_UNROLL
  for (int q = 0; q < count; ++q) {
    _mm512_storeu_si512(out[q], sums[q][0]);
    _mm512_storeu_si512(out[q] + 16, sums[q][1]);
  }
}
#endif

#ifdef __AVX2__
// The sums in 16 bits for half a panel. Inlined, or given the intrinsics, GCC 12 keeps most of them in memory.
template <int count>
EIGEN_DONT_INLINE void half_products(const RoundedQuery* queries, const std::uint8_t* half, Index quads,
                                     __m256i (&out)[count][2]) {
  __m256i sums[count][2];
  KITHREC_UNROLL
  for (int q = 0; q < count; ++q) sums[q][0] = sums[q][1] = _mm256_setzero_si256();
  for (Index k = 0; k < quads; ++k, half += kQuad * kPanelItems) {
    const auto* from = reinterpret_cast<const __m256i*>(half);
    const __m256i bytes[] = {_mm256_loadu_si256(from), _mm256_loadu_si256(from + 1)};
    KITHREC_UNROLL
    for (int j = 0; j < 2 * count; ++j) {
      const __m256i four = _mm256_set1_epi32(queries[j / 2].quad(k));
      __m256i& sum = sums[j / 2][j % 2];
#ifdef __GNUC__
      __m256i pairs;
      __asm__ volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                       : "+x"(sum), "=&x"(pairs)
                       : "x"(bytes[j % 2]), "x"(four));
#else
      sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(bytes[j % 2], four));
#endif
    }
  }
  KITHREC_UNROLL
  for (int j = 0; j < 2 * count; ++j) out[j / 2][j % 2] = sums[j / 2][j % 2];
}
#endif

// Elsewhere the sums have 16 bits. They may wrap, since the whole product fits.
template <int count>
inline void byte_products(const RoundedQuery* queries, const std::uint8_t* panel, Index quads, Products<count>& out) {
#ifdef KITHREC_MAY_HAVE_VNNI
  if (has_wide_sums()) return vnni_products<count>(queries, panel, quads, out);
#endif
#ifdef __AVX2__
  for (Index first = 0; first < kPanelItems; first += 16) {
    __m256i sums[count][2];
    half_products<count>(queries, panel + first * kQuad, quads, sums);
    for (int q = 0; q < count; ++q) {
      for (int half = 0; half < 2; ++half) {
        const __m256i both = _mm256_madd_epi16(sums[q][half], _mm256_set1_epi16(1));
        const __m256i shifted = _mm256_slli_epi32(_mm256_add_epi32(both, _mm256_set1_epi32(queries[q].offset)), 16);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(out[q] + first) + half,
                            _mm256_add_epi32(_mm256_srai_epi32(shifted, 16), _mm256_set1_epi32(queries[q].margin)));
      }
    }
  }
#else
  constexpr Index kRun = 4 * kQuad;
  for (int q = 0; q < count; ++q) {
    std::int16_t sums[kQuad * kPanelItems] = {};
    for (Index k = 0; k < quads; ++k) {
      const std::uint8_t* bytes = panel + k * kQuad * kPanelItems;
      std::int16_t run[kRun];
      for (Index j = 0; j < kRun; ++j) run[j] = queries[q].whole[k * kQuad + j % kQuad];
      for (Index first = 0; first < kQuad * kPanelItems; first += kRun) {
        for (Index j = 0; j < kRun; ++j)
          sums[first + j] = static_cast<std::int16_t>(sums[first + j] + bytes[first + j] * run[j]);
      }
    }
    for (Index j = 0; j < kPanelItems; ++j) {
      const std::int16_t* own = sums + j * kQuad;
      out[q][j] = static_cast<std::int16_t>(own[0] + own[1] + own[2] + own[3] + queries[q].offset) + queries[q].margin;
    }
  }
#endif
}

}  // namespace kithrec::rank
