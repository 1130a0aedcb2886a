#ifndef OPSERVE_SERVER_MEMORY_READ_QUEUE_H_
#define OPSERVE_SERVER_MEMORY_READ_QUEUE_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "core/base/cancellation.h"
#include "core/tensor/memory.h"
#include "server/memory/transfer_monitor.h"

namespace opserve {

// Applies back pressure. In a burst, requests stay unread at their clients, so that those already
// in the server have memory to run. Requests may use an eighth of the otherwise free memory, and
// their decoded copies another eighth. A message's size is unknown until it has been read, so it is
// estimated from recent ones. Thread-safe.
class ReadQueue {
 public:
  using Ticket = uint64_t;
  // Starts reading. The transfer has already begun in the monitor. No lock of the queue is held.
  using Start = std::function<void(TransferMonitor::Id)>;

  ReadQueue(HostAllocator& allocator, TransferMonitor& transfers)
      : allocator_(allocator), transfers_(transfers) {}

  // Calls `start` when there is room, which may be at once. `expected_bytes` overrides the queue's
  // estimate of the size.
  Ticket Enter(Transfer transfer, std::optional<size_t> expected_bytes, Start start);

  // Removes a waiting read. Returns false if it has already started.
  bool Leave(Ticket ticket);

  // Starts the reads that there is room for now.
  void Advance();

  // Counts a request that has been read against the budget, until the reservation is dropped.
  struct Held {
    Reservation reservation;
    uint64_t order = 0;  // 0 if it need not wait.
  };
  Held Hold(size_t bytes);

  // Waits until the requests before this one leave room to decode it.
  absl::Status AwaitRoom(const Held& held, const Cancellation& cancellation);

  // The number of requests that wait to be read or decoded.
  size_t waiting() const;

 private:
  struct Waiter {
    Transfer transfer;
    std::optional<size_t> expected_bytes;
    Start start;
  };

  size_t Budget() const;
  void Release(uint64_t order);

  HostAllocator& allocator_;
  TransferMonitor& transfers_;
  mutable std::mutex mutex_;
  std::condition_variable released_;
  std::map<Ticket, Waiter> unread_;
  std::map<uint64_t, size_t> held_;  // The large requests' sizes, the oldest first.
  uint64_t next_ = 1;
  size_t held_bytes_ = 0;
  size_t recent_bytes_ = 0;
  size_t undecoded_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_READ_QUEUE_H_
