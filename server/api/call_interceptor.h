#ifndef OPSERVE_SERVER_API_CALL_INTERCEPTOR_H_
#define OPSERVE_SERVER_API_CALL_INTERCEPTOR_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "server/telemetry/request_counts.h"

namespace opserve {

class Call;
struct AccessControl;

enum class Access : uint8_t {
  kPublic,   // A probe. Needs no token, and is answered however busy the server is.
  kUse,    // Runs or reads.
  kLoad,   // Open to users, but for the cases in which the handler wants kAdmin. Logged as that is.
  kAdmin,  // Changes what other clients get. Logged with its caller.
};

// What is common to every call of every service. Thread-safe.
class CallInterceptor {
 public:
  // Holds a call's place among --max-calls.
  using Ticket = std::shared_ptr<void>;

  enum class Phase : uint8_t { kReady, kUnready, kDraining };

  CallInterceptor(RequestCounts& counts, const AccessControl& access, int max_calls)
      : counts_(counts), access_(access), max_calls_(max_calls) {}

  // Decides from the headers alone whether the call may go on, so that no body has been read.
  absl::StatusOr<Ticket> Admit(Access access, const Call& call) const;

  // OK, or the refusal to return.
  absl::Status Check(Access access, const Call& call) const;

  // Calls `handle`, then counts and logs the outcome, and returns it in a form that can be sent.
  // Once for each call, even a refused one, and for each request of a stream. `method` is a
  // literal, and no two services share one.
  absl::Status Serve(std::string_view method, Access access, const Call& call,
                     const Stopwatch& since_arrival,
                     absl::FunctionRef<absl::Status()> handle) const;

  void Enter(Phase phase) { phase_ = phase; }
  bool ready() const { return phase_ == Phase::kReady; }
  // No new call is taken, and an idle stream should end.
  bool draining() const { return phase_ == Phase::kDraining; }

 private:
  RequestCounts& counts_;
  const AccessControl& access_;
  const int max_calls_;
  std::atomic<Phase> phase_ = Phase::kReady;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_CALL_INTERCEPTOR_H_
