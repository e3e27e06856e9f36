#include "blend/history.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "core/simd.hpp"

namespace kithrec::blend {
namespace {

constexpr float kMostHalvings = 100;   // What is older still counts for something in a float.
constexpr float kHalfLivesKept = 6;    // Earlier events would add under 2% to a sum by place or basket.
constexpr float kLargestCount = 1e9f;  // So that no sum overflows.
constexpr float kShortestAbsence = 3e-3f;
constexpr float kImaginedTargets = 0.5f;  // Among kImaginedLikes of a kind, to steady the share of a few.
constexpr float kImaginedLikes = 3;

using KindSet = std::uint64_t;

// All target kinds are one, and no weighting reads an undo.
KindSet set_of(int kind) {
  if (kind == kAnyKind) return ~KindSet{0};
  if (kind < kOtherKind) return 1;
  return kind < kOtherKind + kMostKinds ? KindSet{2} << (kind - kOtherKind) : 0;
}

float age(const Clock& clock, double time) {
  const double span = clock.now / 2 - clock.start / 2;  // Halves, so that no difference overflows.
  const double held = time >= clock.start ? std::min(time, clock.now) : clock.start;
  return static_cast<float>((clock.now / 2 - held / 2) / (span > 0 ? span : 1));
}

// The events that count.
struct Events {
  std::vector<Column> likes;  // The place of each one's item among the likes.
  std::vector<KindSet> kinds;
  std::vector<Index> entries;  // In the batch.
  std::vector<float> ages;     // With room past the end.

  Index size() const { return std::ssize(likes); }
};

// Each basket's distinct likes, with the baskets in order of their first events.
struct Baskets {
  std::vector<Index> starts{0};
  std::vector<Column> likes;

  Index size() const { return std::ssize(starts) - 1; }
  std::span<const Column> operator[](Index b) const { return {likes.data() + starts[b], likes.data() + starts[b + 1]}; }
};

Baskets find_baskets(const Batch& batch, const Events& events, Index n_likes, bool has_cart) {
  std::vector<std::pair<Column, Column>> members;  // A basket and a like.
  members.reserve(events.likes.size());
  std::unordered_map<std::int64_t, Column> numbered;
  Column count = 0;
  Column of_time = -1;
  double time = 0;
  std::int64_t previous = 0;
  for (Index e = 0; e < events.size(); ++e) {
    if (events.kinds[e] != set_of(kTarget)) continue;
    const Index entry = events.entries[e];
    const std::int64_t id = batch.baskets ? batch.baskets[entry] : 0;
    Column basket = 0;
    if (id == 0) {
      const double own = batch.times ? batch.times[entry] : 0;
      if (of_time < 0 || own != time) of_time = count++;
      time = own;
      basket = of_time;
    } else if (id == previous) {
      basket = members.back().first;
    } else {
      basket = numbered.try_emplace(id, count).first->second;
      count += basket == count;
    }
    previous = id;
    members.emplace_back(basket, events.likes[e]);
  }
  const Column of_cart = has_cart && !members.empty() ? members.back().first : -1;
  constexpr auto kBasketOf = &std::pair<Column, Column>::first;
  if (!std::ranges::is_sorted(members, {}, kBasketOf)) std::ranges::stable_sort(members, {}, kBasketOf);
  Baskets baskets;
  baskets.likes.reserve(members.size());
  std::vector<Column> latest(n_likes, -1);
  for (std::size_t m = 0; m < members.size(); ++m) {
    const auto [basket, like] = members[m];
    if (basket == of_cart) continue;
    if (std::exchange(latest[like], basket) != basket) baskets.likes.push_back(like);
    if (m + 1 == members.size() || members[m + 1].first != basket) baskets.starts.push_back(std::ssize(baskets.likes));
  }
  return baskets;
}

// All that the weightings and the context read of one user.
struct Past {
  std::vector<float> values;   // Of the likes.
  std::vector<KindSet> kinds;  // Those of each like's events.
  std::vector<float> in_cart;  // 1 or 0, for each like.
  Events events;
  Baskets baskets;
};

// It works in whole registers, so that a result does not depend on its place.
void count_by_age(const Weighting& weighting, const Events& events, std::span<float> counts) {
  using namespace simd;
  const KindSet kinds = set_of(weighting.kind);
  const Packet rate = broadcast(std::log(2.0f) / weighting.half_life);
  for (Index first = 0; first < events.size(); first += kLanes) {
    float decayed[kLanes];
    const Packet ages = load(&events.ages[first]);
    store(decayed, exp_minus(min(mul(ages, rate), broadcast(kMostHalvings * std::log(2.0f)))));
    for (Index e = first; e < std::min(first + kLanes, events.size()); ++e)
      counts[events.likes[e]] += events.kinds[e] & kinds ? decayed[e - first] : 0;
  }
}

Index places_kept(const Weighting& weighting) { return 1 + std::lround(kHalfLivesKept * weighting.half_life); }

void count_by_place(const Weighting& weighting, const Events& events, std::span<float> counts) {
  const KindSet kinds = set_of(weighting.kind);
  const float ratio = std::exp2(-1 / weighting.half_life);
  if (!events.size()) {
    const auto length = static_cast<float>(counts.size());
    const float places = std::min(length, static_cast<float>(weighting.span));
    if (kinds & set_of(kTarget)) std::ranges::fill(counts, (1 - std::pow(ratio, places)) / (1 - ratio) / length);
    return;
  }
  const Index end = std::min<Index>(weighting.span, places_kept(weighting));
  float weight = 1;
  for (Index e = events.size() - 1, place = 0; e >= 0 && place < end; --e) {
    if (!(events.kinds[e] & kinds)) continue;
    ++place;
    counts[events.likes[e]] += weight;
    weight *= ratio;
  }
}

void count_by_basket(const Weighting& weighting, const Baskets& baskets, std::span<float> counts) {
  const float ratio = std::exp2(-1 / weighting.half_life);
  float weight = 1;
  float total = 0;
  const Index first = std::max<Index>(baskets.size() - places_kept(weighting), 0);
  for (Index b = baskets.size() - 1; b >= first; --b, weight *= ratio) {
    for (const Column like : baskets[b]) counts[like] += weight;
    total += weight;
  }
  for (float& count : counts) count /= std::max(total, 1.0f);
}

void count_by_overlap(const Past& past, std::span<float> counts) {
  for (Index b = 0; b < past.baskets.size(); ++b) {
    const auto basket = past.baskets[b];
    float shared = 0;
    for (const Column like : basket) shared += past.in_cart[like];
    for (const Column like : basket) counts[like] += shared * shared / static_cast<float>(basket.size());
  }
}

void count(const Weighting& weighting, const Past& past, std::span<float> counts) {
  switch (weighting.by) {
    case Weighting::kLike:
      for (std::size_t j = 0; j < counts.size(); ++j) counts[j] = past.kinds[j] & set_of(weighting.kind) ? 1 : 0;
      return;
    case Weighting::kPlace:
      return count_by_place(weighting, past.events, counts);
    case Weighting::kAge:
      if (past.events.size()) return count_by_age(weighting, past.events, counts);
      if (set_of(weighting.kind) & set_of(kTarget)) std::ranges::copy(past.values, counts.begin());
      return;
    case Weighting::kBasket:
      return count_by_basket(weighting, past.baskets, counts);
    case Weighting::kCart:
      std::ranges::copy(past.in_cart, counts.begin());
      return;
    case Weighting::kOverlap:
      if (!past.in_cart.empty()) count_by_overlap(past, counts);
  }
}

Context context_of(const Counting& counting, std::span<const Column> likes, const Past& past) {
  const Events& events = past.events;
  const auto n_likes = static_cast<float>(likes.size());
  Context context{1, std::log1p(n_likes)};
  context[kAbsence] = std::log((events.size() ? events.ages[events.size() - 1] : 0) + kShortestAbsence);
  if (events.size()) {
    context[kRepeats] = std::log(std::max(static_cast<float>(events.size()) / n_likes, 1.0f));
    context[kFamiliarity] = std::log1p(counting.audiences[likes[events.likes.back()]]);
  } else {
    for (const Column item : likes) context[kFamiliarity] += std::log1p(counting.audiences[item]) / n_likes;
  }
  if (const float size = std::reduce(past.in_cart.begin(), past.in_cart.end()); size > 0) {
    std::vector<float> is_waiting = past.in_cart;
    float had = 0;
    for (const Column like : past.baskets.likes) had += std::exchange(is_waiting[like], 0.0f);
    context[kCartSize] = std::log1p(size);
    context[kCartHadBefore] = had / size;
  }
  if (!counting.has_kinds) return context;
  const auto having = [&](KindSet all) {
    return static_cast<float>(std::ranges::count_if(past.kinds, [&](KindSet own) { return (own & all) == all; }));
  };
  context[kTargets] = std::log1p(having(set_of(kTarget)));
  for (int k = 0; k < kKindsInContext; ++k) {
    const KindSet kind = set_of(kOtherKind + k);
    const float total = having(kind);
    context[kOfKinds + 2 * k] = std::log1p(total);
    context[kOfKinds + 2 * k + 1] =
        std::log((having(kind | set_of(kTarget)) + kImaginedTargets) / (total + kImaginedLikes));
  }
  return context;
}

}  // namespace

History::History(const Counting& counting, const Batch& batch, Index row, std::span<Column> slots) {
  Past past;
  likes.reserve(batch.history.row(row).size());
  past.values.reserve(likes.capacity());
  for (Index j = batch.history.indptr[row]; j < batch.history.indptr[row + 1]; ++j) {
    if (!(batch.history.values[j] > 0)) continue;
    slots[batch.history.indices[j]] = static_cast<Column>(likes.size());
    likes.push_back(batch.history.indices[j]);
    past.values.push_back(std::min(batch.history.values[j], kLargestCount));
  }
  const Index n_likes = std::ssize(likes);
  past.kinds.assign(n_likes, 0);
  std::vector<std::uint8_t> is_seen(n_likes);
  Events& events = past.events;
  if (const Csr& given = batch.events; given.indptr) {
    events.likes.reserve(given.row(row).size());
    events.kinds.reserve(events.likes.capacity());
    events.entries.reserve(events.likes.capacity());
    events.ages.reserve(events.likes.capacity() + simd::kLanes);
    for (Index e = given.indptr[row]; e < given.indptr[row + 1]; ++e) {
      const Column like = slots[given.indices[e]];
      if (like < 0) continue;
      const int kind = batch.kinds ? batch.kinds[e] : int{kTarget};
      is_seen[like] |= kind < kOtherKind || kind >= kUndo;
      if (!set_of(kind) || (given.values && !(given.values[e] > 0))) continue;
      past.kinds[like] |= set_of(kind);
      events.likes.push_back(like);
      events.kinds.push_back(set_of(kind));
      events.entries.push_back(e);
      events.ages.push_back(batch.times ? age(counting.clock, batch.times[e]) : 0);
    }
    events.ages.resize(events.size() + simd::kLanes);
  }
  has_cart = batch.cart.indptr && !batch.cart.row(row).empty();
  if (has_cart) {
    past.in_cart.assign(n_likes, 0);
    for (const Column item : batch.cart.row(row))
      if (slots[item] >= 0) past.in_cart[slots[item]] = 1;
  }
  for (const Column item : likes) slots[item] = -1;

  is_browsed.resize(n_likes);
  for (Index j = 0; j < n_likes; ++j) {
    is_browsed[j] = past.kinds[j] && !is_seen[j];
    if (!past.kinds[j]) past.kinds[j] = set_of(kTarget);
  }
  const auto reads_baskets = [](const Weighting& one) {
    return one.by == Weighting::kBasket || one.by == Weighting::kOverlap;
  };
  if (has_cart || std::ranges::any_of(counting.weightings, reads_baskets))
    past.baskets = find_baskets(batch, events, n_likes, has_cart);
  context = context_of(counting, likes, past);
  if (events.size() && counting.clock.newcomer_age > 0)
    session_share = std::clamp(2 - events.ages.front() / counting.clock.newcomer_age, 0.0f, 1.0f);
  if (batch.in_session && batch.in_session[row]) session_share = 1;

  all_counts.assign(counting.weightings.size() * n_likes, 0);
  for (Index w = 0; w < std::ssize(counting.weightings) && n_likes; ++w)
    count(counting.weightings[w], past, {all_counts.data() + w * n_likes, likes.size()});
}

}  // namespace kithrec::blend
