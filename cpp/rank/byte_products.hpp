// Dot products of a few rounded queries with a panel of rounded items, modulo 2¹⁶.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "rank/catalogue.hpp"

namespace kithrec::rank {

// Two neighbouring whole numbers of a query, in the form that the instruction set multiplies.
struct FactorPair {
#ifdef __AVX2__
  FactorPair(std::int8_t even, std::int8_t odd) : twice{even, odd, even, odd} {}
  std::int8_t twice[4];
#else
  FactorPair(std::int8_t first, std::int8_t second) : even(first), odd(second) {}
  std::int16_t even;
  std::int16_t odd;
#endif
};

// The sum of two products of an item's byte and a query's must not saturate.
inline constexpr int kMostQueryPair = 32767 / 255;

template <int count>
inline void byte_products(const FactorPair* const* queries, const std::uint8_t* panel, Index pairs,
                          std::int16_t (&out)[count][kPanelItems]) {
#ifdef __AVX2__
  __m256i sums[count][2] = {};
  for (Index k = 0; k < pairs; ++k, panel += 2 * kPanelItems) {
    const __m256i low = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(panel));
    const __m256i high = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(panel) + 1);
    for (int q = 0; q < count; ++q) {
      std::int32_t pair;
      std::memcpy(&pair, queries[q][k].twice, sizeof pair);
      sums[q][0] = _mm256_add_epi16(sums[q][0], _mm256_maddubs_epi16(low, _mm256_set1_epi32(pair)));
      sums[q][1] = _mm256_add_epi16(sums[q][1], _mm256_maddubs_epi16(high, _mm256_set1_epi32(pair)));
    }
  }
  for (int q = 0; q < count; ++q) {
    for (int half = 0; half < 2; ++half) _mm256_storeu_si256(reinterpret_cast<__m256i*>(out[q]) + half, sums[q][half]);
  }
#else
  for (int q = 0; q < count; ++q) {
    std::int16_t sums[kPanelItems] = {};
    for (Index k = 0; k < pairs; ++k) {
      const std::uint8_t* bytes = panel + k * 2 * kPanelItems;
      const auto [even, odd] = queries[q][k];
      for (Index j = 0; j < kPanelItems; ++j) {
        sums[j] = static_cast<std::int16_t>(sums[j] + bytes[2 * j] * even + bytes[2 * j + 1] * odd);
      }
    }
    std::memcpy(out[q], sums, sizeof sums);
  }
#endif
}

}  // namespace kithrec::rank
