#include "server/models/sequence.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "server/models/model_interface.h"
#include "server/models/run_model.h"

namespace opserve {
namespace {

constexpr std::chrono::milliseconds kPollInterval(25);

uint64_t ChecksumOf(const Sequence::Request& request) {
  std::string text = absl::StrJoin(request.fetch, "\n");
  for (const auto& [name, tensor] : request.feeds) {
    absl::StrAppend(&text, "\n", name, " ", ToString(tensor.type()), " ", Checksum(tensor.bytes()));
  }
  return Checksum(text);
}

}  // namespace

Sequence::Sequence(LoadedModel target, SequenceState state, double idle_seconds)
    : target_(std::move(target)),
      idle_limit_(idle_seconds),
      bytes_(state.bytes()),
      state_(std::move(state)) {
  const Graph& graph = target_.model->graph();
  for (const ValueId id : graph.outputs) {
    const std::string& name = graph.values[id].name;
    if (DeclaresOutput(target_, name) && !state_.IsFedBack(name) &&
        std::ranges::count(default_fetch_, name) == 0)
      default_fetch_.push_back(name);
  }
}

bool Sequence::IsIdle() const {
  return idle_limit_.count() > 0 && calls_ == 0 && Clock::now() - last_use_.load() > idle_limit_;
}

absl::StatusOr<RunResult> Sequence::Step(Engine& engine, const Request& request,
                                         RunControl& control, RunObserver& metrics) {
  ++calls_;
  const absl::Cleanup end_call = [this] {
    last_use_ = Clock::now();
    --calls_;
  };
  std::unique_lock lock(mutex_, std::defer_lock);
  while (!lock.try_lock_for(kPollInterval)) {
    control.poll();
    ABSL_RETURN_IF_ERROR(control.cancellation.Check());
  }
  if (request.number == 0) return Advance(engine, request, control, metrics);
  const uint64_t checksum = ChecksumOf(request);
  if (request.number == steps_ && last_result_) {
    if (checksum == last_checksum_) return *last_result_;
    return FailedPrecondition(
        "step ", steps_,
        " of the sequence has run with other feeds or outputs, although its answer may have been "
        "lost; repeat that call unchanged to get the answer");
  }
  if (request.number != steps_ + 1) {
    return FailedPrecondition("the call is step ", request.number,
                              ", but the sequence's next is step ", steps_ + 1);
  }
  ABSL_ASSIGN_OR_RETURN(last_result_, Advance(engine, request, control, metrics));
  last_checksum_ = checksum;
  return *last_result_;
}

absl::StatusOr<RunResult> Sequence::Advance(Engine& engine, const Request& request,
                                            RunControl& control, RunObserver& metrics) {
  ABSL_RETURN_IF_ERROR(CheckFetch(target_, request.fetch));
  ABSL_RETURN_IF_ERROR(CheckFeeds(target_, request.feeds));
  RunOptions options = target_.defaults;
  options.profile |= request.profile;
  Scheduling scheduling = request.scheduling;
  scheduling.recurs =
      Clock::now() - last_use_.load() < std::chrono::duration<double>(last_seconds_);
  const auto run = [&](const Model& variant, const NamedTensors& feeds,
                       const RunOptions& actual) -> absl::StatusOr<RunResult> {
    ABSL_ASSIGN_OR_RETURN(RunResult result, RunModel(engine, target_, feeds, actual, scheduling,
                                                     control, metrics, &variant));
    if (request.deliver) {
      ABSL_RETURN_IF_ERROR(request.deliver(result));
    }
    return result;
  };
  ABSL_ASSIGN_OR_RETURN(
      RunResult result,
      state_.Step(engine, *target_.model, request.feeds,
                  request.fetch.empty() ? default_fetch_ : request.fetch, options, run));
  ++steps_;
  last_seconds_ = result.compute_seconds;
  last_result_.reset();
  bytes_ = state_.bytes();
  return result;
}

}  // namespace opserve
