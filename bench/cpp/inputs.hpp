// Random inputs the size of a mid-sized data set, and the counter that every benchmark reports.
#pragma once

#include <benchmark/benchmark.h>

#include <cmath>
#include <vector>

#include "core/dense.hpp"
#include "core/random.hpp"
#include "core/sparse.hpp"

namespace kithrec::bench {

inline constexpr Index kUsers = 30'000;
inline constexpr Index kItems = 40'000;
inline constexpr Index kEvents = 800'000;

class RandomMatrix {
 public:
  RandomMatrix(Index rows, Index cols, float scale = 1)
      : storage_(rows * cols), view{storage_.data(), rows, cols, cols} {
    fill_uniform(view, view.cols, 1, static_cast<std::uint64_t>(rows), Team{});
    for (float& value : storage_) value *= scale;
  }

 private:
  std::vector<float> storage_;

 public:
  const Matrix view;
};

// Columns have a long tail of popularity.
class RandomRows {
 public:
  RandomRows(Index rows, Index cols, Index events, float value) : indptr_(rows + 1), indices_(events), values_(events) {
    std::vector<Column> row_of(events);
    std::vector<Column> column_of(events);
    const std::vector<float> values(events, value);
    RandomStream stream{1};
    for (Index j = 0; j < events; ++j) {
      row_of[j] = static_cast<Column>(stream.bits() % rows);
      column_of[j] = static_cast<Column>(std::pow(stream.uniform(), 3) * static_cast<double>(cols));
    }
    compress({row_of.data(), column_of.data(), values.data(), events}, rows, Aggregate::kMax,
             {indptr_.data(), indices_.data(), values_.data()}, Team{});
    view = {indptr_.data(), indices_.data(), values_.data(), rows, cols};
  }

  Csr view;

 private:
  std::vector<Index> indptr_;
  std::vector<Column> indices_;
  std::vector<float> values_;
};

inline Team team_of(const benchmark::State& state) { return {static_cast<int>(state.range(1))}; }

inline void report_flops(benchmark::State& state, Index each_iteration) {
  state.counters["GFLOP"] = {1e-9 * static_cast<double>(each_iteration), benchmark::Counter::kIsIterationInvariantRate};
}

inline void factors_and_threads(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"factors", "threads"})->ArgsProduct({{64, 128, 256}, {1, 2}});
  benchmark->UseRealTime()->Unit(benchmark::kMillisecond);
}

}  // namespace kithrec::bench
