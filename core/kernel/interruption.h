#ifndef OPSERVE_CORE_KERNEL_INTERRUPTION_H_
#define OPSERVE_CORE_KERNEL_INTERRUPTION_H_

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/kernel/parallel.h"

namespace opserve {

// Makes slow kernels interruptible. While this object exists, those that run on its thread call
// `check` every few milliseconds, and stop with the error that it returns. Only the thread that
// created it may destroy it.
class Interruption {
 public:
  explicit Interruption(absl::FunctionRef<absl::Status()> check);
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  // Calls the `check` of the thread's innermost Interruption. Returns OK if there is none.
  static absl::Status Check();

 private:
  const absl::FunctionRef<absl::Status()> check_;
  const Interruption* const outer_;
};

// Calls body(i) for each i in [0, count) in parallel, and checks for an
// interruption between chunks. `operations` estimates the arithmetic in one call.
template <typename Body>
absl::Status InterruptibleFor(int64_t count, int64_t operations, const Body& body) {
  constexpr int64_t kOperationsPerCheck = int64_t{1} << 23;
  const int64_t chunk = TeamShares() * (1 + kOperationsPerCheck / (operations + 1));
  for (int64_t begin = 0; begin < count; begin += chunk) {
    ABSL_RETURN_IF_ERROR(Interruption::Check());
    const int64_t end = std::min(count, begin + chunk);
    ParallelFor(end - begin, [&](int64_t offset) { body(begin + offset); });
  }
  return absl::OkStatus();
}

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_INTERRUPTION_H_
