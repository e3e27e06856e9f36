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

 private:
  std::uint64_t state_ = 0;
};

}  // namespace kithrec
