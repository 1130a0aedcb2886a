#ifndef OPSERVE_CORE_RUNTIME_BACKGROUND_SLOTS_H_
#define OPSERVE_CORE_RUNTIME_BACKGROUND_SLOTS_H_

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "core/runtime/worker_pool.h"

namespace opserve {

// Runs background work on a device when it is idle, and in short slots while it is busy. The work
// runs on this object's own thread, because the callers' threads have too low a priority to time
// anything. Thread-safe.
class BackgroundSlots {
 public:
  using Work = absl::FunctionRef<absl::Status(Worker&)>;

  // `share` is the slots' share of the time under steady load.
  BackgroundSlots(WorkerPool& pool, double share);
  // No ticket may be alive, and no call in progress.
  ~BackgroundSlots();

  WorkerPool& pool() const { return pool_; }

  // While the ticket is held, requests pause now and then to leave a slot.
  Ticket Request();

  // Waits until the work is done. Work that is cancelled before then may never start.
  absl::Status Execute(Work work, const Cancellation& cancellation);

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Task {
    Work work;
    std::optional<absl::Status> result;
  };

  void Loop();
  bool IsSlotDue(const Admission::Counts& counts) const;
  // Takes the device, and runs the tasks that come within `length`.
  void RunSlot(Clock::duration length, Lock& lock);

  WorkerPool& pool_;
  const double share_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Task* waiting_ = nullptr;
  int requests_ = 0;
  bool stopping_ = false;
  Clock::time_point last_start_;
  Clock::duration last_length_{};
  std::thread thread_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_BACKGROUND_SLOTS_H_
