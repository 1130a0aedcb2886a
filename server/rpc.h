#ifndef OPSERVE_SERVER_RPC_H_
#define OPSERVE_SERVER_RPC_H_

#include <grpcpp/server_context.h>
#include <grpcpp/support/status.h>

#include <atomic>
#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "server/request_counts.h"

namespace opserve {

class TokenFile;
struct RunControl;

enum class Access : uint8_t {
  kOpen,   // A probe. Needs no token, and is answered however busy the server is.
  kUse,    // Runs or reads.
  kLoad,   // Open to users, but for the cases in which the handler wants kAdmin. Logged as that is.
  kAdmin,  // Changes what other clients get. Logged with its caller.
};

// What is common to every call of every service. Thread-safe.
class Rpc {
 public:
  using Handler = absl::FunctionRef<absl::Status(RunControl&)>;

  enum class Phase : uint8_t { kReady, kUnready, kDraining };

  // Without `tokens`, every caller may do everything.
  Rpc(RequestCounts& counts, const TokenFile* tokens, int max_calls)
      : counts_(counts), tokens_(tokens), max_calls_(max_calls) {}

  // Checks the caller's token, calls `handle` with the call's deadline and cancellation, then
  // counts and logs the outcome. Once for each call. `method` is a literal, and no two services
  // share one.
  grpc::Status Serve(std::string_view method, Access access, grpc::ServerContext& context,
                     Handler handle) const;

  // The same for one of the requests of a stream that is in Serve, from any thread.
  grpc::Status ServePart(std::string_view method, Access access, const grpc::ServerContext& context,
                         Handler handle) const;

  // OK, or the refusal to return.
  absl::Status Check(Access access, const grpc::ServerContext& context) const;

  void Enter(Phase phase) { phase_ = phase; }
  bool ready() const { return phase_ == Phase::kReady; }
  // No new call is taken, and an idle stream should end.
  bool draining() const { return phase_ == Phase::kDraining; }

 private:
  struct Call;

  grpc::Status Answer(const Call& call, Handler handle) const;
  absl::Status RunCounted(const Call& call, Handler handle) const;

  RequestCounts& counts_;
  const TokenFile* const tokens_;
  const int max_calls_;
  mutable std::atomic<int> calls_ = 0;
  std::atomic<Phase> phase_ = Phase::kReady;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_RPC_H_
