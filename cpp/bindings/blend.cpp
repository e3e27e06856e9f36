#include "bindings/arrays.hpp"
#include "blend/softmax.hpp"
#include "core/simd.hpp"

namespace kithrec::bindings {
namespace {

py::tuple softmax_derivatives(const py::array& indptr, const py::array& features, const py::array& offsets,
                              const py::array& targets, const py::array& weights, const py::array& factors,
                              int threads) {
  constexpr Index kMostSignals = 256;
  const auto values = matrix<const blend::Half>(features, "features");
  const auto by_user = matrix<const float>(weights, "weights", kAnySize, values.cols);
  const auto of_hessians = matrix<const float>(factors, "factors", by_user.rows);
  require(of_hessians.cols <= kMostSignals, "factors", "be few");
  const Index* starts = vector<const Index>(indptr, "indptr", by_user.rows + 1);
  require(values.cols % simd::kFactorMultiple == 0 && values.cols <= kMostSignals, "features", "be few and padded");
  require(starts[0] == 0 && starts[by_user.rows] == values.rows && std::is_sorted(starts, starts + by_user.rows + 1),
          "indptr", "rise from zero to the number of candidates");
  const blend::Candidates candidates{starts, values, vector<const float>(offsets, "offsets", values.rows),
                                     vector<const float>(targets, "targets", values.rows)};
  py::array_t<double> losses(by_user.rows);
  py::array_t<float> gradients({by_user.rows, values.cols});
  py::array_t<float> hessians({of_hessians.cols, values.cols * values.cols});
  const blend::Derivatives out{losses.mutable_data(), matrix<float>(gradients, "gradients"),
                               matrix<float>(hessians, "hessians")};
  run(threads, [&](const Team& team) { blend::softmax_derivatives(candidates, by_user, of_hessians, out, team); });
  return py::make_tuple(losses, gradients, hessians);
}

}  // namespace

void register_blend(py::module_& module) {
  module.def("softmax_derivatives", &softmax_derivatives, "indptr"_a, "features"_a, "offsets"_a, "targets"_a,
             "weights"_a, "factors"_a, "threads"_a);
}

}  // namespace kithrec::bindings
