#ifndef OPSERVE_CORE_RUNTIME_BACKGROUND_SLOTS_H_
#define OPSERVE_CORE_RUNTIME_BACKGROUND_SLOTS_H_

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "core/runtime/worker_lease.h"

namespace opserve {

// Runs background work on a device when it is idle, and in short slots while it is busy. The work
// runs on this object's own thread, because the callers' threads have too low a priority to time
// anything. Thread-safe.
class BackgroundSlots {
 public:
  using Work = absl::FunctionRef<absl::Status(Worker&)>;

  struct Options {
    // For the CPU. The work runs on this worker, and so holds up no request while the CPU is idle.
    Worker* worker = nullptr;
    double longest_step = 0;  // In seconds. Work that is too long for a slot waits for idle time.
  };

  // `share` is the slots' share of the time under steady load.
  BackgroundSlots(WorkerPool& pool, double share);
  // No ticket may be alive, and no call in progress.
  ~BackgroundSlots();

  WorkerPool& pool() const { return pool_; }

  // While the ticket is held, requests pause now and then to leave a slot.
  Ticket Request();

  // Waits until the work is done. Work that is cancelled before then may never start. Returns
  // ABORTED if the work is too long for a slot, and the device does not fall idle soon.
  absl::Status Execute(Work work, const Cancellation& cancellation, Options options);

  // For the work itself, between its steps, if it has its own worker.
  bool in_slot() const { return lease_.has_value(); }
  bool MustPause() const;
  absl::Status Pause(const Cancellation& cancellation);

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Task {
    Work work;
    Options options;
    std::optional<absl::Status> result;
  };

  void Loop();
  bool IsSlotDue() const;
  bool TakeDevice();
  // Takes the device when the next request ends. Returns false if none did soon.
  bool BeginSlot();
  void EndSlot();
  void RunTask(Lock& lock);

  WorkerPool& pool_;
  const double share_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Task* waiting_ = nullptr;
  int requests_ = 0;
  bool stopping_ = false;
  std::chrono::duration<double> longest_step_;  // That the latest slot has room for.
  // Only this object's thread uses the rest.
  const Cancellation never_;
  const std::function<void()> no_poll_ = [] {};
  std::optional<WorkerLease> lease_;
  Clock::time_point slot_start_;
  Clock::time_point slot_end_;
  Clock::duration last_length_{};
  std::thread thread_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_BACKGROUND_SLOTS_H_
