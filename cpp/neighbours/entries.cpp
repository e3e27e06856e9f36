// Selection bisects on a threshold. Each step is one vector pass, which together beat a partition's branches.
#include "neighbours/entries.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/simd.hpp"

namespace kithrec::neighbours {
namespace {

using simd::kLanes;

constexpr std::int32_t kLowest = std::numeric_limits<std::int32_t>::min();
constexpr std::int32_t kHighest = std::numeric_limits<std::int32_t>::max();
constexpr Index kManyTimes = 4;  // As many entries as are wanted, past which a rough floor pays.

// An integer that is ordered as the float is.
std::int32_t ordered(float value) {
  const auto bits = std::bit_cast<std::int32_t>(value);
  return bits ^ ((bits >> 31) & kHighest);
}

Index padded(Index count) { return ceil_div(count, kLanes) * kLanes; }

struct Cut {
  std::int32_t least;
  Index reaching;
};

// Finds a key that at least `most` of the keys reach, and at most `spare` more unless they are tied with it.
// The keys are padded with kLowest to whole registers, and at least `most` are above that.
Cut find_cut(std::span<const std::int32_t> keys, Index most, Index spare) {
  const Index size = std::ssize(keys) / kLanes * kLanes;  // So the compiler writes no loop for a tail.
  std::int32_t high = kLowest;                            // Fewer than `most` keys are above it.
  for (Index j = 0; j < size; ++j) high = std::max(high, keys[j]);
  Cut cut{kLowest, most + spare + 1};
  for (std::int32_t middle = kLowest + 1; cut.reaching > most + spare && cut.least < high;
       middle = static_cast<std::int32_t>((Index{cut.least} + high + 1) >> 1)) {
    // Unsigned distances wrap, so the least is of the next key from `middle` on, and the largest of the one before it.
    std::int32_t found = 0;
    std::uint32_t above = ~0u;
    std::uint32_t below = 0;
    for (Index j = 0; j < size; ++j) {
      const std::uint32_t distance = static_cast<std::uint32_t>(keys[j]) - static_cast<std::uint32_t>(middle);
      found += keys[j] >= middle;
      above = std::min(above, distance);
      below = std::max(below, distance);
    }
    const bool is_enough = found >= most;
    cut.least = is_enough ? static_cast<std::int32_t>(middle + above) : cut.least;
    cut.reaching = is_enough ? found : cut.reaching;
    high = is_enough ? high : static_cast<std::int32_t>(middle + below);
  }
  return cut;
}

#if defined(__AVX2__) && !defined(EIGEN_VECTORIZE_AVX512)
// For each mask of eight lanes, the lanes that it has.
constexpr auto kLanesOf = [] {
  std::array<std::array<std::uint8_t, 8>, 256> table{};
  for (unsigned mask = 0; mask < 256; ++mask) {
    for (unsigned rest = mask, place = 0; rest; rest &= rest - 1)
      table[mask][place++] = static_cast<std::uint8_t>(std::countr_zero(rest));
  }
  return table;
}();
#endif

}  // namespace

void Entries::resize(Index count) {
  size = count;
  if (std::ssize(values) < count + kLanes) {  // A register may be loaded from the last entry.
    columns.resize(count + kLanes);
    values.resize(count + kLanes);
  }
}

// The keys are dealt into groups. Whatever `most` of the groups' maxima reach, at least as many keys reach.
template <class Key>
std::int32_t Entries::rough_floor(std::span<const Key> keys, Index most) {
  const Index groups = padded(2 * most);
  maxima_.assign(groups, kLowest + 1);
  std::int32_t* __restrict maxima = maxima_.data();
  for (Index first = 0; first < std::ssize(keys); first += groups) {
    for (Index j = 0, end = std::min(groups, std::ssize(keys) - first); j < end; ++j)
      maxima[j] = std::max(maxima[j], std::bit_cast<std::int32_t>(keys[first + j]));
  }
  return find_cut(maxima_, most, most / 8).least;
}

// Becomes the entries whose keys reach `least`. They may be its own.
template <class Key>
void Entries::take(const Column* of_columns, const float* of_values, std::span<const Key> keys, std::int32_t least) {
  Column* to_columns = columns.data();
  float* to_values = values.data();
  const Index count = std::ssize(keys);
  Index kept = 0;
  Index j = 0;
#if defined(EIGEN_VECTORIZE_AVX512)
  for (; j + kLanes <= count; j += kLanes) {
    const __mmask16 mask = _mm512_cmpge_epi32_mask(_mm512_loadu_si512(&keys[j]), _mm512_set1_epi32(least));
    _mm512_storeu_si512(to_columns + kept, _mm512_maskz_compress_epi32(mask, _mm512_loadu_si512(of_columns + j)));
    simd::store(to_values + kept, _mm512_maskz_compress_ps(mask, simd::load(of_values + j)));
    kept += std::popcount(unsigned{mask});
  }
#elif defined(__AVX2__)
  const auto load = [](const auto* from) { return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)); };
  for (; j + kLanes <= count; j += kLanes) {
    const __m256i is_short = _mm256_cmpgt_epi32(_mm256_set1_epi32(least), load(&keys[j]));
    const unsigned mask = ~_mm256_movemask_ps(_mm256_castsi256_ps(is_short)) & 255;
    const __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(&kLanesOf[mask])));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to_columns + kept),
                        _mm256_permutevar8x32_epi32(load(of_columns + j), lanes));
    simd::store(to_values + kept, _mm256_permutevar8x32_ps(simd::load(of_values + j), lanes));
    kept += std::popcount(mask);
  }
#endif
  for (; j < count; ++j) {
    const bool reaches = std::bit_cast<std::int32_t>(keys[j]) >= least;
    to_columns[kept] = of_columns[j];
    to_values[kept] = of_values[j];
    kept += reaches;
  }
  size = kept;
}

void Entries::keep(Index most, bool by_size) {
  if (size <= most) return;
  if (most == 0) return resize(0);
  keys_.resize(values.size());
  std::int32_t* keys = keys_.data();
  const auto write_keys = [&](auto&& key_of) {
    const Index end = padded(size);
    for (Index j = 0; j < end; ++j) keys[j] = key_of(j);
    std::fill(keys + size, keys + end, kLowest);
    return std::span<const std::int32_t>(keys, end);
  };
  const auto by_value = [from = values.data(), signs = by_size ? kHighest : -1](Index j) {
    return std::max(ordered(std::bit_cast<float>(std::bit_cast<std::int32_t>(from[j]) & signs)), kLowest + 1);
  };
  const auto keep_from = [&](std::int32_t least) {
    take<std::int32_t>(columns.data(), values.data(), {keys, keys + size}, least);
  };
  if (size > kManyTimes * most) keep_from(rough_floor(write_keys(by_value).first(size), most));
  if (size == most) return;
  Cut cut = find_cut(write_keys(by_value), most, 0);
  if (cut.reaching > most) {  // Keys that settle the ties. The largest is just above theirs, so that few steps do.
    const Column* of_keys = columns.data();
    const auto by_column = [=, tied = cut.least](Index j) {
      return keys[j] > tied ? 1 : keys[j] == tied ? -of_keys[j] : kLowest;
    };
    cut = find_cut(write_keys(by_column), most, 0);
  }
  keep_from(cut.least);
}

// The bits of positive floats are ordered as they are, and those of all others lie under them.
void Entries::take_highest(const Column* of_columns, std::span<const float> of_values, Index most) {
  resize(std::ssize(of_values));
  const bool has_many = most > 0 && size > kManyTimes * most;
  take(of_columns, of_values.data(), of_values, std::max(has_many ? rough_floor(of_values, most) : 0, 1));
  keep_highest(most);
}

}  // namespace kithrec::neighbours
