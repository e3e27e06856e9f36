// Arithmetic on short vectors whose length is padded to a multiple of simd::kFactorMultiple.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/random.hpp"
#include "core/simd.hpp"

namespace kithrec::rbm {

inline float sigmoid(float z) { return 1 / (1 + std::exp(-z)); }

// out = σ(z) for the first `factors` elements, and 0 for the padding.
inline void sigmoid(const float* z, float* out, Index factors, Index width) {
  using namespace simd;
  for (Index k = 0; k < width; k += kLanes)
    store(out + k, div(broadcast(1), add(broadcast(1), exp_minus(load(z + k)))));
  std::fill(out + factors, out + width, 0.0f);
}

inline float dot(const float* a, const float* b, Index width) {
  using namespace simd;
  Packet even = zero();
  Packet odd = zero();
  Index k = 0;
  for (; k + 2 * kLanes <= width; k += 2 * kLanes) {
    even = madd(load(a + k), load(b + k), even);
    odd = madd(load(a + k + kLanes), load(b + k + kLanes), odd);
  }
  if (k < width) even = madd(load(a + k), load(b + k), even);
  return sum(add(even, odd));
}

// out += scale · x
inline void add_scaled(float scale, const float* x, float* out, Index width) {
  using namespace simd;
  for (Index k = 0; k < width; k += kLanes) store(out + k, madd(broadcast(scale), load(x + k), load(out + k)));
}

// Each element of `out` is 1 with its probability, and otherwise 0.
inline void draw(const float* probabilities, float* out, Index width, RandomStream& stream) {
  stream.fill_uniform(out, width);
  for (Index k = 0; k < width; ++k) out[k] = out[k] < probabilities[k] ? 1.0f : 0.0f;
}

}  // namespace kithrec::rbm
