#ifndef OPSERVE_CORE_BASE_PERIODIC_TASK_H_
#define OPSERVE_CORE_BASE_PERIODIC_TASK_H_

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

namespace opserve {

// A thread that calls `task` with its stop token after each `interval`, until it is stopped.
template <typename Task>
std::jthread RepeatEvery(std::chrono::duration<double> interval, Task task) {
  // Made here, because the new thread could not report that memory has run out.
  auto stopped = std::make_unique<std::condition_variable_any>();
  return std::jthread([interval, task = std::move(task),
                       stopped = std::move(stopped)](const std::stop_token& stop) mutable {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    while (!stopped->wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
      task(stop);
    }
  });
}

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_PERIODIC_TASK_H_
