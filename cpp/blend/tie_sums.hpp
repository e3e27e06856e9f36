// One user's sums of ties over their likes: for several signals at once, since reading the ties is most of the time.
#pragma once

#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "core/simd.hpp"
#include "core/views.hpp"
#include "neighbours/sparse_row.hpp"

namespace kithrec::blend {

class TieSums {
 public:
  static constexpr Index kSignals = 4;
  using Sums = Eigen::Array4f;

  struct Terms {
    std::span<const float> counts;  // For each like.
    bool is_squared;
  };

  explicit TieSums(Index items) : sums_(items, untouched()), touched_(items + 1) {}

  // Sums count · tie, or count · tie², over the likes: for every item, and for each of at most kSignals `terms`.
  void multiply(std::span<const Column> likes, std::span<const Terms> terms, const Csr& ties) {
    constexpr Index kAhead = 2;
    Sums is_squared = Sums::Zero();
    for (Index s = 0; s < std::ssize(terms); ++s) is_squared[s] = terms[s].is_squared;
    counted_.clear();
    for (Index j = 0; j < std::ssize(likes); ++j) {
      Sums counts = Sums::Zero();
      for (Index s = 0; s < std::ssize(terms); ++s) counts[s] = terms[s].counts[j];
      if ((counts > 0).any()) counted_.push_back({counts, ties.indptr[likes[j]], ties.indptr[likes[j] + 1]});
    }
    Index size = 0;
    for (Index j = -kAhead; j < std::ssize(counted_); ++j) {
      if (j + kAhead < std::ssize(counted_)) prefetch(ties, counted_[j + kAhead]);
      if (j >= 0) size = add(ties, counted_[j], is_squared, size);
    }
    of_likes.resize(likes.size());
    for (std::size_t j = 0; j < likes.size(); ++j) of_likes[j] = std::exchange(sums_[likes[j]], untouched());
    if (std::ssize(of_touched_) < size) of_touched_.resize(size);
    for (Index j = 0; j < size; ++j) of_touched_[j] = std::exchange(sums_[touched_[j]], untouched());
    n_touched_ = size;
  }

  // Writes one signal's sums of the items that are no likes, where they are not zero.
  void write_others(Index signal, neighbours::Entries& out) const {
    out.resize(n_touched_);
    Column* __restrict columns = out.columns.data();
    float* __restrict values = out.values.data();
    Index kept = 0;
    for (Index j = 0, end = n_touched_; j < end; ++j) {
      columns[kept] = touched_[j];
      values[kept] = of_touched_[j][signal];
      kept += of_touched_[j][signal] > 0;
    }
    out.size = kept;
  }

  std::vector<Sums> of_likes;  // Until the next product.

 private:
  struct Row {
    Sums counts;
    Index begin;
    Index end;
  };

  // It adds as zero does. A sum that stays so is listed again, and is zero when it is met again.
  static Sums untouched() { return {-0.0f, 0, 0, 0}; }

  static void prefetch(const Csr& ties, const Row& row) {
    constexpr Index kMostPrefetched = 256;
    const Index count = std::min(row.end - row.begin, kMostPrefetched);
    simd::prefetch(reinterpret_cast<const float*>(ties.indices + row.begin), count);
    simd::prefetch(ties.values + row.begin, count);
  }

  Index add(const Csr& ties, const Row row, const Sums is_squared, Index size) {
    if (size + row.end - row.begin >= std::ssize(touched_)) touched_.resize(2 * (size + row.end - row.begin));
    Sums* __restrict sums = sums_.data();
    Column* __restrict next = touched_.data() + size;
    const Column* __restrict items = ties.indices;
    const float* __restrict values = ties.values;
    const Sums is_plain = 1 - is_squared;
    for (Index e = row.begin; e < row.end; ++e) {  // With no branch, since a first touch cannot be predicted.
      const Column item = items[e];
      const Sums before = sums[item];
      sums[item] = before + row.counts * values[e] * (is_squared * values[e] + is_plain);
      *next = item;
      next += std::bit_cast<std::uint32_t>(before[0]) == std::bit_cast<std::uint32_t>(-0.0f);
    }
    return next - touched_.data();
  }

  std::vector<Sums> sums_;
  std::vector<Column> touched_;
  std::vector<Sums> of_touched_;
  Index n_touched_ = 0;
  std::vector<Row> counted_;
};

}  // namespace kithrec::blend
