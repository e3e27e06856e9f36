// The inner loops of every dense product. The left side is read in place, one broadcast at a time, so the tall
// matrices that kithrec multiplies are never packed.
#pragma once

#include "core/simd.hpp"

namespace kithrec::simd {

// With AVX-512's 32 registers a tile of sums takes 24, and otherwise 12 of 16.
inline constexpr int kProductRows = kLanes == 16 ? 6 : 4;
inline constexpr int kProductPackets = kLanes == 16 ? 4 : 3;
inline constexpr Index kProductWidth = kProductPackets * kLanes;

// out[i][j] (+)= Σ_d left[i·across + d·along] · right[d][j]. The sum is in order of d, whatever the shapes.
struct Product {
  const float* left;
  Index across;
  Index along;
  ConstMatrix right;  // Its width is a multiple of kLanes, up to kProductWidth.
  Matrix out;
};

template <bool adds, int rows, int packets>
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
      for (int k = 0; k < packets; ++k) sums[i][k] = madd(scalar, from[k], sums[i][k]);
    }
  }
  for (int i = 0; i < rows; ++i) {
    for (int k = 0; k < packets; ++k) {
      float* to = p.out.row(first + i) + k * kLanes;
      store(to, adds ? add(load(to), sums[i][k]) : sums[i][k]);
    }
  }
}

template <bool adds, int packets = kProductPackets>
EIGEN_DONT_INLINE void product(const Product p) {
  if constexpr (packets > 1) {
    if (p.right.cols < packets * kLanes) return product<adds, packets - 1>(p);
  }
  Index i = 0;
  for (; i + kProductRows <= p.out.rows; i += kProductRows) product_tile<adds, kProductRows, packets>(p, i);
  for (; i + 2 <= p.out.rows; i += 2) product_tile<adds, 2, packets>(p, i);
  if (i < p.out.rows) product_tile<adds, 1, packets>(p, i);
}

}  // namespace kithrec::simd
