#include <pybind11/stl.h>

#include <optional>
#include <tuple>

#include "bindings/arrays.hpp"
#include "rbm/train.hpp"
#include "rbm/visible_layer.hpp"

namespace kithrec::bindings {
namespace {

// Python passes each struct of rbm/train.hpp as a tuple of its fields.
using ScheduleTuple = std::tuple<float, float, float>;
using SparsityTuple = std::tuple<float, float>;
using WeightsTuple = std::tuple<py::array, py::array, py::array>;
using MiddleTuple = std::tuple<Index, py::array, SparsityTuple>;
using TopTuple = std::tuple<WeightsTuple, py::tuple, SparsityTuple, int>;
using EpochTuple = std::tuple<py::array, Index, ScheduleTuple, int, std::uint64_t, py::array>;

void require_width(Index width, Index factors) {
  require(width > 0 && width % simd::kFactorMultiple == 0, "the width", "be a multiple of FACTOR_MULTIPLE");
  require(factors >= 1 && factors <= width, "factors", "fit the width");
}

rbm::Schedule schedule_of(const ScheduleTuple& parts) {
  const auto [rate, momentum, decay] = parts;
  require(rate >= 0 && momentum >= 0 && momentum < 1 && decay >= 0, "schedule", "be in range");
  return {rate, momentum, decay};
}

rbm::Weights weights_of(const WeightsTuple& parts, Index units = kAnySize, Index width = kAnySize) {
  const auto rows = matrix<float>(std::get<0>(parts), "weights", units, width == kAnySize ? kAnySize : 2 * width);
  require(rows.cols % 2 == 0 && rows.rows <= kMostColumns, "weights", "have a velocity each, and fit 32 bits");
  require_width(rows.cols / 2, 1);
  return {rows, matrix<float>(std::get<1>(parts), "scalars", rows.rows, rbm::Weights::kScalars),
          vector<Index>(std::get<2>(parts), "steps", rows.rows)};
}

rbm::Middle middle_of(const MiddleTuple& parts, Index width) {
  const auto& [factors, bias, sparsity] = parts;
  require_width(width, factors);
  return {factors, matrix<float>(bias, "bias", 2, width), {std::get<0>(sparsity), std::get<1>(sparsity)}};
}

rbm::Top top_of(const TopTuple& parts, Index users, Index width) {
  const auto& [weights, units, sparsity, rounds] = parts;
  require(rounds >= 1, "rounds", "be positive");
  const Csr rows = csr(units, "units", users);
  return {weights_of(weights, rows.cols, width), rows, {std::get<0>(sparsity), std::get<1>(sparsity)}, rounds};
}

rbm::Epoch epoch_of(const EpochTuple& parts, Index users) {
  const auto& [order, batch_size, schedule, gibbs_steps, seed, step] = parts;
  require(batch_size >= 1 && batch_size <= kMostColumns && gibbs_steps >= 1, "batch_size and gibbs_steps",
          "be positive");
  require(order.size() >= 1 && order.size() <= kMostColumns &&
              ceil_div(order.size(), batch_size) * gibbs_steps < kMostColumns,
          "users", "make at least one sweep, and fewer than 2^31");
  Index* clock = vector<Index>(step, "step", 1);
  require(*clock >= 0 && *clock < Index{1} << 62, "step", "be a count");
  return {{indices(order, "users", users), static_cast<std::size_t>(order.size())},
          batch_size,
          schedule_of(schedule),
          gibbs_steps,
          seed,
          clock};
}

void train(const py::tuple& data, const WeightsTuple& visible, float input_scale, const MiddleTuple& middle,
           const std::optional<TopTuple>& top, const EpochTuple& epoch, bool interruptible, int threads) {
  const Csr rows = csr(data, "data");
  const rbm::Weights weights = weights_of(visible, rows.cols);
  const rbm::Middle shared = middle_of(middle, weights.width());
  const auto upper = top ? std::optional(top_of(*top, rows.rows, weights.width())) : std::nullopt;
  const rbm::Epoch plan = epoch_of(epoch, rows.rows);
  run(threads, [&](const Team& team) {
    rbm::train(rows, weights, input_scale, shared, upper, plan, interruptible ? team : Team{team.threads});
  });
}

void pretrain_top(const py::array& activations, const MiddleTuple& middle, const TopTuple& top, const EpochTuple& epoch,
                  int threads) {
  const auto observed = matrix<const float>(activations, "activations");
  const rbm::Middle shared = middle_of(middle, observed.cols);
  const rbm::Top upper = top_of(top, observed.rows, observed.cols);
  const rbm::Epoch plan = epoch_of(epoch, observed.rows);
  run(threads, [&](const Team& team) { rbm::pretrain_top(observed, shared, upper, plan, team); });
}

py::tuple read_out(const WeightsTuple& layer, const ScheduleTuple& schedule, Index step, int threads) {
  const rbm::Weights weights = weights_of(layer);
  const rbm::Schedule rule = schedule_of(schedule);
  py::array_t<float> rows({weights.rows.rows, weights.width()});
  py::array_t<float> biases(weights.rows.rows);
  const auto out = matrix<float>(rows, "rows");
  float* biases_out = biases.mutable_data();
  run(threads, [&](const Team& team) { rbm::read_out(weights, rule, step, out, biases_out, team); });
  return py::make_tuple(rows, biases);
}

void mean_field(const py::tuple& units, const py::array& weights, const py::array& biases, Index factors, int rounds,
                const py::array& inputs, int threads) {
  const Csr rows = csr(units, "units");
  const auto top = matrix<const float>(weights, "weights", rows.cols);
  require_width(top.cols, factors);
  require(rounds >= 1, "rounds", "be positive");
  const float* bias = vector<const float>(biases, "biases", rows.cols);
  const auto out = matrix<float>(inputs, "inputs", rows.rows, top.cols);
  run(threads, [&](const Team& team) { rbm::infer(rows, top, bias, factors, rounds, out, team); });
}

// The sampler alone: how often each unit is on for each hidden state, over idle steps from step 0.
py::array_t<Index> count_samples(const WeightsTuple& layer, const ScheduleTuple& schedule, const py::array& hidden,
                                 Index steps, std::uint64_t seed, int threads) {
  const rbm::Weights weights = weights_of(layer);
  const rbm::Schedule rule = schedule_of(schedule);
  const auto given = matrix<const float>(hidden, "hidden", kAnySize, weights.width());
  require(given.rows < kMostColumns && steps < kMostColumns, "hidden and steps", "fit 32 bits");
  py::array_t<Index> result({given.rows, weights.rows.rows});
  const auto counts = matrix<Index>(result, "result");
  run(threads, [&](const Team& team) {
    std::fill_n(counts.data, counts.rows * counts.cols, 0);
    rbm::VisibleLayer visible(weights, rule, given.rows + 1, seed, 0, team);  // As in a batch that is one user short.
    rbm::HiddenStates states(given.rows, given.cols);
    RandomStream stream{seed};
    for (Index user = 0; user < given.rows; ++user) states.draw(user, given.row(user), stream);
    for (Index step = 0; step < steps; ++step) {
      visible.sample(states, given.rows, step, {});
      visible.each_activation([&](rbm::Activation on) { ++counts.row(on.user)[on.unit]; });
      visible.update(step, 0);
    }
  });
  return result;
}

}  // namespace

void register_rbm(py::module_& module) {
  module.def("rbm_train", &train, "data"_a, "visible"_a, "input_scale"_a, "middle"_a, "top"_a, "epoch"_a,
             "interruptible"_a, "threads"_a);
  module.def("rbm_pretrain_top", &pretrain_top, "activations"_a, "middle"_a, "top"_a, "epoch"_a, "threads"_a);
  module.def("rbm_read_out", &read_out, "layer"_a, "schedule"_a, "step"_a, "threads"_a);
  module.def("rbm_mean_field", &mean_field, "units"_a, "weights"_a, "biases"_a, "factors"_a, "rounds"_a, "inputs"_a,
             "threads"_a);
  module.def("rbm_count_samples", &count_samples, "layer"_a, "schedule"_a, "hidden"_a, "steps"_a, "seed"_a,
             "threads"_a);
}

}  // namespace kithrec::bindings
