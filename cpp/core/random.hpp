// Random streams keyed by what they are for, so that no draw depends on which thread makes it.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace kithrec {

// SplitMix64 (Steele, Lea and Flood 2014), started from a hash of the key, such as {seed, epoch, row}.
class RandomStream {
 public:
  explicit RandomStream(std::initializer_list<std::uint64_t> key) {
    for (const std::uint64_t part : key) state_ = bits() ^ part;
    state_ = bits();
  }

  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  // Uniform on [0, 1).
  float uniform() { return static_cast<float>(static_cast<std::int32_t>(bits() >> 40)) * 0x1p-24f; }

  // Uniform on (0, 1], in steps of 2⁻³¹ near zero. A 32-bit hash of a counter, so that the loop runs in registers; the
  // multipliers are those of MurmurHash3's finaliser.
  void fill_uniform(float* out, std::int64_t count) {
    const std::uint64_t key = bits();
    const auto start = static_cast<std::uint32_t>(key);
    const auto salt = static_cast<std::uint32_t>(key >> 32);
    for (std::int32_t j = 0; j < static_cast<std::int32_t>(count); ++j) {
      std::uint32_t z = start + static_cast<std::uint32_t>(j) * 0x9e3779b9;
      z = (z ^ (z >> 16)) * 0x85ebca6b;
      z = (z ^ (z >> 13) ^ salt) * 0xc2b2ae35;
      out[j] = static_cast<float>(static_cast<std::int32_t>((z ^ (z >> 16)) >> 1 | 1)) * 0x1p-31f;
    }
  }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace kithrec
