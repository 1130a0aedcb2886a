#ifndef OPSERVE_SERVER_API_CALL_INTERCEPTOR_H_
#define OPSERVE_SERVER_API_CALL_INTERCEPTOR_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/base/stopwatch.h"
#include "server/auth/access_control.h"
#include "server/telemetry/request_counts.h"

namespace opserve {

// Does what is common to every call of every service: authorisation, the limit on concurrent calls,
// counting and logging. A transport calls Admit, then Serve. Thread-safe.
class CallInterceptor {
 public:
  // Holds a call's place among --max-calls.
  using Ticket = std::shared_ptr<void>;

  enum class Phase : uint8_t { kReady, kUnready, kDraining };

  CallInterceptor(RequestCounts& counts, const AccessControl& access, int max_calls)
      : counts_(counts), access_(access), max_calls_(max_calls) {}

  // Authorises the call and applies --max-calls. It needs only the headers, so a transport calls it
  // before reading any body.
  absl::StatusOr<Ticket> Admit(Access access, const Call& call) const;

  // Calls `handle`, counts and logs its status, and returns that, shortened to fit in a trailer.
  // Call it once for each call, even a refused one, and for each request of a stream. `method` must
  // be a string literal that no other service uses.
  absl::Status Serve(std::string_view method, Access access, const Call& call,
                     const Stopwatch& since_arrival,
                     absl::FunctionRef<absl::Status()> handle) const;

  void Enter(Phase phase) { phase_ = phase; }
  bool ready() const { return phase_ == Phase::kReady; }
  // No new call is taken, and an idle stream should end.
  int calls_in_progress() const { return counts_.in_progress(); }
  bool draining() const { return phase_ == Phase::kDraining; }

 private:
  RequestCounts& counts_;
  const AccessControl& access_;
  const int max_calls_;
  std::atomic<Phase> phase_ = Phase::kReady;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_CALL_INTERCEPTOR_H_
