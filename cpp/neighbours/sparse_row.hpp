// One row of a sparse result: summing its terms, and joining the rows.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <vector>

#include "core/entry.hpp"
#include "core/parallel.hpp"
#include "core/views.hpp"
#include "neighbours/entries.hpp"

namespace kithrec::neighbours {

// A dense row of sums, with a list of the columns that were touched. Its memory is linear in the columns.
// The list ends once it is so long that reading every sum is quicker.
class RowSums {
 public:
  explicit RowSums(Index columns);

  // Adds scale · values[j] to the sum of columns[j].
  void add(const Column* columns, const float* values, Index count, float scale) {
    add_each(columns, count, [=](Index j) { return scale * values[j]; });
  }

  // Adds term(j) to the sum of columns[j], in order of j.
  template <class Term>
  void add_each(const Column* columns, Index count, Term&& term) {
    float* __restrict sums = sums_.data();
    if (size_ > most_listed_) {
      for (Index j = 0; j < count; ++j) sums[columns[j]] += term(j);
      return;
    }
    if (size_ + count >= std::ssize(touched_)) touched_.resize(2 * (size_ + count));
    Column* __restrict next = touched_.data() + size_;
    for (Index j = 0; j < count; ++j) {  // With no branch, since a first touch cannot be predicted.
      const Column column = columns[j];
      const float before = sums[column];
      sums[column] = before + term(j);
      *next = column;
      next += std::bit_cast<std::uint32_t>(before) == std::bit_cast<std::uint32_t>(kUntouched);
    }
    size_ = next - touched_.data();
  }

  // Adds row r of left · right. If `right` has no values, each is 1, and its rows repeat no column.
  void add_product(const Csr& left, Index r, const Csr& right);

  // Adds to a column's sum without listing it, for a caller who will `take` it.
  void add_unlisted(Column column, float term) { sums_[column] += term; }

  // Returns a column's sum, and makes it zero.
  float take(Column column) {
    const float sum = sums_[column];
    sums_[column] = kUntouched;
    return sum;
  }

  // Moves every sum that is not zero to `out`, times its column's scale if there are scales.
  // Those that are known to fall short of the `most` highest may be left out.
  void drain(const float* column_scales, Entries& out, Index most = std::numeric_limits<Index>::max());

 private:
  // It adds as zero does. A sum that comes back to it is listed again, and is zero when `drain` meets it again.
  static constexpr float kUntouched = -0.0f;

  void drain_all(const float* column_scales, Entries& out, Index most);

  Index columns_;
  Index most_listed_;
  std::vector<float> sums_;  // Padded to whole registers.
  std::vector<Column> touched_;
  std::vector<float> maxima_;
  Index size_ = 0;
};

// Rows whose lengths are not known in advance. Each block of rows is filled by one thread, in order.
class RowBlocks {
 public:
  RowBlocks(Index rows, Index grain) : grain_(grain), lengths_(rows), blocks_(ceil_div(rows, grain)) {}

  // The entries' columns must be distinct.
  void append(Index row, const Entries& entries);

  Index rows() const { return std::ssize(lengths_); }
  Index size() const;

  // Writes sorted rows, and frees each block as it goes.
  void move_to(CsrBuffers out, const Team& team);

 private:
  Index grain_;
  std::vector<Index> lengths_;
  std::vector<std::vector<Entry>> blocks_;
};

// The rows that fill(row, entries, sums...) leaves in `entries`. It gets one or two RowSums, to leave drained.
template <int count, class Fill>
RowBlocks sparse_rows(Index rows, Index columns, Index grain, const Team& team, Fill&& fill) {
  struct alignas(64) Scratch {
    std::vector<RowSums> sums;
    Entries entries;
  };
  RowBlocks result(rows, grain);
  std::vector<Scratch> scratches(team.threads);
  parallel_for(team, rows, grain, [&](Index begin, Index end, int thread) {
    Scratch& scratch = scratches[thread];
    while (scratch.sums.size() < count) scratch.sums.emplace_back(columns);
    for (Index r = begin; r < end; ++r) {
      if constexpr (count == 1) {
        fill(r, scratch.entries, scratch.sums[0]);
      } else {
        fill(r, scratch.entries, scratch.sums[0], scratch.sums[1]);
      }
      result.append(r, scratch.entries);
    }
  });
  return result;
}

}  // namespace kithrec::neighbours
