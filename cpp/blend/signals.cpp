#include "blend/signals.hpp"

#include <cmath>

#include "core/simd.hpp"

namespace kithrec::blend {
namespace {

using Vector = Eigen::Map<Eigen::VectorXf>;
using ConstVector = Eigen::Map<const Eigen::VectorXf>;

constexpr float kMostHalvings = 100;   // What is older still counts for something in a float.
constexpr float kHalfLivesKept = 6;    // Earlier events would add under 2% to a sum by place.
constexpr float kLargestCount = 1e9f;  // So that no sum overflows.
constexpr float kShortestAbsence = 3e-3f;

float age(const Clock& clock, double time) {
  const double span = clock.now / 2 - clock.start / 2;  // Halves, so that no difference overflows.
  const double held = time >= clock.start ? std::min(time, clock.now) : clock.start;
  return static_cast<float>((clock.now / 2 - held / 2) / (span > 0 ? span : 1));
}

// The next two work in whole registers, so that a result does not depend on its place. There is room past the end.
void take_logarithms(neighbours::Entries& entries, float scale) {
  using namespace simd;
  float* values = entries.values.data();
  for (Index j = 0; j < entries.size; j += kLanes)
    store(values + j, Eigen::internal::plog(madd(load(values + j), broadcast(scale), broadcast(1))));
}

void decay(const float* ages, Index size, float half_life, float* out) {
  using namespace simd;
  const float rate = std::log(2.0f) / half_life;
  for (Index j = 0; j < size; j += kLanes)
    store(out + j, exp_minus(min(mul(load(ages + j), broadcast(rate)), broadcast(kMostHalvings * std::log(2.0f)))));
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
  signals.push_back(signal);
}

User::User(const SignalSet& set, const Batch& batch, Index row, Scratch& scratch) : set_(&set) {
  std::vector<float> values;
  likes.reserve(batch.history.row(row).size());
  values.reserve(likes.capacity());
  for (Index j = batch.history.indptr[row]; j < batch.history.indptr[row + 1]; ++j) {
    if (!(batch.history.values[j] > 0)) continue;
    likes.push_back(batch.history.indices[j]);
    values.push_back(std::min(batch.history.values[j], kLargestCount));
  }
  count_likes(batch, row, values, scratch);
  find_directions(batch, row);
  has_only_profile_ = likes.empty() && ConstVector(batch.vectors.row(row), set.factors).isZero(0);
  has_nothing = has_only_profile_ && ConstVector(batch.profiles.row(row), batch.profiles.cols).isZero(0);
}

void User::count_likes(const Batch& batch, Index row, const std::vector<float>& values, Scratch& scratch) {
  const Index n_likes = std::ssize(likes);
  std::vector<Column> liked;  // For each event that counts, the place of its item among the likes.
  std::vector<float> ages;
  if (const Csr& events = batch.events; events.indptr) {
    liked.reserve(events.row(row).size());
    ages.reserve(liked.capacity() + simd::kLanes);
    scratch.mark(likes);
    for (Index e = events.indptr[row]; e < events.indptr[row + 1]; ++e) {
      if (scratch.slots[events.indices[e]] < 0 || (events.values && !(events.values[e] > 0))) continue;
      liked.push_back(scratch.slots[events.indices[e]]);
      ages.push_back(batch.times ? age(set_->clock, batch.times[e]) : 0);
    }
    scratch.unmark(likes);
  }
  const Index n_events = std::ssize(liked);
  context = {1, std::log1p(static_cast<float>(n_likes)), std::log((n_events ? ages.back() : 0) + kShortestAbsence)};
  if (n_events) session_share_ = std::clamp(2 - ages.front() / set_->clock.newcomer_age, 0.0f, 1.0f);

  ages.resize(n_events + simd::kLanes);
  std::vector<float> decayed(ages.size());
  counts_.assign(set_->weightings.size() * n_likes, 0);
  float* counts = counts_.data();
  for (const auto& [by, half_life] : set_->weightings) {
    const float ratio = std::exp2(-1 / half_life);
    if (by == Weighting::kLike) {
      std::fill_n(counts, n_likes, 1.0f);
    } else if (by == Weighting::kAge) {
      if (!n_events) std::ranges::copy(values, counts);
      decay(ages.data(), n_events, half_life, decayed.data());
      for (Index e = 0; e < n_events; ++e) counts[liked[e]] += decayed[e];
    } else if (n_events) {
      const Index first = std::max<Index>(n_events - 1 - std::lround(kHalfLivesKept * half_life), 0);
      float weight = 1;
      for (Index e = n_events - 1; e >= first; --e, weight *= ratio) counts[liked[e]] += weight;
    } else if (n_likes) {
      const auto length = static_cast<float>(n_likes);
      std::fill_n(counts, n_likes, (1 - std::pow(ratio, length)) / (1 - ratio) / length);
    }
    counts += n_likes;
  }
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
  const Signal* summed = nullptr;
  of_likes_.reserve(set_->n_products * n_likes);
  starts_ = {0};
  for (const Signal& signal : set_->signals) {
    if (signal.shape != Signal::kProduct) continue;
    const bool has_ties = signal.related.indptr;
    if (has_ties && !(summed && summed->related.values == signal.related.values &&
                      summed->related.indptr == signal.related.indptr && summed->weighting == signal.weighting)) {
      sums.multiply(likes, counts(signal), signal.related);
      summed = &signal;
    }
    entries.resize(n_likes);
    for (Index j = 0; j < n_likes; ++j)
      entries.values[j] = has_ties ? sums.of_likes[j][signal.is_squared] : counts(signal)[j];
    take_logarithms(entries, signal.scale);
    of_likes_.insert(of_likes_.end(), entries.values.begin(), entries.values.begin() + n_likes);

    entries.resize(has_ties ? std::ssize(sums.others) : 0);
    std::copy_n(sums.others.begin(), entries.size, entries.columns.begin());
    for (Index j = 0; j < entries.size; ++j) entries.values[j] = sums.of_others[j][signal.is_squared];
    entries.keep_highest(set_->most_new);
    take_logarithms(entries, signal.scale);
    reached_.insert(reached_.end(), entries.columns.begin(), entries.columns.begin() + entries.size);
    of_reached_.insert(of_reached_.end(), entries.values.begin(), entries.values.begin() + entries.size);
    starts_.push_back(std::ssize(reached_));
  }
  reached_.shrink_to_fit();  // Learning keeps thousands of users.
  of_reached_.shrink_to_fit();
}

void User::weigh(const Mixture& mixture, float* of_new, float* of_own) const {
  const Index size = set_->size();
  const float shares[] = {has_only_profile_ ? 0 : 1 - session_share_, session_share_, has_only_profile_ ? 1.0f : 0.0f};
  for (const Index is_own : {0, 1}) {
    Vector weights(is_own ? of_own : of_new, size);
    weights.setZero();
    for (Index purpose = 0; purpose < Mixture::kPurposes; ++purpose) {
      for (Index c = 0; c < kContexts && shares[purpose] > 0; ++c) {
        const float held = std::min(std::max(context[c], mixture.low[c]), mixture.high[c]);
        const float* slopes = mixture.weights + ((purpose * 2 + is_own) * kContexts + c) * size;
        weights += shares[purpose] * held * ConstVector(slopes, size);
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

void User::values(std::span<const Column> items, Matrix out, Scratch& scratch) const {
  for (Index p = 0; p < std::ssize(items); ++p) {
    for (const ScaledRows& block : set_->blocks)
      simd::prefetch(block.vectors.row(items[std::min(p + 2, std::ssize(items) - 1)]), set_->factors);
    for (Index s = 0; s < set_->size(); ++s)
      out.row(p)[s] = set_->signals[s].shape == Signal::kProduct ? 0 : dense_value(set_->signals[s], items[p]);
  }
  scratch.mark(items);
  for (Index s = 0; s < set_->size(); ++s) {
    if (set_->signals[s].shape != Signal::kProduct) continue;
    const Index product = set_->signals[s].column;
    const auto place = [&](Column item, float value) {
      if (scratch.slots[item] >= 0) out.row(scratch.slots[item])[s] = value;
    };
    for (std::size_t j = 0; j < likes.size(); ++j) place(likes[j], of_likes_[product * likes.size() + j]);
    for (Index j = starts_[product]; j < starts_[product + 1]; ++j) place(reached_[j], of_reached_[j]);
  }
  scratch.unmark(items);
}

void User::query(const float* of_new, const float* of_own, const float* in_bias, float* vector,
                 Scratch& scratch) const {
  const SignalSet& set = *set_;
  const Index factors = set.factors;
  const Index n_likes = std::ssize(likes);
  const Index n_blocks = std::ssize(set.blocks);
  // The user's own items have other weights. The sparse row carries what the dense signals gain by that.
  Eigen::VectorXf gains = Eigen::VectorXf::Zero(set.width());
  Eigen::VectorXf own = Eigen::VectorXf::Zero(n_likes);
  Vector query(vector, set.width());
  query.setZero();
  for (Index s = 0; s < set.size() && !has_nothing; ++s) {
    const Signal& signal = set.signals[s];
    if (signal.shape == Signal::kItem) {
      query[n_blocks * factors + signal.column] = (of_new[s] - in_bias[s]) / set.item_scale;
      gains[n_blocks * factors + signal.column] = of_own[s] - of_new[s];
    } else if (signal.shape == Signal::kProduct) {
      const Index first = starts_[signal.column];
      scratch.total.add(reached_.data() + first, of_reached_.data() + first, starts_[signal.column + 1] - first,
                        of_new[s]);
      own += of_own[s] * ConstVector(of_likes_.data() + signal.column * n_likes, n_likes);
    } else {
      const ConstVector direction(directions_.data() + signal.column * factors, factors);
      query.segment(signal.block * factors, factors) += of_new[s] * signal.scale * direction;
      gains.segment(signal.block * factors, factors) += (of_own[s] - of_new[s]) * signal.scale * direction;
    }
  }
  for (Index j = 0, end = gains.isZero(0) ? 0 : n_likes; j < end; ++j) {
    const Column item = likes[j];
    for (Index b = 0; b < n_blocks; ++b) {
      const auto& [vectors, scales] = set.blocks[b];
      simd::prefetch(vectors.row(likes[std::min(j + 4, end - 1)]), factors);
      if (scales[item] != 0)
        own[j] += scales[item] * gains.segment(b * factors, factors).dot(ConstVector(vectors.row(item), factors));
    }
    own[j] += gains.tail(set.item_values.cols).dot(ConstVector(set.item_values.row(item), set.item_values.cols));
  }
  scratch.total.add(likes.data(), own.data(), n_likes, 1);
  scratch.total.drain(nullptr, scratch.entries);
}

}  // namespace kithrec::blend
