#include "core/kernel/interruption.h"

#include <utility>

#include "core/base/fault_points.h"

namespace opserve {
namespace {

thread_local const Interruption* innermost = nullptr;

}  // namespace

Interruption::Interruption(absl::FunctionRef<absl::Status()> check)
    : check_(check), outer_(std::exchange(innermost, this)) {}

Interruption::~Interruption() { innermost = outer_; }

absl::Status Interruption::Check() {
  if (innermost == nullptr) return absl::OkStatus();
  PausePoint("slow-kernel");
  return innermost->check_();
}

}  // namespace opserve
