// One user's sums of ties over their likes: plain and squared at once, since reading the ties is most of the time.
#pragma once

#include <array>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "core/simd.hpp"
#include "core/views.hpp"

namespace kithrec::blend {

class TieSums {
 public:
  using Pair = std::array<float, 2>;

  explicit TieSums(Index items) : sums_(items, kUntouched), touched_(items + 1) {}

  // Sums count · (tie, tie²) over the likes, for every item.
  void multiply(std::span<const Column> likes, std::span<const float> counts, const Csr& ties) {
    constexpr Index kAhead = 2;
    counted_.clear();
    for (Index j = 0; j < std::ssize(likes); ++j)
      if (counts[j] > 0) counted_.push_back({ties.indptr[likes[j]], ties.indptr[likes[j] + 1], counts[j]});
    Index size = 0;
    for (Index j = -kAhead; j < std::ssize(counted_); ++j) {
      if (j + kAhead < std::ssize(counted_)) prefetch(ties, counted_[j + kAhead]);
      if (j >= 0) size = add(ties, counted_[j], size);
    }
    of_likes.resize(likes.size());
    for (std::size_t j = 0; j < likes.size(); ++j) of_likes[j] = std::exchange(sums_[likes[j]], kUntouched);
    if (std::ssize(of_others) < size) of_others.resize(size);
    Index kept = 0;
    for (Index j = 0; j < size; ++j) {
      const Column item = touched_[j];
      touched_[kept] = item;
      of_others[kept] = std::exchange(sums_[item], kUntouched);
      kept += of_others[kept][0] != 0;
    }
    others = {touched_.data(), static_cast<std::size_t>(kept)};
  }

  // The results, until the next product.
  std::vector<Pair> of_likes;
  std::span<const Column> others;  // The items with a sum that are no likes, in no order.
  std::vector<Pair> of_others;

 private:
  struct Row {
    Index begin;
    Index end;
    float count;
  };

  // It adds as zero does. A sum that stays so is listed again, and is zero when it is met again.
  static constexpr Pair kUntouched = {-0.0f, 0};

  static void prefetch(const Csr& ties, const Row& row) {
    constexpr Index kMostPrefetched = 256;
    const Index count = std::min(row.end - row.begin, kMostPrefetched);
    simd::prefetch(reinterpret_cast<const float*>(ties.indices + row.begin), count);
    simd::prefetch(ties.values + row.begin, count);
  }

  Index add(const Csr& ties, const Row row, Index size) {
    if (size + row.end - row.begin >= std::ssize(touched_)) touched_.resize(2 * (size + row.end - row.begin));
    Pair* __restrict sums = sums_.data();
    Column* __restrict next = touched_.data() + size;
    const Column* __restrict items = ties.indices;
    const float* __restrict values = ties.values;
    for (Index e = row.begin; e < row.end; ++e) {  // With no branch, since a first touch cannot be predicted.
      const Column item = items[e];
      const Pair before = sums[item];
      const float term = row.count * values[e];
      sums[item] = {before[0] + term, before[1] + term * values[e]};
      *next = item;
      next += std::bit_cast<std::uint32_t>(before[0]) == std::bit_cast<std::uint32_t>(kUntouched[0]);
    }
    return next - touched_.data();
  }

  std::vector<Pair> sums_;
  std::vector<Column> touched_;
  std::vector<Row> counted_;
};

}  // namespace kithrec::blend
