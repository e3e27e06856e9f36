#include "als/exposure.hpp"
#include "als/solve_rows.hpp"
#include "inputs.hpp"

namespace kithrec::bench {
namespace {

void SolveRows(benchmark::State& state) {
  constexpr int kSteps = 3;
  const Index k = state.range(0);
  const RandomRows confidence(kUsers, kItems, kEvents, 50);
  const RandomMatrix fixed(kItems, k, 0.1f);
  const RandomMatrix solution(kUsers, k);
  const std::vector<float> spectrum(k, kItems * 0.01f / 3);
  const std::vector<float> ridge(kUsers, 50);
  for (auto _ : state) {
    state.PauseTiming();
    fill_uniform(solution.view, solution.view.cols, 1, 0, team_of(state));  // A solved row would stop early.
    state.ResumeTiming();
    als::solve_rows({confidence.view, fixed.view, spectrum.data(), ridge.data()}, {kSteps, 0, 1}, solution.view,
                    team_of(state));
  }
  // The residual and each step but the last take a dot product and an update for each entry; the last, the product
  // alone.
  report_flops(state, (4 * kSteps + 2) * confidence.view.size() * k);
}
BENCHMARK(SolveRows)->Apply(factors_and_threads);

void ExposureStep(benchmark::State& state) {
  constexpr Index kRows = 2000;
  const Index k = state.range(0);
  const RandomRows likes(kRows, kItems, 50 * kRows, 1);
  const RandomMatrix rows(kRows, k, 0.2f);
  const RandomMatrix fixed(kItems, k, 0.2f);
  const RandomMatrix pull(kRows, k);
  const std::vector<float> row_odds(kRows, 1);
  const std::vector<float> column_odds(kItems, 0.05f);
  const std::vector<float> weights(kItems, 1);
  std::vector<double> shortfall(kRows);
  for (auto _ : state) {
    als::exposure_step({likes.view, rows.view, fixed.view, row_odds.data(), column_odds.data(), weights.data(), 1},
                       pull.view, shortfall.data(), team_of(state));
  }
  report_flops(state, 4 * kRows * kItems * k);
}
BENCHMARK(ExposureStep)->Apply(factors_and_threads);

}  // namespace
}  // namespace kithrec::bench
