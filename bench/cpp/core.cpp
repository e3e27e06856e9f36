#include "inputs.hpp"

namespace kithrec::bench {
namespace {

void Gram(benchmark::State& state) {
  const Index k = state.range(0);
  const RandomMatrix tall(kItems, k);
  const RandomMatrix out(k, k);
  for (auto _ : state) gram(tall.view, out.view, team_of(state));
  report_flops(state, kItems * k * (k + 1));  // One triangle.
}
BENCHMARK(Gram)->Apply(factors_and_threads);

void Multiply(benchmark::State& state) {
  const Index k = state.range(0);
  const RandomMatrix tall(kItems, k);
  const RandomMatrix small(k, k);
  const RandomMatrix out(kItems, k);
  for (auto _ : state) multiply(tall.view, small.view, out.view, team_of(state));
  report_flops(state, 2 * kItems * k * k);
}
BENCHMARK(Multiply)->Apply(factors_and_threads);

void SparseMultiply(benchmark::State& state) {
  const Index k = state.range(0);
  const RandomRows rows(kUsers, kItems, kEvents, 1);
  const RandomMatrix dense(kItems, k);
  const RandomMatrix out(kUsers, k);
  for (auto _ : state) sparse_multiply(rows.view, dense.view, out.view, team_of(state));
  report_flops(state, 2 * rows.view.size() * k);
}
BENCHMARK(SparseMultiply)->Apply(factors_and_threads);

}  // namespace
}  // namespace kithrec::bench
