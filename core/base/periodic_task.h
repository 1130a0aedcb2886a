#ifndef OPSERVE_CORE_BASE_PERIODIC_TASK_H_
#define OPSERVE_CORE_BASE_PERIODIC_TASK_H_

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

namespace opserve {

// A thread that calls `task` with its stop token after each `interval`, until it is stopped.
template <typename Task>
std::jthread RepeatEvery(std::chrono::duration<double> interval, Task task) {
  return std::jthread([interval, task = std::move(task)](const std::stop_token& stop) mutable {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    while (!stopped.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
      task(stop);
    }
  });
}

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_PERIODIC_TASK_H_
