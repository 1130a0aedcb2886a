#include "client/cpp/router.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/retry_budget.h"

namespace opserve::client {
namespace {

using std::chrono::milliseconds;

constexpr auto kRetryTime = std::chrono::seconds(10);
constexpr auto kHealthTimeout = std::chrono::seconds(3);
constexpr Clock::duration kMaxPause = milliseconds(100);

}  // namespace

Clock::time_point Router::Deadline() const {
  constexpr auto kForever = std::chrono::years(100);
  if (!timeout_ || *timeout_ > kForever) return Clock::time_point::max();
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(*timeout_);
}

absl::Status Router::Retry(absl::FunctionRef<absl::Status(Call&)> send) const {
  return OnAny([&](Call& call) { return AttemptResult::Of(call, send(call)); });
}

absl::Status Router::OnAny(Attempt attempt) const {
  const Clock::time_point began = Clock::now();
  const Clock::time_point deadline = Deadline();
  Clock::time_point outage_began = Clock::time_point::max();
  RetryBudget retries;
  bool loading = false;
  while (true) {
    connection_.replicas.Refresh(deadline);
    std::vector<absl::Status> reasons;
    const bool was_loading = std::exchange(loading, false);
    for (std::shared_ptr<Replica>& replica : connection_.replicas.InCallOrder()) {
      if (absl::Status blocked = retries.CheckMayTry(*replica, was_loading); !blocked.ok()) {
        reasons.push_back(std::move(blocked));
        continue;
      }
      Call call(connection_, std::move(replica), trace_, deadline);
      const AttemptResult result = attempt(call);
      if (result.kind == AttemptResult::Kind::kFinal) return result.status;
      if (call.had_outage()) retries.RecordFailure(*call.replica(), result.status);
      if (retries.exhausted()) return result.status;
      loading |= result.kind == AttemptResult::Kind::kLoading;
      reasons.push_back(result.status);
    }
    const Clock::time_point now = Clock::now();
    outage_began = std::min(outage_began, now);
    if (!loading) {
      ABSL_RETURN_IF_ERROR(CheckRetryable(reasons, now - outage_began));
    }
    std::this_thread::sleep_for(
        std::min({milliseconds(1) + (now - began) / 4, kMaxPause, deadline - now}));
    if (Clock::now() >= deadline) {
      return absl::DeadlineExceededError(absl::StrCat(
          "no replica answered in time: ",
          loading ? "the model is still being loaded again" : reasons.back().message()));
    }
  }
}

absl::Status Router::OnEach(Attempt attempt, bool repeatable) const {
  const Clock::time_point began = Clock::now();
  RetryBudget retries;
  while (true) {
    ABSL_RETURN_IF_ERROR(FindHealthy().status());
    std::vector<absl::Status> reasons;
    bool answered = false;
    for (const std::shared_ptr<Replica>& replica : connection_.replicas.All()) {
      if (absl::Status blocked = retries.CheckMayTry(*replica); !blocked.ok()) {
        reasons.push_back(std::move(blocked));
        continue;
      }
      Call call = To(replica);
      const auto [kind, status] = attempt(call);
      if (kind != AttemptResult::Kind::kFinal) {
        if (call.had_outage()) retries.RecordFailure(*replica, status);
        reasons.push_back(status);
      } else if (status.ok()) {
        answered = true;
      } else {
        if (!connection_.replicas.several()) return status;
        return {status.code(), absl::StrCat(replica->address, ": ", status.message())};
      }
    }
    if (answered) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(CheckRetryable(reasons, Clock::now() - began));
    if (!repeatable || retries.exhausted()) return reasons.back();
    std::this_thread::sleep_for(kMaxPause);
  }
}

absl::StatusOr<Call> Router::FindHealthy() const {
  std::optional<Call> found;
  ABSL_RETURN_IF_ERROR(Retry([&](Call& call) {
    found.emplace(call);
    const bool has_choice = connection_.replicas.several() || connection_.retry_time.has_value();
    return has_choice ? call.IsServing().status() : absl::OkStatus();
  }));
  if (!found) return absl::InternalError("no replica was tried");
  return *found;
}

std::vector<ReplicaHealth> Router::Health() const {
  const Router router(connection_, timeout_.value_or(kHealthTimeout), trace_);
  connection_.replicas.Refresh(router.Deadline());
  std::vector<ReplicaHealth> found;
  for (const std::shared_ptr<Replica>& replica : connection_.replicas.All()) {
    const absl::StatusOr<bool> serving = router.To(replica).IsServing();
    found.push_back({replica->address, serving.value_or(true)
                                           ? serving.status()
                                           : absl::UnavailableError("NOT_SERVING")});
  }
  return found;
}

absl::Status Router::CheckRetryable(const std::vector<absl::Status>& reasons,
                                    Clock::duration waited) const {
  if (const auto permanent = std::ranges::find_if_not(reasons, IsOutage);
      permanent != reasons.end()) {
    return *permanent;
  }
  const auto retry_time = connection_.retry_time.value_or(
      connection_.replicas.several() ? kRetryTime : std::chrono::seconds(0));
  return waited >= retry_time ? reasons.back() : absl::OkStatus();
}

}  // namespace opserve::client
