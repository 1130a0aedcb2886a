#ifndef OPSERVE_SERVER_MEMORY_TRANSFER_MONITOR_H_
#define OPSERVE_SERVER_MEMORY_TRANSFER_MONITOR_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/memory/tcp_counters.h"

namespace opserve {

// A shorter message is too cheap to be worth counting or queueing.
inline constexpr size_t kLargeMessageBytes = 64 << 10;

// One message on its way to or from a client.
struct Transfer {
  enum class Kind : uint8_t {
    kRequest,      // The first message of a call.
    kUploadPart,   // A later one, of a call that holds memory meanwhile.
    kNextRequest,  // The next request of a stream, which may stay idle for any time.
    kResponse,
  };

  Kind kind;
  std::string peer;
  size_t bytes = 0;                         // A response's size, or a guess at that of the others.
  std::function<void(absl::Status)> abort;  // Ends the call. No lock of the monitor is held.
};

// Tracks the progress of transfers, and aborts those that stall. A transfer's progress is the bytes
// that its connection has carried, minus the other messages that completed on it. Thread-safe.
class TransferMonitor {
 public:
  using Clock = std::chrono::steady_clock;
  using Id = uint64_t;
  using ReadCounts = std::function<std::optional<ByteCounts>(const std::string& peer)>;

  TransferMonitor(Clock::duration stall_time, ReadCounts read_counts)
      : stall_time_(stall_time), read_counts_(std::move(read_counts)) {}

  Id Begin(Transfer transfer, Clock::time_point now = Clock::now());

  // `bytes` is the message's size, or 0 if it did not arrive.
  void End(Id id, size_t bytes);

  // Measures the transfers that are due, and aborts those that have made no progress for the stall
  // time, or for a quarter of it if `memory_is_short`. Returns whether to call it again soon.
  bool Inspect(bool memory_is_short, Clock::time_point now = Clock::now());

  // Aborts the incoming messages that are moving. If there are several, it spares the oldest.
  void AbortArriving(const absl::Status& reason);

  // The bytes that the reads in progress are expected to bring soon.
  size_t expected_bytes() const;

  // Whether a transfer holds memory that it will soon give up, by finishing or by being ended.
  bool WillFreeMemory(Clock::time_point now = Clock::now()) const;

  Clock::duration stall_time() const { return stall_time_; }

 private:
  struct State {
    Transfer transfer;
    size_t expected_bytes = 0;
    Clock::time_point last_progress;
    Clock::time_point next_check;
    std::optional<uint64_t> count;  // The connection's last count, plus other messages since.
    size_t recent_bytes = 0;        // Since the last progress.
    size_t moved_bytes = 0;         // In all.
    bool moving = false;
    bool aborted = false;
  };

  std::optional<uint64_t> CountOf(const Transfer& transfer) const;
  void Measure(State& state, Clock::time_point now);
  void AbortIf(absl::FunctionRef<bool(const State&)> condition, const absl::Status& reason);

  const Clock::duration stall_time_;
  const ReadCounts read_counts_;  // Called with the lock held.
  mutable std::mutex mutex_;
  std::map<Id, State> transfers_;               // The oldest first.
  std::multimap<std::string, State*> counted_;  // Those that have a count, by peer.
  Id next_id_ = 0;
  size_t expected_bytes_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_TRANSFER_MONITOR_H_
