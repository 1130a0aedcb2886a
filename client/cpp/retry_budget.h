#ifndef OPSERVE_CLIENT_CPP_RETRY_BUDGET_H_
#define OPSERVE_CLIENT_CPP_RETRY_BUDGET_H_

#include <cstdint>
#include <map>

#include "absl/status/status.h"
#include "client/cpp/replicas.h"

namespace opserve::client {

// Limits how often, and how soon, one call is sent again to servers that fail it. Attempts that
// reached no server do not count. Not thread-safe: each call has its own.
class RetryBudget {
 public:
  bool exhausted() const { return sent_ >= kMaxAttempts; }

  void RecordFailure(const Replica& replica, const absl::Status& outage);

  // Returns OK if the replica may be tried now, and otherwise its last failure.
  // `another_is_loading` means that another replica will soon have the model, so no attempt is
  // spent on one that has failed.
  absl::Status CheckMayTry(const Replica& replica, bool another_is_loading = false) const;

 private:
  static constexpr int kMaxAttempts = 5;

  struct Failure {
    absl::Status status;
    int count = 0;
    Clock::time_point pause_ends;
  };

  std::map<uint64_t, Failure> failures_;
  int sent_ = 0;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_RETRY_BUDGET_H_
