#ifndef OPSERVE_CORE_RUNTIME_TURNS_H_
#define OPSERVE_CORE_RUNTIME_TURNS_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>

#include "core/runtime/worker_pool.h"
#include "core/autotune/lender.h"

namespace opserve {

// Lets a thread that plans and measures, and is no worker, use a device's workers for one short
// run at a time. That thread keeps no OpenMP team while it does: with more team threads than
// cores, the runtime has them all sleep at each barrier.
class Turns final : public Lender {
 public:
  enum class Urgency : uint8_t {
    kRequest,     // An admitted request waits for the result.
    kBackground,  // Nobody does.
  };

  // Create it on the thread that takes the turns. `poll` is called every few milliseconds.
  Turns(WorkerPool& pool, Urgency urgency, const Cancellation& cancellation,
        std::function<void()> poll, std::atomic<uint64_t>& discarded_samples);
  ~Turns() override;

  absl::Status Take(WorkerPool::Work work);

  // Takes a turn in which `time` runs, and more of them if it is disturbed.
  absl::StatusOr<double> Sample(absl::FunctionRef<absl::StatusOr<double>(Worker&)> time);

  // Polls if it is time to, and says whether the work is still wanted.
  absl::Status Check();

  absl::StatusOr<double> Time(const Device& device,
                              absl::FunctionRef<absl::StatusOr<double>(Stream&)> time) override;
  absl::StatusOr<double> Undisturbed(absl::FunctionRef<absl::StatusOr<double>()> sample) override;
  double seconds_lent() const override { return seconds_lent_; }

 private:
  absl::StatusOr<double> TimeOnce(absl::FunctionRef<absl::StatusOr<double>(Worker&)> time);
  void ChooseTeam();

  WorkerPool& pool_;
  const Urgency urgency_;
  const Cancellation& cancellation_;
  const std::function<void()> poll_;
  std::atomic<uint64_t>& discarded_samples_;
  const int active_levels_;
  uint64_t arrivals_;
  std::chrono::steady_clock::time_point alone_from_;
  std::chrono::steady_clock::time_point next_poll_;
  bool disturbed_ = false;
  double seconds_lent_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_TURNS_H_
