// Blend's sparse term: a weighted sum of signals, each the logarithm of a sparse product.
#pragma once

#include <span>

#include "neighbours/sparse_row.hpp"

namespace kithrec::blend {

// For user u and item i, it is log(1 + scale · x), where x = (history · related)[u, i] is not negative.
struct Signal {
  Csr history;  // Users × sources. A row may be in any order, and may repeat a column.
  Csr related;  // Sources × items. A null indptr stands for the identity.
  float scale;
  Index most;  // Besides the user's own items, only so many of the highest count.
};

struct SignalWeights {
  ConstMatrix of_new;  // Users × signals, for the items that a user has not had.
  ConstMatrix of_own;  // For those in the user's row of `own`.
  Csr own;             // Its values are added to the sum.
};

neighbours::RowBlocks sum_signals(std::span<const Signal> signals, const SignalWeights& weights, const Team& team);

}  // namespace kithrec::blend
