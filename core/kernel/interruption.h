#ifndef OPSERVE_CORE_KERNEL_INTERRUPTION_H_
#define OPSERVE_CORE_KERNEL_INTERRUPTION_H_

#include <omp.h>

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace opserve {

// While it lives, the slow kernels that this thread runs ask `may_go_on` every few milliseconds,
// and end with its error.
class Interruption {
 public:
  explicit Interruption(absl::FunctionRef<absl::Status()> may_go_on);
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  // OK on a thread without one.
  static absl::Status Check();

 private:
  const absl::FunctionRef<absl::Status()> may_go_on_;
  const Interruption* const outer_;
};

// Calls `body` with 0 to `count` - 1 on the thread's team. One call takes about `operations`.
template <typename Body>
absl::Status InterruptibleFor(int64_t count, int64_t operations, const Body& body) {
  constexpr int64_t kOperationsPerCheck = int64_t{1} << 23;
  const int64_t stretch = omp_get_max_threads() * (1 + kOperationsPerCheck / (operations + 1));
  for (int64_t begin = 0; begin < count; begin += stretch) {
    ABSL_RETURN_IF_ERROR(Interruption::Check());
    const int64_t end = std::min(count, begin + stretch);
#pragma omp parallel for
    for (int64_t index = begin; index < end; ++index) body(index);
  }
  return absl::OkStatus();
}

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_INTERRUPTION_H_
