#include <pybind11/stl.h>

#include "bindings/sparse_rows.hpp"
#include "blend/signals.hpp"
#include "blend/softmax.hpp"
#include "core/simd.hpp"

namespace kithrec::bindings {
namespace {

// The fields of blend::Signal.
using SignalTuple = std::tuple<py::tuple, const CheckedCsr*, float, Index>;

py::tuple sum_signals(const std::vector<SignalTuple>& given, const py::array& of_new, const py::array& of_own,
                      const py::tuple& own, int threads) {
  const Csr owned = csr(own, "own");
  const blend::SignalWeights weights{matrix<const float>(of_new, "of_new", owned.rows, std::ssize(given)),
                                     matrix<const float>(of_own, "of_own", owned.rows, std::ssize(given)), owned};
  std::vector<blend::Signal> signals;
  for (const auto& [history, related, scale, most] : given) {
    require(!related || related->view.cols == owned.cols, "related", "have a column for each item");
    require(most >= 0, "most", "be a count");
    signals.push_back({csr(history, "history", owned.rows, related ? related->view.rows : owned.cols),
                       related ? related->view : Csr{}, scale, most});
  }
  return run_for_rows(threads, [&](const Team& team) { return blend::sum_signals(signals, weights, team); });
}

py::tuple softmax_derivatives(const py::array& indptr, const py::array& features, const py::array& offsets,
                              const py::array& targets, const py::array& weights, int threads) {
  constexpr Index kMostSignals = 256;
  const auto values = matrix<const float>(features, "features");
  const auto by_user = matrix<const float>(weights, "weights", kAnySize, values.cols);
  const Index* starts = vector<const Index>(indptr, "indptr", by_user.rows + 1);
  require(values.cols % simd::kFactorMultiple == 0 && values.cols <= kMostSignals, "features", "be few and padded");
  require(starts[0] == 0 && starts[by_user.rows] == values.rows && std::is_sorted(starts, starts + by_user.rows + 1),
          "indptr", "rise from zero to the number of candidates");
  const blend::Candidates candidates{starts, values, vector<const float>(offsets, "offsets", values.rows),
                                     vector<const float>(targets, "targets", values.rows)};
  py::array_t<double> losses(by_user.rows);
  py::array_t<float> gradients({by_user.rows, values.cols});
  py::array_t<float> hessians({by_user.rows, values.cols * values.cols});
  const blend::Derivatives out{losses.mutable_data(), matrix<float>(gradients, "gradients"),
                               matrix<float>(hessians, "hessians")};
  run(threads, [&](const Team& team) { blend::softmax_derivatives(candidates, by_user, out, team); });
  return py::make_tuple(losses, gradients, hessians);
}

}  // namespace

void register_blend(py::module_& module) {
  module.def("sum_signals", &sum_signals, "signals"_a, "of_new"_a, "of_own"_a, "own"_a, "threads"_a);
  module.def("softmax_derivatives", &softmax_derivatives, "indptr"_a, "features"_a, "offsets"_a, "targets"_a,
             "weights"_a, "threads"_a);
}

}  // namespace kithrec::bindings
