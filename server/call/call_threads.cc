#include "server/call/call_threads.h"

#include <chrono>
#include <exception>
#include <utility>

#include "server/memory/process_usage.h"

namespace opserve {
namespace {

constexpr std::chrono::seconds kIdleLife(1);

absl::Status NoThread() {
  return ResourceExhausted("the machine has no thread for this call; --max-calls is above what it ",
                           "can give");
}

}  // namespace

CallThreads::~CallThreads() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  for (Thread* const thread : idle_) thread->woken.notify_one();
  ended_.wait(lock, [this] { return threads_.empty(); });
  if (last_ended_.joinable()) last_ended_.join();
}

absl::Status CallThreads::Run(Task task) {
  const std::scoped_lock lock(mutex_);
  if (!idle_.empty()) {
    Thread& thread = *idle_.back();
    idle_.pop_back();
    thread.task = std::move(task);
    thread.woken.notify_one();
    return absl::OkStatus();
  }
  if (SpareAddressSpace() == 0U) return NoThread();
  const auto added = threads_.emplace(threads_.end());
  added->task = std::move(task);
  try {
    added->thread = std::thread([this, added] { Work(added); });
  } catch (const std::exception&) {
    threads_.erase(added);
    return NoThread();
  }
  return absl::OkStatus();
}

void CallThreads::Work(std::list<Thread>::iterator self) {
  std::unique_lock lock(mutex_);
  while (self->task) {
    lock.unlock();
    std::exchange(self->task, nullptr)();
    lock.lock();
    const auto place = idle_.insert(idle_.end(), &*self);
    self->woken.wait_for(lock, kIdleLife, [&] { return stopping_ || self->task; });
    if (!self->task) idle_.erase(place);
  }
  std::thread previous = std::exchange(last_ended_, std::move(self->thread));
  threads_.erase(self);
  ended_.notify_one();
  lock.unlock();
  if (previous.joinable()) previous.join();
}

}  // namespace opserve
