#include <numeric>

#include "inputs.hpp"
#include "rbm/train.hpp"
#include "rbm/visible_layer.hpp"

namespace kithrec::bench {
namespace {

constexpr Index kBatch = 100;
constexpr Index kRbmUsers = 2000;
constexpr Index kLikes = 40;
constexpr Index kFriends = 14;
constexpr rbm::Schedule kSchedule{0.003f, 0.8f, 0.001f};

// Weights of the given size, and biases that turn on about kLikes units.
struct Layer {
  Layer(Index units, Index width, float scale) : rows(units, 2 * width, scale), scalars(units, 3, 0), steps(units) {
    for (Index unit = 0; unit < units; ++unit) {
      std::fill_n(rows.view.row(unit) + width, width, 0.0f);
      *scalars.view.row(unit) = std::log(static_cast<float>(kLikes) / static_cast<float>(units));
    }
  }
  rbm::Weights view() { return {rows.view, scalars.view, steps.data()}; }

  RandomMatrix rows;
  RandomMatrix scalars;
  std::vector<Index> steps;
};

// The rate is that of the dense product that the sample stands in for. Small weights are thinned, large ones tiled.
void Sample(benchmark::State& state, float scale) {
  const Index k = state.range(0);
  Layer layer(kItems, k, scale / static_cast<float>(k));
  rbm::VisibleLayer visible(layer.view(), kSchedule, kBatch, 0, 0, team_of(state));
  rbm::HiddenStates hidden(kBatch, k);
  const std::vector<float> probabilities(k, 0.3f);
  RandomStream stream{0};
  for (Index user = 0; user < kBatch; ++user) hidden.draw(user, probabilities.data(), stream);
  for (auto _ : state) visible.sample(hidden, kBatch, 0, {});
  report_flops(state, 2 * kBatch * kItems * k);
}
BENCHMARK_CAPTURE(Sample, small_weights, 2)->Apply(factors_and_threads);
BENCHMARK_CAPTURE(Sample, large_weights, 24)->Apply(factors_and_threads);

// An epoch of CD-1 steps. The rate is that of the five dense products in each.
void ContrastiveDivergence(benchmark::State& state) {
  const Index k = state.range(0);
  Layer layer(kItems, k, 0.017f);
  const RandomRows data(kRbmUsers, kItems, kRbmUsers * kLikes, 1);
  const RandomMatrix bias(2, k, 0);
  std::vector<Column> users(kRbmUsers);
  std::iota(users.begin(), users.end(), 0);
  Index step = 0;
  for (auto _ : state) {
    rbm::train(data.view, layer.view(), 1, {k, bias.view, {0, 0}}, {}, {users, kBatch, kSchedule, 1, 0, &step},
               team_of(state));
  }
  report_flops(state, 10 * kRbmUsers * kItems * k);
}
BENCHMARK(ContrastiveDivergence)->Apply(factors_and_threads);

// Two rounds, which is too few for any user to stop early.
void MeanField(benchmark::State& state) {
  constexpr int kRounds = 2;
  const Index k = state.range(0);
  const RandomRows units(kUsers, kUsers, kUsers * kFriends, 1);
  const RandomMatrix weights(kUsers, k, 0.3f);
  const RandomMatrix biases(1, kUsers);
  const RandomMatrix inputs(kUsers, k);
  for (auto _ : state) rbm::infer(units.view, weights.view, biases.view.data, k, kRounds, inputs.view, team_of(state));
  report_flops(state, 4 * kRounds * units.view.size() * k);
}
BENCHMARK(MeanField)->Apply(factors_and_threads);

}  // namespace
}  // namespace kithrec::bench
