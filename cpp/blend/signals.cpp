#include "blend/signals.hpp"

#include <cmath>

#include "core/simd.hpp"

namespace kithrec::blend {
namespace {

using Vector = Eigen::Map<Eigen::VectorXf>;
using ConstVector = Eigen::Map<const Eigen::VectorXf>;

// It works in whole registers, so that a result does not depend on its place. There is room past the end.
void take_logarithms(neighbours::Entries& entries, float scale) {
  using namespace simd;
  float* values = entries.values.data();
  for (Index j = 0; j < entries.size; j += kLanes)
    store(values + j, Eigen::internal::plog(madd(load(values + j), broadcast(scale), broadcast(1))));
}

void normalise(Vector vector) {
  const double norm = vector.cast<double>().norm();
  if (norm > 0) vector = (vector.cast<double>() / norm).cast<float>();
}

bool is_dense(const Signal& signal) { return signal.shape != Signal::kItem && signal.shape != Signal::kProduct; }

}  // namespace

std::unique_ptr<Scratch>& Scratch::kept() {
  thread_local std::unique_ptr<Scratch> scratch;
  return scratch;
}

void SignalSet::add(Signal signal, Weighting weighting) {
  std::vector<Weighting>& weightings = counting.weightings;
  signal.weighting = std::ranges::find(weightings, weighting) - weightings.begin();
  if (signal.weighting == std::ssize(weightings)) weightings.push_back(weighting);
  if (is_dense(signal)) {
    const auto has_it = [&](Index s) {
      const Signal& other = signals[s];
      return other.shape == signal.shape && other.weighting == signal.weighting && other.steps == signal.steps;
    };
    signal.column = std::ranges::find_if(directions, has_it) - directions.begin();
    if (signal.column == std::ssize(directions)) directions.push_back(size());
  } else {
    signal.column = signal.shape == Signal::kItem ? n_item_signals++ : n_products++;
  }
  if (signal.shape == Signal::kProduct) {
    const auto has_room = [&](const std::vector<Index>& group) {
      const Csr& ties = signals[group[0]].related;
      return std::ssize(group) < TieSums::kSignals && ties.indptr == signal.related.indptr &&
             ties.values == signal.related.values;
    };
    const auto group = std::ranges::find_if(products, has_room);
    (group == products.end() ? products.emplace_back() : *group).push_back(size());
  }
  signals.push_back(signal);
}

User::User(const SignalSet& set, const Batch& batch, Index row, Scratch& scratch)
    : History(set.counting, batch, row, scratch.slots), set_(&set) {
  find_directions(batch, row);
  has_only_profile_ = likes.empty() && ConstVector(batch.vectors.row(row), set.factors).isZero(0);
  has_nothing = has_only_profile_ && ConstVector(batch.profiles.row(row), batch.profiles.cols).isZero(0);
}

void User::find_directions(const Batch& batch, Index row) {
  const Index factors = set_->factors;
  directions_.assign(set_->directions.size() * factors, 0);
  for (const Index first : set_->directions) {
    const Signal& signal = set_->signals[first];
    Vector direction(directions_.data() + signal.column * factors, factors);
    if (signal.shape == Signal::kProfile) {
      if (batch.profiles.cols) direction = ConstVector(batch.profiles.row(row), factors);
    } else if (signal.shape != Signal::kSteps) {
      direction = ConstVector(batch.vectors.row(row), factors);
    } else {
      const auto count = counts(signal);
      for (const auto& [vectors, scales] : set_->steps[signal.steps]) {
        for (std::size_t j = 0; j < likes.size(); ++j)
          if (count[j] > 0) direction += count[j] * scales[likes[j]] * ConstVector(vectors.row(likes[j]), factors);
      }
    }
    if (signal.shape == Signal::kUnitVector || signal.shape == Signal::kSteps) normalise(direction);
  }
}

void User::multiply(Scratch& scratch) {
  neighbours::Entries& entries = scratch.entries;
  TieSums& sums = scratch.sums;
  const Index n_likes = std::ssize(likes);
  of_likes_.resize(set_->n_products * n_likes);
  spans_.resize(set_->n_products);
  for (const std::vector<Index>& group : set_->products) {
    TieSums::Terms terms[TieSums::kSignals];
    for (std::size_t s = 0; s < group.size(); ++s)
      terms[s] = {counts(set_->signals[group[s]]), set_->signals[group[s]].is_squared};
    if (const Csr& ties = set_->signals[group[0]].related; ties.indptr) sums.plan(likes, {terms, group.size()}, ties);
  }
  scratch.reached.clear();
  scratch.of_reached.clear();
  for (const std::vector<Index>& group : set_->products) {
    const bool has_ties = set_->signals[group[0]].related.indptr;
    if (has_ties) sums.multiply(likes);
    for (Index s = 0; s < std::ssize(group); ++s) {
      const Signal& signal = set_->signals[group[s]];
      entries.resize(n_likes);
      for (Index j = 0; j < n_likes; ++j) entries.values[j] = has_ties ? sums.of_likes[j][s] : counts(signal)[j];
      take_logarithms(entries, signal.scale);
      std::copy_n(entries.values.begin(), n_likes, of_likes_.begin() + signal.column * n_likes);
      if (!has_ties) continue;

      sums.write_others(s, set_->most_new, entries);
      take_logarithms(entries, signal.scale);
      spans_[signal.column] = {std::ssize(scratch.reached), std::ssize(scratch.reached) + entries.size};
      scratch.reached.insert(scratch.reached.end(), entries.columns.data(), entries.columns.data() + entries.size);
      scratch.of_reached.insert(scratch.of_reached.end(), entries.values.data(), entries.values.data() + entries.size);
    }
  }
  reached_ = scratch.reached;  // With no room to spare, since learning keeps thousands of users.
  of_reached_ = scratch.of_reached;
}

void User::weigh(const Mixture& mixture, float* weights) const {
  const Index size = set_->size();
  float shares[Mixture::kPurposes] = {1 - session_share, session_share};
  if (has_cart || has_only_profile_) {
    std::ranges::fill(shares, 0.0f);
    shares[has_cart ? Mixture::kCart : Mixture::kNewcomer] = 1;
  }
  for (Index items = 0; items < Mixture::kItemClasses; ++items) {
    Vector sum(weights + items * size, size);
    sum.setZero();
    for (Index purpose = 0; purpose < Mixture::kPurposes; ++purpose) {
      for (Index c = 0; c < kContexts && shares[purpose] > 0; ++c) {
        const float held = std::min(std::max(context[c], mixture.low[c]), mixture.high[c]);
        const float* slopes = mixture.weights + ((purpose * Mixture::kItemClasses + items) * kContexts + c) * size;
        sum += shares[purpose] * held * ConstVector(slopes, size);
      }
    }
  }
}

float User::dense_value(const Signal& signal, Column item) const {
  if (signal.shape == Signal::kItem) return set_->item_values.row(item)[signal.column];
  const auto& [vectors, scales] = set_->blocks[signal.block];
  if (scales[item] == 0) return 0;
  const ConstVector direction(directions_.data() + signal.column * set_->factors, set_->factors);
  return signal.scale * scales[item] * direction.dot(ConstVector(vectors.row(item), set_->factors));
}

float User::dense_value_of_row(const Signal& signal, const float* row) const {
  const Index factors = set_->factors;
  if (signal.shape == Signal::kItem) return row[std::ssize(set_->blocks) * factors + signal.column];
  const ConstVector direction(directions_.data() + signal.column * factors, factors);
  return signal.scale * direction.dot(ConstVector(row + signal.block * factors, factors));
}

void User::values(std::span<const Column> items, std::span<const Column> signals, Matrix out, Scratch& scratch) const {
  const Index count = std::ssize(items);
  std::fill_n(out.data, (count + 1) * out.stride, 0.0f);
  scratch.mark(items);
  std::vector<std::pair<Index, const Signal*>> of_items, of_vectors;
  for (Index s = 0; s < std::ssize(signals); ++s) {
    const Signal& signal = set_->signals[signals[s]];
    if (signal.shape != Signal::kProduct) {
      (signal.shape == Signal::kItem ? of_items : of_vectors).emplace_back(s, &signal);
      continue;
    }
    const auto place = [&](Column item, float value) { out.row(scratch.slots[item] + 1)[s] = value; };
    for (std::size_t j = 0; j < likes.size(); ++j) place(likes[j], of_likes_[signal.column * likes.size() + j]);
    for (auto [j, end] = spans_[signal.column]; j < end; ++j) place(reached_[j], of_reached_[j]);
  }
  scratch.unmark(items);
  for (Index p = 0; p < count; ++p) {
    const Column later = items[std::min(p + 4, count - 1)];
    simd::prefetch(set_->item_values.row(later), set_->item_values.cols);
    for (Index b = 0; b < std::ssize(set_->blocks); ++b) {
      const ConstMatrix& vectors = set_->blocks[b].vectors;
      if (!b || vectors.data != set_->blocks[b - 1].vectors.data) simd::prefetch(vectors.row(later), set_->factors);
    }
    float* row = out.row(p + 1);
    for (const auto& [s, signal] : of_items) row[s] = set_->item_values.row(items[p])[signal->column];
    for (const auto& [s, signal] : of_vectors) row[s] = dense_value(*signal, items[p]);
  }
}

void User::query(const float* weights, const float* in_bias, float* vector, Scratch& scratch) const {
  const SignalSet& set = *set_;
  const Index factors = set.factors;
  const Index n_likes = std::ssize(likes);
  const Index n_blocks = std::ssize(set.blocks);
  // The user's likes have other weights. The sparse row carries what the dense signals gain by that, in each class.
  Eigen::MatrixXf gains = Eigen::MatrixXf::Zero(set.width(), Mixture::kItemClasses);
  Eigen::VectorXf own = Eigen::VectorXf::Zero(n_likes);
  Vector query(vector, set.width());
  query.setZero();
  for (Index s = 0; s < set.size() && !has_nothing; ++s) {
    const Signal& signal = set.signals[s];
    const Eigen::RowVector3f by_class(weights[s], weights[set.size() + s], weights[2 * set.size() + s]);
    const float of_new = by_class[Mixture::kNew];
    const Eigen::RowVector3f gain = by_class.array() - of_new;
    if (signal.shape == Signal::kItem) {
      query[n_blocks * factors + signal.column] = (of_new - in_bias[s]) / set.item_scale;
      gains.row(n_blocks * factors + signal.column) = gain;
    } else if (signal.shape == Signal::kProduct) {
      const auto [first, end] = spans_[signal.column];
      scratch.total.add(reached_.data() + first, of_reached_.data() + first, of_new == 0 ? 0 : end - first, of_new);
      const float* values = of_likes_.data() + signal.column * n_likes;
      for (Index j = 0; j < n_likes; ++j)
        own[j] += (is_browsed[j] ? by_class[Mixture::kBrowsed] : by_class[Mixture::kOwn]) * values[j];
    } else {
      const ConstVector direction(directions_.data() + signal.column * factors, factors);
      query.segment(signal.block * factors, factors) += of_new * signal.scale * direction;
      for (const Index items : {Mixture::kOwn, Mixture::kBrowsed})
        gains.col(items).segment(signal.block * factors, factors) += gain[items] * signal.scale * direction;
    }
  }
  for (Index j = 0, end = gains.isZero(0) ? 0 : n_likes; j < end; ++j) {
    const Column item = likes[j];
    const auto gain = gains.col(class_of(j));
    for (Index b = 0; b < n_blocks; ++b) {
      const auto& [vectors, scales] = set.blocks[b];
      simd::prefetch(vectors.row(likes[std::min(j + 4, end - 1)]), factors);
      if (scales[item] != 0)
        own[j] += scales[item] * gain.segment(b * factors, factors).dot(ConstVector(vectors.row(item), factors));
    }
    own[j] += gain.tail(set.item_values.cols).dot(ConstVector(set.item_values.row(item), set.item_values.cols));
  }
  scratch.total.add(likes.data(), own.data(), n_likes, 1);
  scratch.total.drain(nullptr, scratch.entries);
}

}  // namespace kithrec::blend
