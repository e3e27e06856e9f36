#include <pybind11/stl.h>

#include <optional>

#include "als/exposure.hpp"
#include "als/solve_rows.hpp"
#include "bindings/arrays.hpp"
#include "core/dense.hpp"
#include "core/simd.hpp"

namespace kithrec::bindings {
namespace {

void solve_rows(const py::tuple& confidence, const py::array& fixed, const py::array& gram, const py::array& ridge,
                const py::array& solution, int steps, float tolerance, float relaxation, int threads,
                const std::optional<py::array>& pull) {
  const Csr rows = csr(confidence, "confidence", kAnySize, kAnySize, threads);
  const auto y = factors<const float>(fixed, "fixed", rows.cols);
  require(y.cols > 0 && y.cols % simd::kFactorMultiple == 0, "fixed", "be padded to a multiple of FACTOR_MULTIPLE");
  const als::Problem problem{rows, y, vector<const float>(gram, "gram", y.width()),
                             vector<const float>(ridge, "ridge", rows.rows),
                             pull ? matrix<const float>(*pull, "pull", rows.rows, y.width()) : ConstMatrix{}};
  const auto x = factors<float>(solution, "solution", rows.rows);
  require(x.width() <= y.width(), "solution", "have the shape that the other arguments imply");
  run(threads, [&](const Team& team) { als::solve_rows(problem, {steps, tolerance, relaxation}, x, team); });
}

py::array_t<float> bound_rough_gram(const py::array& tall, int threads) {
  const auto from = factors<const float>(tall, "tall");
  require(from.cols > 0, "tall", "have a column");
  py::array_t<float> result({from.width(), from.width()});
  const auto out = matrix<float>(result, "result");
  run(threads, [&](const Team& team) { rough_gram(from, out, team); });
  return result;
}

void bound_rough_multiply(const py::array& tall, const py::array& small, const py::array& out, int threads) {
  const auto left = factors<const float>(tall, "tall");
  const auto right = matrix<const float>(small, "small");
  const auto to = factors<float>(out, "out", left.rows);
  require(right.rows <= left.width() && right.cols <= to.width(), "small",
          "have the shape that the other arguments imply");
  run(threads, [&](const Team& team) { rough_multiply(left, right, to, team); });
}

py::array_t<double> exposure_step(const py::tuple& likes, const py::array& rows, const py::array& fixed,
                                  const py::array& row_odds, const py::array& column_odds,
                                  const py::array& column_weights, float precision, const py::array& pull,
                                  int threads) {
  const Csr stored = csr(likes, "likes");
  const auto x = matrix<const float>(rows, "rows", stored.rows);
  const als::Exposure problem{stored,
                              x,
                              matrix<const float>(fixed, "fixed", stored.cols, x.cols),
                              vector<const float>(row_odds, "row_odds", stored.rows),
                              vector<const float>(column_odds, "column_odds", stored.cols),
                              vector<const float>(column_weights, "column_weights", stored.cols),
                              precision};
  const auto to = matrix<float>(pull, "pull", x.rows, x.cols);
  py::array_t<double> shortfall(x.rows);
  double* shortfall_out = shortfall.mutable_data();
  run(threads, [&](const Team& team) { als::exposure_step(problem, to, shortfall_out, team); });
  return shortfall;
}

}  // namespace

void register_als(py::module_& module) {
  module.attr("FACTOR_MULTIPLE") = simd::kFactorMultiple;
  module.def("rough_gram", &bound_rough_gram, "tall"_a, "threads"_a);
  module.def("rough_multiply", &bound_rough_multiply, "tall"_a, "small"_a, "out"_a, "threads"_a);
  module.def("solve_rows", &solve_rows, "confidence"_a, "fixed"_a, "gram"_a, "ridge"_a, "solution"_a, "steps"_a,
             "tolerance"_a, "relaxation"_a, "threads"_a, "pull"_a = py::none());
  module.def("exposure_step", &exposure_step, "likes"_a, "rows"_a, "fixed"_a, "row_odds"_a, "column_odds"_a,
             "column_weights"_a, "precision"_a, "pull"_a, "threads"_a);
}

}  // namespace kithrec::bindings
