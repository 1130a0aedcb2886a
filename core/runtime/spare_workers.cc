#include "core/runtime/spare_workers.h"

#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace opserve {
namespace {

constexpr int kMaxSpares = 8;
constexpr int kMaxForTuning = 4;
constexpr std::chrono::milliseconds kPollInterval(25);

}  // namespace

SpareWorkers::SpareWorkers(const Platform& platform, Device& device)
    : platform_(platform), device_(device) {
  idle_.reserve(kMaxSpares);  // So that giving one back never allocates.
}

absl::StatusOr<SpareWorkers::Loan> SpareWorkers::Borrow(bool for_tuning,
                                                        absl::FunctionRef<absl::Status()> check) {
  if (device_.info().is_host()) return Worker::Create(platform_, device_);
  std::unique_lock lock(mutex_);
  const auto has_room = [&] {
    return lent_ < kMaxSpares && (!for_tuning || lent_for_tuning_ < kMaxForTuning);
  };
  while (!returned_.wait_for(lock, kPollInterval, has_room)) {
    lock.unlock();
    ABSL_RETURN_IF_ERROR(check());
    lock.lock();
  }
  ++lent_;
  lent_for_tuning_ += for_tuning ? 1 : 0;
  std::unique_ptr<Worker> worker;
  if (!idle_.empty()) {
    worker = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  absl::Cleanup undo = [&] { GiveBack(std::move(worker), for_tuning); };
  if (worker == nullptr) {
    ABSL_ASSIGN_OR_RETURN(worker, Worker::Create(platform_, device_));
  }
  worker->AttachThread();
  std::move(undo).Cancel();
  return Loan(worker.release(), [this, for_tuning](Worker* lent) {
    GiveBack(std::unique_ptr<Worker>(lent), for_tuning);
  });
}

void SpareWorkers::GiveBack(std::unique_ptr<Worker> worker, bool for_tuning) {
  const std::scoped_lock lock(mutex_);
  if (worker != nullptr) idle_.push_back(std::move(worker));
  --lent_;
  lent_for_tuning_ -= for_tuning ? 1 : 0;
  returned_.notify_all();
}

}  // namespace opserve
