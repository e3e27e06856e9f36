#include <pybind11/stl.h>

#include "bindings/sparse_rows.hpp"
#include "neighbours/ease.hpp"
#include "neighbours/products.hpp"

namespace kithrec::bindings {
namespace {

neighbours::Pruning pruning(const OptionalArray& skipped, const OptionalArray& column_scales, Index most, Index rows,
                            Index columns) {
  require(most >= 0, "most", "be a count");
  return {skipped ? indices(*skipped, "skipped", columns, rows) : nullptr,
          column_scales ? vector<const float>(*column_scales, "column_scales", columns) : nullptr, most};
}

py::tuple sparse_product(const py::tuple& left, const CheckedCsr& right, const OptionalArray& skipped,
                         const OptionalArray& column_scales, Index most, int threads) {
  const Csr rows = csr(left, "left", kAnySize, right.view.rows, threads);
  const auto rule = pruning(skipped, column_scales, most, rows.rows, right.view.cols);
  return run_for_rows(threads,
                      [&](const Team& team) { return neighbours::sparse_product(rows, right.view, rule, team); });
}

py::tuple successors(const py::array& users, const py::array& items, const py::tuple& events, const py::array& weights,
                     float most_each, const OptionalArray& skipped, const py::array& column_scales, Index most,
                     int threads) {
  const std::span by_distance(vector<const float>(weights, "weights"), weights.size());
  const Index n_items = column_scales.size();
  const neighbours::Sequences sequences{vector<const Column>(users, "users"),
                                        indices(items, "items", n_items, users.size(), threads), users.size(), n_items};
  const Csr rows = csr(events, "events", kAnySize, sequences.size, threads, false);
  const auto rule = pruning(skipped, column_scales, most, rows.rows, n_items);
  return run_for_rows(threads, [&](const Team& team) {
    return neighbours::successors(sequences, rows, by_distance, most_each, rule, team);
  });
}

py::tuple ease_columns(const py::tuple& users_of_items, const py::tuple& targets, const py::tuple& members, float ridge,
                       Index most, int threads, const OptionalArray& diagonal) {
  constexpr Index kLargestBlock = 1 << 16;  // Above EASE's largest block_size, with the targets that join a block.
  const Csr users = csr(users_of_items, "users_of_items");
  const Csr wanted = csr(targets, "targets", kAnySize, users.rows);
  const neighbours::Blocks blocks{wanted, csr(members, "members", wanted.rows, users.rows)};
  require(most >= 0 && ridge > 0, "most and ridge", "be positive");
  for (Index block = 0; block < wanted.rows; ++block) {
    const auto items = blocks.members.row(block);
    const auto is_member = [&](Column item) { return std::ranges::binary_search(items, item); };
    require(std::ssize(items) <= kLargestBlock && std::ranges::is_sorted(items), "members", "be few and sorted");
    require(std::ranges::all_of(wanted.row(block), is_member), "targets", "be among the members");
  }
  float* out = diagonal ? vector<float>(*diagonal, "diagonal", wanted.size()) : nullptr;
  return run_for_rows(
      threads, [&](const Team& team) { return neighbours::ease_columns(users, blocks, ridge, most, out, team); });
}

py::array_t<Column> group_items(const py::tuple& nearest, const py::array& order, Index most) {
  const Csr matrix = csr(nearest, "neighbours", order.size(), order.size());
  const Column* items = indices(order, "order", matrix.rows);
  require(most >= 1, "most", "be positive");
  py::array_t<Column> groups(matrix.rows);
  Column* out = groups.mutable_data();
  run(1, [&](const Team&) { neighbours::group_items(matrix, items, most, out); });
  return groups;
}

}  // namespace

void register_neighbours(py::module_& module) {
  py::class_<CheckedCsr>(module, "CheckedCsr", py::module_local())
      .def(py::init<const py::tuple&>(), "matrix"_a)
      .def("__reduce__", [](const py::object& self) {
        return py::make_tuple(py::type::of(self), py::make_tuple(self.cast<const CheckedCsr&>().parts));
      });
  module.def("sparse_product", &sparse_product, "left"_a, "right"_a, "skipped"_a, "column_scales"_a, "most"_a,
             "threads"_a);
  module.def("successors", &successors, "users"_a, "items"_a, "events"_a, "weights"_a, "most_each"_a, "skipped"_a,
             "column_scales"_a, "most"_a, "threads"_a);
  module.def("ease_columns", &ease_columns, "users_of_items"_a, "targets"_a, "members"_a, "ridge"_a, "most"_a,
             "threads"_a, "diagonal"_a = py::none());
  module.def("group_items", &group_items, "neighbours"_a, "order"_a, "most"_a);
}

}  // namespace kithrec::bindings
