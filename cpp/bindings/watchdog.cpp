// Ends the process soon after Ctrl-C, even while some library call holds the interpreter and checks for no signal.
#include <pybind11/pybind11.h>

#ifndef _WIN32
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <thread>
#endif

namespace {

// `descriptor` is the reading end of the pipe given to signal.set_wakeup_fd, which gets the number of each signal.
void exit_after_interrupt([[maybe_unused]] int descriptor, [[maybe_unused]] double seconds,
                          [[maybe_unused]] int status) {
#ifndef _WIN32
  std::thread([=] {
    for (unsigned char number = 0; number != SIGINT;) {
      const auto count = read(descriptor, &number, 1);
      if (count == 0 || (count < 0 && errno != EINTR)) return;
    }
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    _exit(status);
  }).detach();
#endif
}

}  // namespace

PYBIND11_MODULE(_watchdog, module) { module.def("exit_after_interrupt", &exit_after_interrupt); }
