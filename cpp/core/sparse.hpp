// Building, transposing and multiplying compressed sparse rows.
#pragma once

#include "core/packed.hpp"
#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec {

enum class Aggregate { kSum, kMax, kLast };

struct Triplets {
  const Column* rows;
  const Column* columns;
  const float* values;
  Index size;
};

// Writes `rows` sorted rows, in which repeated pairs are merged and pairs that come to zero are left out.
// `out` has room for every triplet. Only kLast depends on the order of the triplets.
void compress(const Triplets& triplets, Index rows, Aggregate aggregate, CsrBuffers out, const Team& team);

// The same from rows that may be unsorted, or repeat a column.
void canonical(const Csr& matrix, Aggregate aggregate, CsrBuffers out, const Team& team);

// A stable sort: order[indptr[b]] to order[indptr[b + 1] − 1] are the places of the keys that are b.
void group(std::span<const Column> keys, Index buckets, Index* indptr, Column* order, const Team& team);

// For each entry, how many of its row's have its column, itself included. The rows may be unsorted.
void count_repeats(const Csr& matrix, float* repeats, const Team& team);

// The value of each pair, or 0 if it is not stored, as when it lies outside the matrix. With no values, each is 1.
void values_at(const Csr& matrix, std::span<const Column> rows, const Column* columns, float* out, const Team& team);

// The sum of the values of each column, in their order, and so on one thread.
void column_sums(std::span<const Column> columns, const float* values, std::span<double> sums);

// How many of `columns` name each of the columns.
void column_counts(std::span<const Column> columns, std::span<Index> counts, const Team& team);

// The sum of the sizes of each row's values.
void absolute_row_sums(const Csr& matrix, double* sums, const Team& team);

struct ValueSummary {
  float least;       // +∞ if there is no value.
  float least_size;  // Likewise.
  float most_size;
  double squares;  // Their sum, which is not finite if any value is not.
};
ValueSummary summarise(std::span<const float> values, const Team& team);

// The rows of the result are sorted.
void transpose(const Csr& matrix, CsrBuffers out, const Team& team);

// out = sparse · dense
void sparse_multiply(const Csr& sparse, ConstFactors dense, Factors out, const Team& team);

// How many rows make a task of a few milliseconds at most, for a kernel whose work follows the stored entries.
inline Index rows_per_task(const Csr& matrix) {
  constexpr Index kEntriesPerTask = 4096;
  return std::clamp<Index>(kEntriesPerTask * matrix.rows / (matrix.size() + 1), 1, 256);
}

}  // namespace kithrec
