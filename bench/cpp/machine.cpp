// The two bounds against which the kernels are placed.
#include "core/product.hpp"
#include "inputs.hpp"

namespace kithrec::bench {
namespace {

// A product whose operands stay in the first-level cache.
void PeakProduct(benchmark::State& state) {
  constexpr Index kRows = 24;
  constexpr Index kDepth = 96;
  constexpr Index kRepeats = 4000;
  const RandomMatrix left(kRows, kDepth);
  const RandomMatrix right(kDepth, simd::kProductWidth);
  const Team team = team_of(state);
  for (auto _ : state) {
    parallel_for(team, team.threads, 1, [&](Index, Index, int) {
      const RandomMatrix out(kRows, simd::kProductWidth);
      for (Index j = 0; j < kRepeats; ++j) simd::product<true>({left.view.data, kDepth, 1, right.view, out.view});
      benchmark::DoNotOptimize(*out.view.data);
    });
  }
  report_flops(state, 2 * kRows * kDepth * simd::kProductWidth * kRepeats * team.threads);
}
BENCHMARK(PeakProduct)->Args({0, 1})->Args({0, 2})->UseRealTime();

// Reads an array of so many megabytes.
void Bandwidth(benchmark::State& state) {
  constexpr Index kWidth = 1 << 18;
  const RandomMatrix data(state.range(0), kWidth);
  for (auto _ : state) {
    parallel_for(team_of(state), data.view.rows, 1, [&](Index row, Index, int) {
      float total = Eigen::Map<const Eigen::VectorXf>(data.view.row(row), kWidth).sum();
      benchmark::DoNotOptimize(total);
    });
  }
  state.SetBytesProcessed(state.iterations() * data.view.rows * kWidth * 4);
}
BENCHMARK(Bandwidth)->ArgsProduct({{16, 1024}, {1, 2}})->UseRealTime();

}  // namespace
}  // namespace kithrec::bench
