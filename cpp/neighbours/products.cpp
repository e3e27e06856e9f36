#include "neighbours/products.hpp"

#include "core/simd.hpp"
#include "core/sparse.hpp"

namespace kithrec::neighbours {
namespace {

void prune(const Pruning& pruning, Index row, RowSums& sums, Entries& out) {
  if (pruning.skipped) sums.take(pruning.skipped[row]);
  sums.drain(pruning.column_scales, out, pruning.most);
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
  const Column* users = sequences.users;
  const Column* items = sequences.items;
  const auto count_followers = [&](Index event) {
    const Index most = std::min(window, sequences.size - 1 - event);
    if (users[event + most] == users[event]) return most;
    Index count = 0;
    for (Index d = 1; d < most; ++d) count += users[event + d] == users[event];
    return count;
  };
  const auto fill = [&](Index r, Entries& out, RowSums& sums, RowSums& of_user) {
    constexpr Index kAhead = 12;
    for (Index j = events.indptr[r], first = j, end = events.indptr[r + 1]; j < end; ++j) {
      const Index later = events.indices[std::min(j + kAhead, events.size() - 1)];
      for (const Index place : {later, std::min(later + window, sequences.size - 1)}) {
        simd::prefetch(reinterpret_cast<const float*>(users + place), 1);
        simd::prefetch(reinterpret_cast<const float*>(items + place), 1);
      }
      const Index event = events.indices[j];
      for (Index d = 0, count = count_followers(event); d < count; ++d)
        of_user.add_unlisted(items[event + 1 + d], weights[d]);
      if (j + 1 < end && users[events.indices[j + 1]] == users[event]) continue;
      for (; first <= j; ++first) {  // An item that comes again has been taken, and adds zero.
        const Column* followers = items + events.indices[first] + 1;
        sums.add_each(followers, count_followers(events.indices[first]),
                      [&](Index d) { return std::min(of_user.take(followers[d]), most_each); });
      }
    }
    prune(pruning, r, sums, out);
  };
  return sparse_rows<2>(events.rows, sequences.n_items, rows_per_task(events), team, fill);
}

}  // namespace kithrec::neighbours
