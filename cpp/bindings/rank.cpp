#include <pybind11/stl.h>

#include <optional>

#include "bindings/arrays.hpp"
#include "core/eigen_views.hpp"
#include "rank/top_n.hpp"

namespace kithrec::bindings {
namespace {

using rank::kPanelItems;

// Panels that start on a cache line, so that no load straddles two.
py::array aligned_panels(Index panels, Index width) {
  constexpr Index kLineBytes = 64;
  py::array_t<float> memory(panels * width + kLineBytes / 4);
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  return py::array_t<float>({panels, width}, memory.data() + (kLineBytes - address % kLineBytes) / 4, memory);
}

py::tuple build_catalogue(const py::array& items, const py::array& bias, int threads) {
  const auto vectors = matrix<const float>(items, "items");
  const float* biases = vector<const float>(bias, "bias", vectors.rows);
  require(vectors.rows <= kMostColumns, "items", "fit 32 bits");
  require(as_eigen(vectors).allFinite() && as_eigen(ConstMatrix{biases, 1, vectors.rows, vectors.rows}).allFinite(),
          "items and bias", "be finite");
  const Index count = ceil_div(vectors.rows, kPanelItems);
  const py::array panels = aligned_panels(count, (vectors.cols + 1) * kPanelItems);
  py::array_t<float> bounds({count, Index{2}});
  py::array_t<Column> order(vectors.rows);
  const rank::CatalogueBuffers out{matrix<float>(panels, "panels"), matrix<float>(bounds, "bounds"),
                                   order.mutable_data(), vectors.rows};
  run(threads, [&](const Team& team) { rank::build_catalogue(vectors, biases, out, team); });
  return py::make_tuple(panels, bounds, order);
}

py::tuple top_n(const py::array& queries, const std::tuple<py::array, py::array, py::array>& catalogue,
                const py::tuple& excluded, const std::optional<py::array>& allowed, Index n, int threads) {
  const auto& [panels, bounds, order] = catalogue;
  const auto vectors = matrix<const float>(queries, "queries");
  const Index items = order.size(), count = ceil_div(items, kPanelItems);
  require(n >= 1 && n <= items, "n", "lie between 1 and the number of items");
  const rank::Catalogue view{matrix<const float>(panels, "panels", count, (vectors.cols + 1) * kPanelItems),
                             matrix<const float>(bounds, "bounds", count, 2), indices(order, "order", items), items};
  const rank::Filter filter{csr(excluded, "excluded", vectors.rows, items),
                            allowed ? vector<const bool>(*allowed, "allowed", items) : nullptr};

  py::array_t<Column> best({vectors.rows, n}), counts(vectors.rows);
  py::array_t<float> scores({vectors.rows, n});
  const rank::Ranking out{matrix<Column>(best, "best"), matrix<float>(scores, "scores"), counts.mutable_data()};
  run(threads, [&](const Team& team) { rank::top_n(vectors, view, filter, out, team); });
  return py::make_tuple(best, scores, counts);
}

py::array_t<float> score_pairs(const py::array& queries, const py::array& items, const py::array& bias,
                               const py::array& query_rows, const py::array& item_rows, int threads) {
  const auto left = matrix<const float>(queries, "queries");
  const auto right = matrix<const float>(items, "items", kAnySize, left.cols);
  const float* biases = vector<const float>(bias, "bias", right.rows);
  const rank::Pairs pairs{indices(query_rows, "query_rows", left.rows),
                          indices(item_rows, "item_rows", right.rows, query_rows.size()), query_rows.size()};
  py::array_t<float> scores(pairs.size);
  float* out = scores.mutable_data();
  run(threads, [&](const Team& team) { rank::score_pairs(left, right, biases, pairs, out, team); });
  return scores;
}

}  // namespace

void register_rank(py::module_& module) {
  module.def("build_catalogue", &build_catalogue, "items"_a, "bias"_a, "threads"_a);
  module.def("top_n", &top_n, "queries"_a, "catalogue"_a, "excluded"_a, "allowed"_a, "n"_a, "threads"_a);
  module.def("score_pairs", &score_pairs, "queries"_a, "items"_a, "bias"_a, "query_rows"_a, "item_rows"_a, "threads"_a);
}

}  // namespace kithrec::bindings
