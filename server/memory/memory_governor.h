#ifndef OPSERVE_SERVER_MEMORY_MEMORY_GOVERNOR_H_
#define OPSERVE_SERVER_MEMORY_MEMORY_GOVERNOR_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <mutex>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/notification.h"
#include "core/tensor/memory.h"
#include "server/memory/read_queue.h"
#include "server/memory/tcp_counters.h"
#include "server/memory/transfer_monitor.h"

namespace opserve {

class Engine;

// Keeps the whole process within --max-memory. The allocator tracks only tensors and reservations,
// so a thread measures everything else, such as cache entries, generated code and half-read
// messages, from the resident size. The thread also returns free pages to the system and ends
// stalled transfers. Thread-safe.
class MemoryGovernor {
 public:
  struct Parts {
    HostAllocator& allocator;
    Engine& engine;
    std::function<bool()> evict_graph;  // Drops one cached graph, or returns false if none is left.
    std::function<int()> calls_in_progress;
  };

  // `base_bytes` is the resident memory at start-up, which does not count toward the limit.
  MemoryGovernor(Parts parts, size_t base_bytes, double stall_seconds);
  ~MemoryGovernor();

  TransferMonitor& transfers() { return transfers_; }
  ReadQueue& reads() { return reads_; }

 private:
  using Clock = std::chrono::steady_clock;

  void Watch();
  void Measure();
  void ReleaseUnusedPages();
  bool EvictUntil(absl::FunctionRef<bool()> enough);
  bool WaitUntil(absl::FunctionRef<bool()> enough);

  const Parts parts_;
  const size_t uncounted_bytes_;
  TcpCounters counters_;
  TransferMonitor transfers_;
  ReadQueue reads_;
  std::mutex measuring_;
  std::atomic<size_t> waiting_threads_ = 0;
  // Only the watching thread uses these two.
  size_t unused_bytes_ = 0;  // The fewest free bytes since the last release.
  Clock::time_point next_release_;
  absl::Notification stopping_;
  std::thread thread_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_MEMORY_GOVERNOR_H_
