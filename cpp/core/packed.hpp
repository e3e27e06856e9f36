// Factors at bfloat16's precision, two to a word, which halves the bytes that a scattered read of a row moves.
//
// Of a row of w words, word j holds factor j in its low half. Read as a float, the whole word is factor w + j: its high
// half is rounded with the low half in mind. So only one factor of the two needs an instruction to unpack it.
#pragma once

#include <algorithm>

#include "core/simd.hpp"

// GCC warns whenever a register type is a template's argument.
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif

namespace kithrec {

// Packed rows are padded to a multiple of this many words on every CPU, so they can go from one machine to another.
inline constexpr Index kPackedMultiple = 16;

// Rows of floats, or of packed words. `cols` counts what is stored.
template <class T>
struct BasicFactors : Dense<T> {
  template <class U>
  BasicFactors(Dense<U> stored, bool is_packed = false)
      : Dense<T>{stored.data, stored.rows, stored.cols, stored.stride}, packed(is_packed) {}

  Index width() const { return packed ? 2 * this->cols : this->cols; }

  // Both take `width()` floats.
  void read(Index r, float* to) const;
  void write(Index r, const float* from) const;

  bool packed;
};
using Factors = BasicFactors<float>;
using ConstFactors = BasicFactors<const float>;

namespace simd {

EIGEN_ALWAYS_INLINE Packet low_halves(Packet words) {
  using namespace Eigen::internal;
  return preinterpret<Packet>(plogical_shift_left<16>(preinterpret<unpacket_traits<Packet>::integer_packet>(words)));
}

// A zero beside another number becomes subnormal, which kernels read as zero.
EIGEN_ALWAYS_INLINE Packet pack(Packet low, Packet high) {
  using namespace Eigen::internal;
  using Integers = unpacket_traits<Packet>::integer_packet;
  const Integers half = pset1<Integers>(0x8000);
  const Integers bits = preinterpret<Integers>(high);
  const Integers size = pand(bits, pset1<Integers>(0x7fffffff));
  const Integers tail = plogical_shift_right<16>(padd(preinterpret<Integers>(low), half));
  const Integers head = pand(padd(pmax(psub(size, tail), pzero(size)), half), pset1<Integers>(0x7fff0000));
  return preinterpret<Packet>(por(por(head, tail), pxor(bits, size)));
}

// out += Σ scales[i] · rows[i], for rows of `words`, a whole number of registers. `out` is loaded once for all.
template <bool packed, int count>
EIGEN_ALWAYS_INLINE void add_rows(const float* const* rows, const Packet* scales, Index words, float* out) {
  for (Index k = 0; k < words; k += kLanes) {
    Packet first = load(out + k);
    Packet second = packed ? load(out + words + k) : first;
    for (int i = 0; i < count; ++i) {
      const Packet stored = load(rows[i] + k);
      second = madd(stored, scales[i], second);
      if constexpr (packed) first = madd(low_halves(stored), scales[i], first);
    }
    store(out + k, packed ? first : second);
    if constexpr (packed) store(out + words + k, second);
  }
}

}  // namespace simd

template <class T>
void BasicFactors<T>::read(Index r, float* to) const {
  using namespace simd;
  const Index words = this->cols;
  const float* from = this->row(r);
  if (!packed) return static_cast<void>(std::copy_n(from, words, to));
  for (Index k = 0; k < words; k += kLanes) {
    const Packet both = load(from + k);
    store(to + k, low_halves(both));
    store(to + words + k, both);
  }
}

template <class T>
void BasicFactors<T>::write(Index r, const float* from) const {
  using namespace simd;
  const Index words = this->cols;
  float* to = this->row(r);
  if (!packed) return static_cast<void>(std::copy_n(from, words, to));
  for (Index k = 0; k < words; k += kLanes) store(to + k, pack(load(from + k), load(from + words + k)));
}

}  // namespace kithrec

#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
