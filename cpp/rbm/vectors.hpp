// Arithmetic on short vectors whose length is padded to a multiple of simd::kFactorMultiple.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/random.hpp"
#include "core/simd.hpp"

namespace kithrec::rbm {

// Calls body(k) for k = 0, step, … below `width`. Over so few registers the counting costs as much as the work, so the
// loop is unrolled for the default of 100 hidden units.
template <Index step = simd::kLanes, class Body>
EIGEN_ALWAYS_INLINE void along(Index width, Body&& body) {
  constexpr Index kUsual = ceil_div(100, simd::kFactorMultiple) * simd::kFactorMultiple;
  if (width == kUsual) {
#ifdef __GNUC__
#pragma GCC unroll 32
#endif
    for (Index k = 0; k < kUsual; k += step) body(k);
  } else {
    for (Index k = 0; k < width; k += step) body(k);
  }
}

inline float sigmoid(float z) { return 1 / (1 + std::exp(-z)); }

// out = σ(z) for the first `factors` elements, and 0 for the padding.
inline void sigmoid(const float* z, float* out, Index factors, Index width) {
  using namespace simd;
  for (Index k = 0; k < width; k += kLanes)
    store(out + k, div(broadcast(1), add(broadcast(1), exp_minus(load(z + k)))));
  std::fill(out + factors, out + width, 0.0f);
}

EIGEN_ALWAYS_INLINE float dot(const float* a, const float* b, Index width) {
  using namespace simd;
  Packet even = zero();
  Packet odd = zero();
  along<2 * kLanes>(width, [&](Index k) {
    even = madd(load(a + k), load(b + k), even);
    if (k + kLanes < width) odd = madd(load(a + k + kLanes), load(b + k + kLanes), odd);
  });
  return sum(add(even, odd));
}

// out += scale · x
EIGEN_ALWAYS_INLINE void add_scaled(float scale, const float* x, float* out, Index width) {
  using namespace simd;
  along(width, [&](Index k) { store(out + k, madd(broadcast(scale), load(x + k), load(out + k))); });
}

// Each element of `out` is 1 with its probability, and otherwise 0.
inline void draw(const float* probabilities, float* out, Index width, RandomStream& stream) {
  stream.fill_uniform(out, width);
  for (Index k = 0; k < width; ++k) out[k] = out[k] < probabilities[k] ? 1.0f : 0.0f;
}

}  // namespace kithrec::rbm
