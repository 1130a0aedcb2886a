#ifndef OPSERVE_CORE_RUNTIME_SPARE_WORKERS_H_
#define OPSERVE_CORE_RUNTIME_SPARE_WORKERS_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/runtime/worker.h"

namespace opserve {

// Lends streams to the threads that plan and tune, which hold none of the workers that compute. An
// accelerator's streams are few and are kept for good: making one takes milliseconds, and
// destroying one waits for the whole device, which ruins any recording in progress. Thread-safe.
class SpareWorkers {
 public:
  // It must not outlive its lender.
  using Loan = std::shared_ptr<Worker>;

  SpareWorkers(const Platform& platform, Device& device);

  // Prepares the calling thread too. While it waits, an error from `check` ends the wait. Tuning
  // takes long, and so never gets all the spares.
  absl::StatusOr<Loan> Borrow(bool for_tuning, absl::FunctionRef<absl::Status()> check);

 private:
  // `worker` is null if it could not be made.
  void GiveBack(std::unique_ptr<Worker> worker, bool for_tuning);

  const Platform& platform_;
  Device& device_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<std::unique_ptr<Worker>> idle_;
  int lent_ = 0;
  int lent_for_tuning_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_SPARE_WORKERS_H_
