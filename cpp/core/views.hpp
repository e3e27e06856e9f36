// Non-owning views of the arrays that kernels read and write. Kernels trust them; the bindings check them.
#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

namespace kithrec {

using Index = std::int64_t;   // Row numbers, counts and offsets: rows × factors may pass 2³¹.
using Column = std::int32_t;  // A stored column number.

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// A row-major matrix whose rows start `stride` elements apart.
template <class T>
struct Dense {
  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index stride = 0;

  T* row(Index r) const { return data + r * stride; }
  Dense slice(Index begin, Index end) const { return {row(begin), end - begin, cols, stride}; }

  operator Dense<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, rows, cols, stride};
  }
};

using Matrix = Dense<float>;
using ConstMatrix = Dense<const float>;

// Compressed sparse rows. `values` is null where only the pattern matters.
struct Csr {
  const Index* indptr = nullptr;
  const Column* indices = nullptr;
  const float* values = nullptr;
  Index rows = 0;
  Index cols = 0;

  Index size() const { return indptr[rows]; }
  std::span<const Column> row(Index r) const { return {indices + indptr[r], indices + indptr[r + 1]}; }
};

// Room for a kernel to write compressed sparse rows into.
struct CsrBuffers {
  Index* indptr;
  Column* indices;
  float* values;
};

// Where `column` is, or null. The binary search has no branch on the comparisons, which cannot be predicted.
inline const Column* find_sorted(std::span<const Column> sorted, Column column) {
  if (sorted.empty()) return nullptr;
  const Column* at = sorted.data();
  for (std::size_t left = sorted.size(); left > 1; left -= left / 2) at += (at[left / 2] <= column) * (left / 2);
  return *at == column ? at : nullptr;
}

}  // namespace kithrec
