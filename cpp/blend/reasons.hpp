// Which of a user's likes is behind each signal's value for an item, and the strongest cause of the item's score.
#pragma once

#include <deque>

#include "blend/signals.hpp"

namespace kithrec::blend {

// The reasons that have rules of their own. A signal may name any later number.
enum Reason : Column { kOther, kSeenBefore, kSimilar, kFriend, kPopular, kNew, kTrending, kFixedReasons };

// One user's terms for a few distinct items, as items × likes.
class Terms {
 public:
  Terms(const SignalSet& set, const User& user, std::span<const Column> items, Scratch& scratch);

  // A product is the logarithm of its terms' sum, and a cosine is in proportion to it. A signal of the user's vector
  // has the terms of the cosine to their likes. An item's own signal and a profile have zeros.
  void of_signal(const Signal& signal, float* out);

  // step(like) · step(item).
  void of_likeness(Index steps, float* out);

 private:
  struct Tie {
    Index term;
    Index entry;
  };
  template <class Value>
  struct Known {
    const void* first;
    const void* second;
    std::vector<Value> values;
  };

  // Several signals read the same matrices, so these two remember their results.
  const std::vector<Tie>& ties(const Signal& signal);
  const std::vector<float>& products(ConstMatrix of_likes, ConstMatrix of_items);

  const SignalSet& set_;
  const User& user_;
  std::span<const Column> items_;
  Scratch& scratch_;
  std::deque<Known<Tie>> ties_;
  std::deque<Known<float>> products_;
};

// A like is near an item if the product of their `steps` reaches the item's `least`.
struct Nearness {
  Index steps;
  const float* least;
};

struct ReasonRules {
  Index count;  // Of reasons.
  // The mean item's row of each block, and then its own values. A signal is a cause by how far it passes that item's,
  // but a friend's part counts whole.
  const float* usual_item;
  const Column* standings;  // For each item: kNew, kPopular or kOther.
  Column of_strangers;      // The reason of a user about whom nothing is known.
  std::vector<Nearness> nearness;
};

// Writes each item's reason, and the like behind it or -1. `friend_shares`, which may be null, has for each item the
// part of the user's vector's score that is due to friends.
void find_reasons(const SignalSet& set, const Mixture& mixture, const ReasonRules& rules, const User& user,
                  std::span<const Column> items, const float* friend_shares, Column* reasons, Column* causes,
                  Scratch& scratch);

}  // namespace kithrec::blend
