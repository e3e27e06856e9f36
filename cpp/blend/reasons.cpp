#include "blend/reasons.hpp"

#include <Eigen/Core>
#include <cmath>
#include <limits>

namespace kithrec::blend {
namespace {

using ConstVector = Eigen::Map<const Eigen::VectorXf>;
using Table = Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr Index kItemsAtOnce = 32;

bool has_terms(const Signal& signal) { return signal.shape != Signal::kItem && signal.shape != Signal::kProfile; }

// The cause whose shares add up to the most.
struct Strongest {
  Column reason = kOther;
  Column cause = -1;
  float total = -std::numeric_limits<float>::infinity();

  void offer(Column other_reason, float other_total, Column other_cause = -1) {
    if (other_total > total) *this = {other_reason, other_cause, other_total};
  }
};

// What each reason adds to the scores of a few items.
struct Shares {
  std::vector<Table> of_likes;  // For each reason: items × likes, or empty.
  Table of_item;                // Items × reasons, from the items' own signals.
  Table of_others;              // Items × reasons, from the user's friends and profile.
  Table is_near;                // Items × likes.
};

Shares share_out(const SignalSet& set, const ReasonRules& rules, const User& user, const float* weights,
                 std::span<const Column> items, const float* friend_shares, Scratch& scratch) {
  const Index count = std::ssize(items);
  const Index n_likes = std::ssize(user.likes);
  Shares shares{std::vector<Table>(rules.count), Table::Zero(count, rules.count), Table::Zero(count, rules.count),
                Table::Zero(count, n_likes)};
  Terms terms(set, user, items, scratch);
  Table table(count, n_likes);
  for (Index s = 0; s < set.size(); ++s) {
    const Signal& signal = set.signals[s];
    if (weights[s] == 0 || signal.reason == kSeenBefore) continue;
    if (has_terms(signal)) terms.of_signal(signal, table.data());
    const float usual = signal.shape == Signal::kProduct ? 0 : user.dense_value_of_row(signal, rules.usual_item);
    for (Index p = 0; p < count; ++p) {
      if (!has_terms(signal)) {
        Table& of_signal = signal.shape == Signal::kItem ? shares.of_item : shares.of_others;
        of_signal(p, signal.reason) += weights[s] * (user.dense_value(signal, items[p]) - usual);
        continue;
      }
      const float sum = table.row(p).sum();
      const float value =
          signal.shape == Signal::kProduct ? std::log1p(signal.scale * sum) : user.dense_value(signal, items[p]);
      float total = weights[s] * (value - usual);
      if (friend_shares && (signal.shape == Signal::kVector || signal.shape == Signal::kUnitVector)) {
        shares.of_others(p, kFriend) += weights[s] * value * friend_shares[p];
        total *= 1 - friend_shares[p];
      }
      if (!(std::abs(sum) > 1e-6f * table.row(p).abs().sum())) continue;  // Terms that all but cancel say nothing.
      Table& of_likes = shares.of_likes[signal.reason];
      if (!of_likes.size()) of_likes.setZero(count, n_likes);
      of_likes.row(p) += total / sum * table.row(p);
    }
  }
  for (const auto& [steps, least] : rules.nearness) {
    terms.of_likeness(steps, table.data());
    for (Index p = 0; p < count; ++p)
      shares.is_near.row(p) = shares.is_near.row(p).max((table.row(p) >= least[items[p]]).cast<float>());
  }
  return shares;
}

// The items' own signals largely cancel each other, so they count as one cause, named after its main part.
Strongest cause_in_item(const ReasonRules& rules, const User& user, const Shares& shares, Index p, Column item) {
  const float lead = user.has_nothing ? 1 : shares.of_item.row(p).sum();
  Column reason = rules.standings[item];
  if (reason != kNew && user.has_nothing) reason = rules.of_strangers;
  for (Column named = kTrending; named < rules.count && reason != kNew && !user.has_nothing; ++named)
    if (shares.of_item(p, named) > std::max(lead / 2, 0.0f)) reason = named;
  if (reason == kOther || !(lead > 0 || rules.standings[item] == kPopular)) return {};
  return lead > 0 ? Strongest{reason, -1, lead} : Strongest{kPopular, -1, std::numeric_limits<float>::min()};
}

Strongest strongest(const ReasonRules& rules, const User& user, Shares& shares, Index p, Column item) {
  if (std::ranges::binary_search(user.likes, item)) return {kSeenBefore, item};
  const Strongest in_item = cause_in_item(rules, user, shares, p, item);
  // Whatever a user had lifts the best sellers somewhat, and nobody would call it similar to them. So only near likes
  // count, unless that leaves no cause at all.
  if (Table& similar = shares.of_likes[kSimilar]; similar.size()) {
    const bool has_near = (similar.row(p) * shares.is_near.row(p) > 0).any();
    if (has_near || (in_item.reason != kOther && in_item.reason != kNew)) similar.row(p) *= shares.is_near.row(p);
  }
  Strongest largest{kOther, -1, 0};
  float total = 0;
  for (Column reason = 0; reason < rules.count; ++reason) {
    if (!shares.of_likes[reason].size()) continue;
    const auto row = shares.of_likes[reason].row(p);
    Eigen::Index like = 0;
    const float share = row.maxCoeff(&like);
    largest.offer(reason, share, user.likes[like]);
    total += row.sum();
  }
  Strongest found;
  if (largest.cause >= 0) found.offer(largest.reason, total, largest.cause);
  found.offer(in_item.reason, in_item.total);
  for (Column reason = 0; reason < rules.count; ++reason)
    if (shares.of_others(p, reason) > 0) found.offer(reason, shares.of_others(p, reason));
  return found.reason == kOther && rules.standings[item] == kNew ? Strongest{kNew} : found;
}

}  // namespace

Terms::Terms(const SignalSet& set, const User& user, std::span<const Column> items, Scratch& scratch)
    : set_(set), user_(user), items_(items), scratch_(scratch) {}

const std::vector<Terms::Tie>& Terms::ties(const Signal& signal) {
  const Csr& related = signal.related;
  const Weighting* weighting = &set_.counting.weightings[signal.weighting];
  for (const auto& [pattern, by, found] : ties_) {
    const auto* known = static_cast<const Weighting*>(by);
    const bool covers = known == weighting || (known->by == Weighting::kLike && known->kind == kAnyKind);
    if (pattern == related.indices && covers) return found;
  }
  std::vector<Tie> found;
  const auto counts = user_.counts(signal);
  const Index n_likes = std::ssize(user_.likes);
  scratch_.mark(items_);
  const Column* slots = scratch_.slots.data();
  for (Index j = 0; j < n_likes; ++j) {
    if (!(counts[j] > 0)) continue;
    for (Index e = related.indptr[user_.likes[j]], end = related.indptr[user_.likes[j] + 1]; e < end; ++e)
      if (slots[related.indices[e]] >= 0) found.push_back({slots[related.indices[e]] * n_likes + j, e});
  }
  scratch_.unmark(items_);
  ties_.push_back({related.indices, weighting, std::move(found)});
  return ties_.back().values;
}

const std::vector<float>& Terms::products(ConstMatrix of_likes, ConstMatrix of_items) {
  for (const auto& [left, right, found] : products_)
    if (left == of_likes.data && right == of_items.data) return found;
  const std::size_t n_likes = user_.likes.size();
  std::vector<float> found(items_.size() * n_likes);
  for (std::size_t j = 0; j < n_likes; ++j) {
    const ConstVector like(of_likes.row(user_.likes[j]), set_.factors);
    for (std::size_t p = 0; p < items_.size(); ++p)
      found[p * n_likes + j] = like.dot(ConstVector(of_items.row(items_[p]), set_.factors));
  }
  products_.push_back({of_likes.data, of_items.data, std::move(found)});
  return products_.back().values;
}

void Terms::of_signal(const Signal& signal, float* out) {
  const std::size_t n_likes = user_.likes.size();
  const auto counts = user_.counts(signal);
  std::fill_n(out, items_.size() * n_likes, 0.0f);
  if (!has_terms(signal)) return;
  if (signal.shape != Signal::kProduct) {
    std::vector<float> weights(n_likes);
    for (const auto& [vectors, scales] : set_.steps[signal.steps]) {
      const float* found = products(vectors, set_.blocks[signal.block].vectors).data();
      for (std::size_t j = 0; j < n_likes; ++j) weights[j] = counts[j] * scales[user_.likes[j]];
      for (std::size_t p = 0; p < items_.size(); ++p)
        for (std::size_t j = 0; j < n_likes; ++j) out[p * n_likes + j] += weights[j] * found[p * n_likes + j];
    }
  } else if (signal.related.indptr) {
    for (const auto& [term, entry] : ties(signal)) {
      const float tie = signal.related.values[entry];
      out[term] = counts[term % n_likes] * (signal.is_squared ? tie * tie : tie);
    }
  } else {
    for (std::size_t p = 0; p < items_.size(); ++p)
      for (std::size_t j = 0; j < n_likes; ++j) out[p * n_likes + j] = user_.likes[j] == items_[p] ? counts[j] : 0;
  }
}

void Terms::of_likeness(Index steps, float* out) {
  const std::size_t n_likes = user_.likes.size();
  std::fill_n(out, items_.size() * n_likes, 0.0f);
  std::vector<float> scales(n_likes);
  for (const ScaledRows& of_likes : set_.steps[steps]) {
    for (std::size_t j = 0; j < n_likes; ++j) scales[j] = of_likes.scales[user_.likes[j]];
    for (const ScaledRows& of_items : set_.steps[steps]) {
      const float* found = products(of_likes.vectors, of_items.vectors).data();
      for (std::size_t p = 0; p < items_.size(); ++p) {
        const float scale = of_items.scales[items_[p]];
        for (std::size_t j = 0; j < n_likes; ++j) out[p * n_likes + j] += scale * scales[j] * found[p * n_likes + j];
      }
    }
  }
}

void find_reasons(const SignalSet& set, const Mixture& mixture, const ReasonRules& rules, const User& user,
                  std::span<const Column> items, const float* friend_shares, Column* reasons, Column* causes,
                  Scratch& scratch) {
  std::vector<float> weights(Mixture::kItemClasses * set.size());  // Those of new items come first.
  user.weigh(mixture, weights.data());
  for (Index first = 0; first < std::ssize(items); first += kItemsAtOnce) {
    const auto some = items.subspan(first, std::min(kItemsAtOnce, std::ssize(items) - first));
    Shares shares =
        share_out(set, rules, user, weights.data(), some, friend_shares ? friend_shares + first : nullptr, scratch);
    for (Index p = 0; p < std::ssize(some); ++p) {
      const Strongest found = strongest(rules, user, shares, p, some[p]);
      reasons[first + p] = found.reason;
      causes[first + p] = found.cause;
    }
  }
}

}  // namespace kithrec::blend
