// Notices when other processes have the cores. A loop ends only once each of its threads has had a turn on one, so a
// loop much shorter than the system's time slice is then quicker on the caller's thread alone.
#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>

namespace kithrec {

using Clock = std::chrono::steady_clock;

// How long this thread has been on a core, where the system tells that finely. Elsewhere only a late start is noticed.
inline Clock::duration thread_time() {
#ifdef CLOCK_THREAD_CPUTIME_ID
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
#else
  return Clock::now().time_since_epoch();
#endif
}

class Crowding {
 public:
  // While crowded, a loop calls in the other threads only once it has lasted this long.
  static constexpr std::chrono::milliseconds kLongLoop{8};

  bool is_crowded(Clock::time_point now) const { return now < crowded_until_; }

  // Shared loops keep a balance of the time that they saved. Once it is spent, the caller works alone for long enough
  // that trying again costs a small share of the time.
  void record(Clock::duration elapsed, Clock::duration work, Clock::time_point now) {
    const bool is_short = work < kLongLoop;
    balance_ = std::min<Clock::duration>(balance_ + (is_short ? 1 : 2) * work - elapsed, kMostBalance);
    if (balance_ > -kLeastLoss) return;
    crowded_until_ = now + std::min<Clock::duration>(kPauseMultiple * -balance_, kLongestPause);
    balance_ = {};
  }

 private:
  static constexpr std::chrono::milliseconds kMostBalance{8};
  static constexpr std::chrono::milliseconds kLeastLoss{2};
  static constexpr std::chrono::milliseconds kLongestPause{500};
  static constexpr int kPauseMultiple = 50;

  Clock::duration balance_ = kMostBalance;
  Clock::time_point crowded_until_;
};

inline thread_local Crowding crowding;

}  // namespace kithrec
