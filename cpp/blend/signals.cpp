#include "blend/signals.hpp"

#include "core/simd.hpp"
#include "core/sparse.hpp"

namespace kithrec::blend {
namespace {

using neighbours::Entries;
using neighbours::RowSums;

// In whole registers, so that a value's logarithm does not depend on its place.
void add_logarithms(Entries& entries, float scale, float weight, RowSums& total) {
  using namespace simd;
  float* values = entries.values.data();
  for (Index j = 0; j < entries.size; j += kLanes)
    store(values + j, Eigen::internal::plog(madd(load(values + j), broadcast(scale), broadcast(1))));
  total.add(entries.columns.data(), values, entries.size, weight);
}

}  // namespace

neighbours::RowBlocks sum_signals(std::span<const Signal> signals, const SignalWeights& weights, const Team& team) {
  const Csr& own = weights.own;
  const auto fill = [&](Index user, Entries& entries, RowSums& total, RowSums& sums) {
    const auto owned = own.row(user);
    total.add(owned.data(), own.values + own.indptr[user], std::ssize(owned), 1);
    for (Index s = 0; s < std::ssize(signals); ++s) {
      const auto& [history, related, scale, most] = signals[s];
      const Index first = history.indptr[user];
      if (related.indptr) {
        sums.add_product(history, user, related);
      } else {
        sums.add(history.indices + first, history.values + first, history.indptr[user + 1] - first, 1);
      }
      entries.resize(std::ssize(owned));
      for (Index j = 0; j < entries.size; ++j) {
        entries.columns[j] = owned[j];
        entries.values[j] = sums.take(owned[j]);
      }
      add_logarithms(entries, scale, weights.of_own.row(user)[s], total);
      sums.drain(nullptr, entries);
      entries.keep_highest(most);
      add_logarithms(entries, scale, weights.of_new.row(user)[s], total);
    }
    total.drain(nullptr, entries);
  };
  return neighbours::sparse_rows<2>(own.rows, own.cols, ceil_div(rows_per_task(own), 4), team, fill);
}

}  // namespace kithrec::blend
