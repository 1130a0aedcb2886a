#include "client/cpp/retry_budget.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <random>
#include <string_view>

namespace opserve::client {
namespace {

constexpr std::chrono::duration<double> kFirstPause(0.1);
constexpr double kPauseGrowth = 4;

// Only the message tells whether gRPC failed a call for lack of a connection.
bool WasSent(const absl::Status& outage) {
  constexpr std::array<std::string_view, 5> kUnsent = {
      "failed to connect to all addresses", "connections to all backends failing",
      "empty address list", "errors resolving", "DNS resolution failed"};
  return std::ranges::none_of(
      kUnsent, [&](std::string_view words) { return outage.message().starts_with(words); });
}

}  // namespace

void RetryBudget::RecordFailure(const Replica& replica, const absl::Status& outage) {
  if (!WasSent(outage)) return;
  ++sent_;
  Failure& failure = failures_[replica.id];
  std::random_device source;
  const double jitter = std::uniform_real_distribution(0.5, 1.0)(source);
  const auto pause = kFirstPause * std::pow(kPauseGrowth, failure.count++) * jitter;
  failure.status = outage;
  failure.pause_ends = Clock::now() + std::chrono::duration_cast<Clock::duration>(pause);
}

absl::Status RetryBudget::CheckMayTry(const Replica& replica, bool another_is_loading) const {
  const auto found = failures_.find(replica.id);
  if (found == failures_.end()) return absl::OkStatus();
  const Failure& failure = found->second;
  const bool waits = exhausted() || another_is_loading || Clock::now() < failure.pause_ends;
  return waits ? failure.status : absl::OkStatus();
}

}  // namespace opserve::client
