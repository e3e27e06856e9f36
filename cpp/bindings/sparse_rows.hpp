// Rows whose lengths a kernel finds as it goes, as NumPy arrays.
#pragma once

#include <optional>

#include "bindings/arrays.hpp"
#include "neighbours/sparse_row.hpp"

namespace kithrec::bindings {

// Runs kernel(team), and returns its rows as (indptr, indices, values).
template <class Kernel>
py::tuple run_for_rows(int threads, Kernel&& kernel) {
  std::optional<neighbours::RowBlocks> rows;
  run(threads, [&](const Team& team) { rows = kernel(team); });
  const Index size = rows->size();
  py::array_t<Index> indptr(rows->rows() + 1);
  py::array_t<Column> columns(size);
  py::array_t<float> values(size);
  const CsrBuffers out{indptr.mutable_data(), columns.mutable_data(), values.mutable_data()};
  run(threads, [&](const Team& team) { rows->move_to(out, team); });
  return py::make_tuple(indptr, columns, values);
}

// A matrix that has passed the checks, and keeps its arrays alive. Checking one that serves every query anew would take
// longer than the query. With None for its values, each is 1.
struct CheckedCsr {
  explicit CheckedCsr(const py::tuple& given)
      : parts(given), view(csr(given, "matrix", kAnySize, kAnySize, 1, false)) {}

  py::tuple parts;
  Csr view;
};

}  // namespace kithrec::bindings
