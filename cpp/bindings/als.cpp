#include "als/solve_rows.hpp"
#include "bindings/arrays.hpp"

namespace kithrec::bindings {
namespace {

void solve_rows(const py::tuple& confidence, const py::array& fixed, const py::array& gram, const py::array& ridge,
                const py::array& solution, int steps, float tolerance, float relaxation, int threads) {
  const Csr rows = csr(confidence, "confidence");
  const auto y = matrix<const float>(fixed, "fixed", rows.cols);
  require(y.cols > 0 && y.cols % als::kFactorMultiple == 0, "fixed", "be padded to a multiple of FACTOR_MULTIPLE");
  const als::Problem problem{rows, y, vector<const float>(gram, "gram", y.cols),
                             vector<const float>(ridge, "ridge", rows.rows)};
  const auto x = matrix<float>(solution, "solution", rows.rows, y.cols);
  run(threads, [&](const Team& team) { als::solve_rows(problem, {steps, tolerance, relaxation}, x, team); });
}

}  // namespace

void register_als(py::module_& module) {
  module.attr("FACTOR_MULTIPLE") = als::kFactorMultiple;
  module.def("solve_rows", &solve_rows, "confidence"_a, "fixed"_a, "gram"_a, "ridge"_a, "solution"_a, "steps"_a,
             "tolerance"_a, "relaxation"_a, "threads"_a);
}

}  // namespace kithrec::bindings
