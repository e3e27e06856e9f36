// One user's past as Blend's signals read it: their likes, what each counts under each weighting, and their context.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/views.hpp"

namespace kithrec::blend {

// A kind's code is its role plus its place among the kinds of that role, as in python/kithrec/data/kinds.py.
enum Role : int { kAnyKind = -1, kTarget = 0, kOtherKind = 64, kUndo = 128 };
inline constexpr int kMostKinds = 32;
inline constexpr int kKindsInContext = 3;

// What a user's weights are linear in. Each count is taken as log(1 + count).
enum Contexts : Index {
  kOne,
  kLikes,
  kAbsence,        // The logarithm of the age of the last event.
  kRepeats,        // The logarithm of the events for each like.
  kFamiliarity,    // The users of the latest item; in no known order, the mean over the likes.
  kCartSize,       // Its items.
  kCartHadBefore,  // The share of them that are in an earlier basket.
  kTargets,        // Where there are other kinds: the likes with a target event.
  kOfKinds,  // For each of the first other kinds, its likes, and the logarithm of the share that have a target event.
  kContexts = kOfKinds + 2 * kKindsInContext,
};
using Context = std::array<float, kContexts>;

// How much each of a user's likes counts. Only the events of `kind` do, and with h(x) = 2^(−x / half_life) it is, `by`:
//   kLike     1, if it has any
//   kPlace    Σ h(later events), over the last `span` events
//   kAge      Σ h(age)
//   kBasket   Σ h(later baskets) over the baskets that have it, as a share of the same over all
//   kCart     1, if it is in the cart
//   kOverlap  Σ (items shared with the cart)² / size, over the baskets that have it
// Likes in no known order are of target events: they share the places equally, and count their values as events.
struct Weighting {
  enum By { kLike, kPlace, kAge, kBasket, kCart, kOverlap } by;
  float half_life;
  int kind;
  int span;

  bool operator==(const Weighting&) const = default;
};

// An age is a share of the span. A user whose first event is at most `newcomer_age` old is still in their first visit.
struct Clock {
  double start;
  double now;
  float newcomer_age;
};

// What turns a row of a batch into a History.
struct Counting {
  Clock clock;
  const float* audiences;  // The users of each item.
  bool has_kinds;
  std::vector<Weighting> weightings = {};
};

struct Batch {
  Csr history;  // A pair with a positive value is a like.
  // Each user's events, oldest first. Only the positive events of likes count. With a null indptr there are none, with
  // null values all are positive, with null times all happen now, and with null kinds all are target events.
  Csr events;
  const double* times;
  const std::uint8_t* kinds;
  const std::int64_t* baskets;  // A basket is the target events with one number here, or with 0 and one time.
  Csr cart;                     // It may have a null indptr. Its items are likes, and the last basket of any events.
  const bool* in_session;       // It may be null.
  ConstMatrix vectors;
  ConstMatrix profiles;  // It may have no columns.
};

struct History {
  History() = default;
  // `slots` has -1 for each item, and is left so.
  History(const Counting& counting, const Batch& batch, Index row, std::span<Column> slots);

  std::span<const float> counts(Index weighting) const {
    return {all_counts.data() + weighting * std::ssize(likes), likes.size()};
  }

  std::vector<Column> likes;
  std::vector<std::uint8_t> is_browsed;  // For each like: whether it has events, and none is a target or an undo.
  std::vector<float> all_counts;         // Weightings × likes.
  Context context{};
  float session_share = 0;
  bool has_cart = false;
};

}  // namespace kithrec::blend
