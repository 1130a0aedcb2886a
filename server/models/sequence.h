#ifndef OPSERVE_SERVER_MODELS_SEQUENCE_H_
#define OPSERVE_SERVER_MODELS_SEQUENCE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>

#include "core/runtime/sequence_state.h"
#include "server/models/loaded_model.h"

namespace opserve {

// A model's state across calls. It keeps the model as it was when it began, even if that is
// replaced or unloaded. Thread-safe: its steps run one at a time.
class Sequence {
 public:
  using Clock = std::chrono::steady_clock;

  struct Request {
    NamedTensors feeds;
    Strings fetch;  // If empty, the declared outputs that feed no input.
    // From 1. A request with the number of the latest step is a retry, and gets that step's result
    // again. 0 is always the next step.
    uint64_t number = 0;
    bool profile = false;
    Scheduling scheduling;
    // If this is set, it gets the result before the state changes, and can still fail the step. The
    // outputs in `fetch` come first.
    std::function<absl::Status(const RunResult&)> deliver;
  };

  // Its steps run with `target.defaults`.
  Sequence(LoadedModel target, SequenceState state, double idle_seconds);

  absl::StatusOr<RunResult> Step(Engine& engine, const Request& request, RunControl& control,
                                 RunObserver& metrics);

  const LoadedModel& target() const { return target_; }
  size_t bytes() const { return bytes_; }
  // Whether it has gone without a call for longer than it may.
  bool IsIdle() const;

 private:
  absl::StatusOr<RunResult> Advance(Engine& engine, const Request& request, RunControl& control,
                                    RunObserver& metrics);

  const LoadedModel target_;
  const std::chrono::duration<double> idle_limit_;
  Strings default_fetch_;
  std::atomic<size_t> bytes_;
  std::atomic<int> calls_ = 0;
  std::atomic<Clock::time_point> last_use_ = Clock::now();

  std::timed_mutex mutex_;
  SequenceState state_;
  uint64_t steps_ = 0;
  double last_seconds_ = 0;  // Of the latest step's computing.
  uint64_t last_checksum_ = 0;
  std::optional<RunResult> last_result_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_SEQUENCE_H_
