#include "bindings/arrays.hpp"
#include "blend/softmax.hpp"
#include "core/simd.hpp"

namespace kithrec::bindings {
namespace {

constexpr Index kMostSignals = 256;

// They have no offsets or targets yet.
blend::Candidates checked_candidates(const py::array& indptr, const py::array& features, ConstMatrix weights) {
  const auto values = matrix<const blend::Half>(features, "features", kAnySize, weights.cols);
  const Index* starts = vector<const Index>(indptr, "indptr", weights.rows + 1);
  require(values.cols % simd::kFactorMultiple == 0 && values.cols <= kMostSignals, "features", "be few and padded");
  require(starts[0] == 0 && starts[weights.rows] == values.rows && std::is_sorted(starts, starts + weights.rows + 1),
          "indptr", "rise from zero to the number of candidates");
  return {starts, values, nullptr, nullptr};
}

ConstMatrix weights_for(const py::array& features, const py::array& weights) {
  return matrix<const float>(weights, "weights", kAnySize, matrix<const blend::Half>(features, "features").cols);
}

py::array_t<float> score_candidates(const py::array& indptr, const py::array& features, const py::array& weights,
                                    int threads) {
  const ConstMatrix by_user = weights_for(features, weights);
  const blend::Candidates candidates = checked_candidates(indptr, features, by_user);
  py::array_t<float> scores(candidates.features.rows);
  float* out = scores.mutable_data();
  run(threads, [&](const Team& team) { blend::score_candidates(candidates, by_user, out, team); });
  return scores;
}

py::tuple softmax_derivatives(const py::array& indptr, const py::array& features, const py::array& offsets,
                              const py::array& targets, const py::array& weights, const py::array& factors,
                              int threads) {
  const ConstMatrix by_user = weights_for(features, weights);
  const auto of_hessians = matrix<const float>(factors, "factors", by_user.rows);
  require(of_hessians.cols <= kMostSignals, "factors", "be few");
  blend::Candidates candidates = checked_candidates(indptr, features, by_user);
  const auto values = candidates.features;
  candidates.offsets = vector<const float>(offsets, "offsets", values.rows);
  candidates.targets = vector<const float>(targets, "targets", values.rows);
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
  module.def("score_candidates", &score_candidates, "indptr"_a, "features"_a, "weights"_a, "threads"_a);
  module.def("softmax_derivatives", &softmax_derivatives, "indptr"_a, "features"_a, "offsets"_a, "targets"_a,
             "weights"_a, "factors"_a, "threads"_a);
}

}  // namespace kithrec::bindings
