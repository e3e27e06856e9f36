// The one place that starts threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif
#if defined(__SSE2__) || defined(_M_X64)
#include <xmmintrin.h>
#define KITHREC_HAS_MXCSR
#endif

#include "core/crowding.hpp"
#include "core/views.hpp"

namespace kithrec {

// The thread count and interrupt callback for one kernel call. `poll` is called now and then on the calling thread, and
// stops the kernel by throwing.
struct Team {
  int threads = 1;
  std::function<void()> poll = {};
  bool pinned = false;  // Whether block b always goes to the same thread, whose cache then holds its data.
};

// Whether each loop starts threads of its own, as it does in a build without OpenMP. OpenMP's pool is quicker, but a
// forked child would wait on it for ever.
inline std::atomic<bool> plain_threads{false};

// Calls work(thread, threads) for each thread, and on this one for any that the system refuses to start.
inline void on_plain_threads(int threads, const std::function<void(int, int)>& work) {
  std::vector<std::thread> others;
  others.reserve(threads - 1);
  int started = 1;
  try {
    for (; started < threads; ++started) others.emplace_back(std::cref(work), started, threads);
  } catch (const std::exception&) {
  }
  work(0, threads);
  for (int thread = started; thread < threads; ++thread) work(thread, threads);
  for (auto& other : others) other.join();
}

// Subnormal floats are many times slower on x86. Treats them as zero on this thread, until the scope ends.
class FlushSubnormals {
#ifdef KITHREC_HAS_MXCSR
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | kFlushToZero | kDenormalsAreZero); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  static constexpr unsigned kFlushToZero = 0x8000;
  static constexpr unsigned kDenormalsAreZero = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

// Calls work(thread, threads) on each of a team's threads, and tells `crowding` how that went.
inline void on_team(int threads, Index blocks, const std::function<void(int, int)>& work) {
  std::atomic<Clock::rep> worked{0};
  const auto timed = [&](int thread, int started) {
    const auto before = thread_time();
    work(thread, started);
    worked += (thread_time() - before).count();
  };
  const auto begun = Clock::now();
#ifdef _OPENMP
  if (!plain_threads) {
#pragma omp parallel num_threads(threads)
    timed(omp_get_thread_num(), omp_get_num_threads());
  } else
#endif
  {
    on_plain_threads(static_cast<int>(std::min<Index>(threads, blocks)), timed);
  }
  const auto now = Clock::now();
  crowding.record(now - begun, Clock::duration(worked), now);
}

// Calls body(begin, end, thread) for consecutive blocks of `grain` indices that cover [0, count).
// The blocks do not depend on the number of threads, so neither does a result that is computed block by block.
// `thread` is below team.threads. The first exception stops further blocks and is thrown again to the caller.
template <class Body>
void parallel_for(const Team& team, Index count, Index grain, Body&& body) {
  constexpr auto kPollInterval = std::chrono::milliseconds(50);
  const Index blocks = ceil_div(count, grain);
  const auto begun = blocks > 1 ? Clock::now() : Clock::time_point{};
  auto last_poll = begun;
  const auto run_block = [&](Index block, int thread) {
    {
      [[maybe_unused]] const FlushSubnormals guard;
      body(block * grain, std::min(count, (block + 1) * grain), thread);
    }
    if (thread == 0 && team.poll && blocks > 1 && Clock::now() - last_poll > kPollInterval) {
      team.poll();
      last_poll = Clock::now();
    }
  };

  Index first = 0;
  const auto stays_alone = [&] {
    if (team.threads == 1 || first + 1 == blocks) return true;
    return crowding.is_crowded(begun) && Clock::now() - begun < Crowding::kLongLoop;
  };
  for (; first < blocks && stays_alone(); ++first) run_block(first, 0);
  if (first >= blocks) return;

  std::atomic<Index> next{first};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  const auto work = [&](int thread, int threads) noexcept {
    try {
      for (Index block = team.pinned ? first + thread : next++; block < blocks && !failed;
           block = team.pinned ? block + threads : next++)
        run_block(block, thread);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  on_team(team.threads, blocks - first, std::cref(work));
  if (failure) std::rethrow_exception(failure);
}

}  // namespace kithrec
