#ifndef OPSERVE_CORE_KERNEL_BACKEND_H_
#define OPSERVE_CORE_KERNEL_BACKEND_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"

namespace opserve {

// A family of kernels. Custom backends take the ids from kFirstCustom on, in the order in which
// they register, so store a backend's name and never its id.
enum class Backend : uint8_t {
  kUndefined,
  kCpu,
  kGpu,
  kXpu,
  kOneDnn,
  kGpuDnn,
  kKps,
  kFirstCustom,
};

// Maps backends to and from their names. It is changed only at start-up, by one thread; after that
// any thread may call its const methods.
class BackendNames {
 public:
  absl::StatusOr<Backend> Register(std::string_view name);

  // Called by a backend that brings CUDA, in which KPS kernels are GPU kernels.
  void TreatKpsAsGpu() { kps_is_gpu_ = true; }

  // Ignores case. An unknown name is NOT_FOUND; parsing never registers a backend.
  absl::StatusOr<Backend> Parse(std::string_view name) const;

  // An id that was never given out is INVALID_ARGUMENT.
  absl::StatusOr<std::string> Name(Backend backend) const;

 private:
  std::vector<std::string> names_ = {"Undefined", "CPU", "GPU", "XPU", "ONEDNN", "GPUDNN", "KPS"};
  bool kps_is_gpu_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_BACKEND_H_
