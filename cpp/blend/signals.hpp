// Blend's signals for one user: from a history to each signal's value, and to the query that sums them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "blend/history.hpp"
#include "blend/tie_sums.hpp"
#include "neighbours/sparse_row.hpp"

namespace kithrec::blend {

// A vector for each item: its row times its scale.
struct ScaledRows {
  ConstMatrix vectors;
  const float* scales;
};

// The value for user u and item i is, by shape:
//   kItem     item_values[i, column]
//   kProduct  log(1 + scale · Σ count(u, j) · related[j, i]), over the likes j
//   others    scale · direction(u) · blocks[block][i]
// The direction is the user's vector, its unit vector, their profile, or the unit vector of Σ count(u, j) · step(j).
struct Signal {
  enum Shape { kItem, kProduct, kVector, kUnitVector, kProfile, kSteps } shape;
  Index weighting;
  Index steps;
  Index block;
  Csr related;      // A null indptr stands for the identity.
  bool is_squared;  // Whether each of its entries counts as its square.
  float scale;
  Column reason;
  Index column = 0;  // Among the items' values, the products or the directions. `add` sets it.
};

struct SignalSet {
  Index items;
  Index factors;
  Counting counting;
  Index most_new;  // Of the items that a user has not had, a product reaches only so many.
  // The search's vector of an item is its row of each block, and then its values times `item_scale`.
  std::vector<ScaledRows> blocks;
  ConstMatrix item_values;
  float item_scale;
  std::vector<std::vector<ScaledRows>> steps;  // Each is a sum.
  std::vector<Signal> signals = {};
  std::vector<Index> directions = {};             // For each distinct one, the first signal that has it.
  std::vector<std::vector<Index>> products = {};  // The signals that are products, in groups that read the same ties.
  Index n_item_signals = 0;
  Index n_products = 0;

  void add(Signal signal, Weighting weighting);
  Index size() const { return std::ssize(signals); }
  Index width() const { return std::ssize(blocks) * factors + item_values.cols; }
};

// The weight of each signal is linear in the context, which is held between `low` and `high`.
struct Mixture {
  enum Purpose { kList, kSession, kNewcomer, kCart, kPurposes };
  enum Items { kNew, kOwn, kBrowsed, kItemClasses };

  const float* weights;  // Purposes × classes of items × contexts × signals.
  const float* low;
  const float* high;
};

// Memory that is linear in the items, and is left clean. A thread keeps its own, since one list takes less time than
// making it.
struct Scratch {
  explicit Scratch(Index items) : sums(items), total(items), slots(items, -1) {}

  template <class Work>
  static void with(Index items, Work&& work) {
    std::unique_ptr<Scratch> scratch = std::move(kept());  // An exception drops it, clean or not.
    if (!scratch || std::ssize(scratch->slots) < items) scratch = std::make_unique<Scratch>(items);
    work(*scratch);
    kept() = std::move(scratch);
  }

  // Gives each of `items` its place among them as its slot, until `unmark`.
  void mark(std::span<const Column> items) {
    for (Index j = 0; j < std::ssize(items); ++j) slots[items[j]] = static_cast<Column>(j);
  }
  void unmark(std::span<const Column> items) {
    for (const Column item : items) slots[item] = -1;
  }

  TieSums sums;
  neighbours::RowSums total;
  neighbours::Entries entries;
  std::vector<Column> slots;
  std::vector<Column> reached;
  std::vector<float> of_reached;

 private:
  static std::unique_ptr<Scratch>& kept();
};

class User : public History {
 public:
  User() = default;
  User(const SignalSet& set, const Batch& batch, Index row, Scratch& scratch);

  // Works out the products, which `values` and `query` need. It is most of the work.
  void multiply(Scratch& scratch);

  // Writes classes of items × signals.
  void weigh(const Mixture& mixture, float* weights) const;

  // The class of the item that is likes[like].
  Mixture::Items class_of(Index like) const { return is_browsed[like] ? Mixture::kBrowsed : Mixture::kOwn; }

  // The value of a signal that is no product.
  float dense_value(const Signal& signal, Column item) const;

  // The same for an item that is given by its row of each block, and then its own values.
  float dense_value_of_row(const Signal& signal, const float* row) const;

  // Writes a row of the values of `signals` for each of the distinct `items`, and zeros after them. They follow a first
  // row that takes the other items' values, which spares a branch.
  void values(std::span<const Column> items, std::span<const Column> signals, Matrix out, Scratch& scratch) const;

  // Writes the query's vector, and leaves its sparse row in scratch.entries. `weights` are as `weigh` writes them. The
  // search's bias holds the items' own signals at the weights `in_bias`.
  void query(const float* weights, const float* in_bias, float* vector, Scratch& scratch) const;

  std::span<const float> counts(const Signal& signal) const { return History::counts(signal.weighting); }

  bool has_nothing = false;  // No like, no vector and no profile.

 private:
  void find_directions(const Batch& batch, Index row);

  const SignalSet* set_ = nullptr;
  bool has_only_profile_ = false;
  std::vector<float> directions_;               // Directions × factors.
  std::vector<float> of_likes_;                 // Products × likes.
  std::vector<std::pair<Index, Index>> spans_;  // Of each product's new items, in the next two.
  std::vector<Column> reached_;
  std::vector<float> of_reached_;
};

// Calls work(row, scratch) for each row of a batch.
template <class Work>
void for_each_user(const SignalSet& set, Index rows, Index grain, const Team& team, Work&& work) {
  parallel_for(team, rows, grain, [&](Index begin, Index end, int) {
    Scratch::with(set.items, [&](Scratch& scratch) {
      for (Index row = begin; row < end; ++row) work(row, scratch);
    });
  });
}

}  // namespace kithrec::blend
