#ifndef OPSERVE_SERVER_MEMORY_MEMORY_GOVERNOR_H_
#define OPSERVE_SERVER_MEMORY_MEMORY_GOVERNOR_H_

#include <atomic>
#include <chrono>
#include <cstddef>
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
class ModelTable;
class RequestCounts;

// Holds the whole process to --max-memory. The allocator knows only of tensors and reservations,
// so a thread measures the rest as the kernel sees it: cache entries, generated code, messages that
// are half read. It also gives back free pages, and ends stalled transfers. Thread-safe.
class MemoryGovernor {
 public:
  struct Parts {
    HostAllocator& allocator;
    Engine& engine;
    ModelTable& models;
    const RequestCounts& requests;
  };

  // The first `base_bytes` of resident memory, which the program takes for itself, do not count.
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
  // These two belong to the thread.
  size_t unused_bytes_ = 0;  // The fewest free bytes since the last release.
  Clock::time_point next_release_;
  absl::Notification stopping_;
  std::thread thread_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_MEMORY_GOVERNOR_H_
