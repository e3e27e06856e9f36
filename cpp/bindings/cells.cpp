#include "rank/cells.hpp"

#include <pybind11/stl.h>

#include "bindings/arrays.hpp"

namespace kithrec::bindings {
namespace {

ConstMatrix directions(const py::array& array, const char* name, Index cols, int threads) {
  const auto vectors = matrix<const float>(array, name, kAnySize, cols);
  require(vectors.rows <= kMostColumns && vectors.cols <= 1 << 14, name, "be within the limits");
  require(vectors.stride == vectors.cols, name, "be contiguous");
  require(are_finite(vectors.data, vectors.rows * vectors.cols, threads), name, "be finite");
  return vectors;
}

py::tuple top_n_in_cells(const py::array& queries, const py::array& items, const py::array& centres,
                         const py::tuple& members, Index candidates, const py::tuple& excluded, Index n, int threads,
                         const OptionalArray& groups, Index most_per_group) {
  const ConstMatrix asked = directions(queries, "queries", kAnySize, threads);
  const ConstMatrix vectors = directions(items, "items", asked.cols, threads);
  const ConstMatrix middles = directions(centres, "centres", asked.cols, threads);
  require(candidates >= 1, "candidates", "be positive");
  require(n >= 1 && n <= vectors.rows, "n", "lie between 1 and the number of items");
  require(!groups || most_per_group >= 1, "most_per_group", "be positive");
  const rank::Cells cells{vectors, middles, csr(members, "members", middles.rows, vectors.rows), candidates};
  const rank::Filter filter{csr(excluded, "excluded", asked.rows, vectors.rows), nullptr,
                            groups ? vector<const Column>(*groups, "groups", vectors.rows) : nullptr, most_per_group};
  py::array_t<Column> best({asked.rows, n});
  py::array_t<Column> counts(asked.rows);
  py::array_t<float> scores({asked.rows, n});
  const rank::Ranking out{matrix<Column>(best, "best"), matrix<float>(scores, "scores"), counts.mutable_data()};
  run(threads, [&](const Team& team) { rank::top_n_in_cells(asked, cells, filter, out, team); });
  return py::make_tuple(best, scores, counts);
}

}  // namespace

void register_cells(py::module_& module) {
  module.def("top_n_in_cells", &top_n_in_cells, "queries"_a, "items"_a, "centres"_a, "members"_a, "candidates"_a,
             "excluded"_a, "n"_a, "threads"_a, "groups"_a = py::none(), "most_per_group"_a = 0);
}

}  // namespace kithrec::bindings
