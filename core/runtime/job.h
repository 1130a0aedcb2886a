#ifndef OPSERVE_CORE_RUNTIME_JOB_H_
#define OPSERVE_CORE_RUNTIME_JOB_H_

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "core/base/cancellation.h"
#include "core/runtime/batching_options.h"
#include "core/runtime/run_queue.h"
#include "core/runtime/worker.h"

namespace opserve {

struct BatchMember;

// Says that a run of a plan may share a batch, and within which limits.
struct BatchOffer {
  bool Matches(const BatchOffer& other) const {
    return key == other.key && *settings == *other.settings;
  }
  bool is_delayed() const { return may_wait || recurs; }

  // Up to this many uses of each weight, a batch takes little longer than one run.
  static constexpr int64_t kCheapUses = 16;

  std::string_view key;             // The same for all plans of one segment and set of options.
  const BatchingOptions* settings;  // The user's. If they are not enabled, the server decides.
  // In rows of the first axis under the user's settings, and otherwise in uses of each weight.
  int64_t size;
  int64_t max_size;
  bool first_of_request = false;  // The user's limit on the queue applies.
  bool may_wait = false;          // And the user's delay.
  BatchMember* member = nullptr;
  // Its caller will be back at once with a like run, which is bound by reading the weights.
  bool recurs = false;
  // Set when the run starts: the size of the next run that was waiting with a matching offer.
  int64_t next_size = 0;
};

// What a request needs for its next piece of work.
struct Demand {
  int workers = 1;
  double seconds = 0;  // An estimate.
  size_t bytes = 0;    // Of host memory.
  BatchOffer* offer = nullptr;
};

// A request, as a WorkerPool sees it. The pool's lock guards the fields that change, but only the
// request's own thread writes `demand` and `worker`, and it may read `followers` while it runs.
struct Job : RunQueue::Entry {
  using Clock = std::chrono::steady_clock;

  enum class State : uint8_t {
    kIdle,
    kDelayed,  // It waits for other requests to fill its batch.
    kQueued,
    kRunning,
    kPaused,     // It is queued again, and keeps its worker's memory.
    kFollowing,  // Another request's thread is running it in a batch.
  };

  explicit Job(const Cancellation& cancellation) : cancellation(cancellation) {}

  // A batch goes on for as long as any of its requests is wanted.
  absl::Status CheckWanted() const {
    const auto is_wanted = [](const Job* other) { return other->cancellation.Check().ok(); };
    return std::ranges::any_of(followers, is_wanted) ? absl::OkStatus() : cancellation.Check();
  }

  const Cancellation& cancellation;
  Clock::time_point start_by = Clock::time_point::max();
  bool may_pause = true;
  Demand demand;

  State state = State::kIdle;
  std::condition_variable changed;
  std::unique_ptr<Worker> worker;
  std::vector<Job*> followers;
  Clock::time_point due;  // When it stops being delayed.
  Clock::time_point started;
  Clock::time_point charged_until;
  double used_seconds = 0;
  size_t reserved_bytes = 0;     // Its demand and its followers'.
  size_t unallocated_bytes = 0;  // The same, until it has run a step.
  bool had_company = false;      // Another job held a worker at the same time.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_JOB_H_
