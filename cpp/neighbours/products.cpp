#include "neighbours/products.hpp"

#include "core/sparse.hpp"

namespace kithrec::neighbours {
namespace {

void prune(const Pruning& pruning, Index row, RowSums& sums, Entries& out) {
  if (pruning.skipped) sums.take(pruning.skipped[row]);
  sums.drain(pruning.column_scales, out);
  out.keep_highest(pruning.most);
}

}  // namespace

RowBlocks sparse_product(const Csr& left, const Csr& right, const Pruning& pruning, const Team& team) {
  const Index grain = ceil_div(rows_per_task(left), 4);
  return sparse_rows<1>(left.rows, right.cols, grain, team, [&](Index r, Entries& out, RowSums& sums) {
    sums.add_product(left, r, right);
    prune(pruning, r, sums, out);
  });
}

RowBlocks successors(const Sequences& sequences, const Csr& events, std::span<const float> weights, float most_each,
                     const Pruning& pruning, const Team& team) {
  const Index window = std::ssize(weights);
  const auto fill = [&](Index r, Entries& out, RowSums& sums, RowSums& of_user) {
    const auto row = events.row(r);
    for (std::size_t j = 0; j < row.size(); ++j) {
      const Index event = row[j];
      Index last = std::min(event + window, sequences.size - 1);
      while (sequences.users[last] != sequences.users[event]) --last;
      of_user.add(sequences.items + event + 1, weights.data(), last - event, 1);
      if (j + 1 < row.size() && sequences.users[row[j + 1]] == sequences.users[event]) continue;
      of_user.drain(nullptr, out);
      for (Index k = 0; k < out.size; ++k) out.values[k] = std::min(out.values[k], most_each);
      sums.add(out.columns.data(), out.values.data(), out.size, 1);
    }
    prune(pruning, r, sums, out);
  };
  return sparse_rows<2>(events.rows, sequences.n_items, rows_per_task(events), team, fill);
}

}  // namespace kithrec::neighbours
