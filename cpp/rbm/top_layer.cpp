#include "rbm/top_layer.hpp"

namespace kithrec::rbm {

TopLayer::TopLayer(const Weights& weights, const Schedule& schedule, const Csr& units)
    : weights_(weights),
      rows_(weights, schedule),
      units_(units),
      heads_(rows_.size(), -1),
      tallies_(rows_.size()),
      terms_(heads_.data()) {}

void TopLayer::begin(std::span<const Column> users, Index step) {
  offsets_.assign(1, 0);
  entry_units_.clear();
  for (const Column user : users) {
    entry_units_.insert(entry_units_.end(), units_.row(user).begin(), units_.row(user).end());
    offsets_.push_back(std::ssize(entry_units_));
  }
  for (const Column unit : entry_units_) rows_.catch_up(unit, step);
  for (auto* values : {&means_, &slopes_, &states_, &by_biases_}) values->resize(entry_units_.size());
  by_weights_.resize(std::max(by_weights_.size(), entry_units_.size() * rows_.width()));
}

TopLayer::Entries TopLayer::of(Index user) {
  const Index first = offsets_[user];
  const Index count = offsets_[user + 1] - first;
  const Index width = rows_.width();
  const ConstMatrix weights{weights_.rows.data, rows_.size(), width, weights_.rows.stride};
  return {{weights, weights_.scalars, std::span(entry_units_).subspan(first, count)},
          means_.data() + first,
          slopes_.data() + first,
          states_.data() + first,
          {by_weights_.data() + first * width, count, width, width},
          by_biases_.data() + first};
}

void TopLayer::find_slopes(const Sparsity& sparsity) {
  for (const Column unit : entry_units_) tallies_[unit] = {};
  for (std::size_t entry = 0; entry < entry_units_.size(); ++entry) {
    tallies_[entry_units_[entry]].sum += means_[entry];
    ++tallies_[entry_units_[entry]].count;
  }
  for (std::size_t entry = 0; entry < entry_units_.size(); ++entry) {
    const auto [sum, count] = tallies_[entry_units_[entry]];
    slopes_[entry] = sparsity.slope(sum / static_cast<float>(count), count, std::ssize(offsets_) - 1);
  }
}

void TopLayer::update(Index step, float scale, const Team& team) {
  for (std::size_t entry = 0; entry < entry_units_.size(); ++entry) {
    terms_.add(entry_units_[entry], &by_weights_[entry * rows_.width()], by_biases_[entry]);
  }
  parallel_for(team, std::ssize(terms_.touched()), 256, [&](Index begin, Index end, int) {
    std::vector<float> scratch(rows_.width());
    for (Index j = begin; j < end; ++j) terms_.apply(terms_.touched()[j], rows_, step, scale, scratch.data());
  });
  terms_.clear();
}

}  // namespace kithrec::rbm
