#include "server/memory/read_queue.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"

namespace opserve {
namespace {

// The estimate is at least this, because a burst of large requests may follow small ones.
constexpr size_t kLeastGuessBytes = 16 << 20;
// That minimum shrinks under a small budget, so that this many reads fit at once.
constexpr size_t kLeastReads = 4;
// Until this many are held, one read may start despite the budget, since it may well be small.
constexpr size_t kLeastHeld = 2;

}  // namespace

ReadQueue::Ticket ReadQueue::Enter(Transfer transfer, std::optional<size_t> expected_bytes,
                                   Start start) {
  std::unique_lock lock(mutex_);
  const Ticket ticket = next_++;
  unread_.emplace(ticket, Waiter{std::move(transfer), expected_bytes, std::move(start)});
  lock.unlock();
  Advance();
  return ticket;
}

bool ReadQueue::Leave(Ticket ticket) {
  const std::scoped_lock lock(mutex_);
  return unread_.erase(ticket) > 0;
}

size_t ReadQueue::Budget() const { return (allocator_.free_bytes() + 2 * held_bytes_) / 8; }

void ReadQueue::Advance() {
  std::vector<std::pair<Start, TransferMonitor::Id>> started;
  for (const std::scoped_lock lock(mutex_); !unread_.empty(); unread_.erase(unread_.begin())) {
    Waiter& next = unread_.begin()->second;
    const size_t budget = Budget();
    const size_t arriving = transfers_.expected_bytes();
    next.transfer.bytes = next.expected_bytes.value_or(
        std::max(recent_bytes_, std::min(kLeastGuessBytes, budget / kLeastReads)));
    const bool always_admitted = held_.size() < kLeastHeld && arriving < kLargeMessageBytes;
    if (!always_admitted && held_bytes_ + arriving + next.transfer.bytes > budget) break;
    started.emplace_back(std::move(next.start), transfers_.Begin(std::move(next.transfer)));
  }
  for (const auto& [start, transfer] : started) start(transfer);
}

ReadQueue::Held ReadQueue::Hold(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  recent_bytes_ = std::max(bytes, recent_bytes_ - recent_bytes_ / 8);
  if (bytes < kLargeMessageBytes) return {};
  const uint64_t order = next_++;
  held_[order] = bytes;
  held_bytes_ += bytes;
  auto release = [this, order, counted = allocator_.ReserveUnchecked(bytes)](void*) mutable {
    counted.reset();
    Release(order);
  };
  return {Reservation(this, std::move(release)), order};
}

void ReadQueue::Release(uint64_t order) {
  {
    const std::scoped_lock lock(mutex_);
    held_bytes_ -= held_.extract(order).mapped();
  }
  released_.notify_all();
  Advance();
}

absl::Status ReadQueue::AwaitRoom(const Held& held, const Cancellation& cancellation) {
  if (held.order == 0) return absl::OkStatus();
  const auto has_room = [&] {
    size_t bytes = 0;
    for (auto earlier = held_.begin(); earlier != held_.upper_bound(held.order); ++earlier) {
      bytes += earlier->second;
    }
    return held_.begin()->first == held.order || bytes <= Budget();
  };
  std::unique_lock lock(mutex_);
  ++undecoded_;
  const absl::Cleanup leave = [this] { --undecoded_; };
  while (!released_.wait_for(lock, std::chrono::milliseconds(25), has_room)) {
    ABSL_RETURN_IF_ERROR(cancellation.Check());
  }
  return absl::OkStatus();
}

size_t ReadQueue::waiting() const {
  const std::scoped_lock lock(mutex_);
  return unread_.size() + undecoded_;
}

}  // namespace opserve
