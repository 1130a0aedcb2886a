#ifndef OPSERVE_CORE_KERNEL_PLATFORM_H_
#define OPSERVE_CORE_KERNEL_PLATFORM_H_

#include <memory>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/graph/op_registry.h"
#include "core/kernel/backend.h"
#include "core/kernel/device.h"
#include "core/kernel/kernel_registry.h"

namespace opserve {

// Owns the ops, backends, devices and kernels of the process. One thread registers them at
// start-up; after that any thread may call its const methods.
class Platform {
 public:
  explicit Platform(size_t memory_limit_bytes)
      : allocator_(std::make_unique<HostAllocator>(memory_limit_bytes)) {}

  OpRegistry& ops() { return ops_; }
  const OpRegistry& ops() const { return ops_; }
  KernelRegistry& kernels() { return kernels_; }
  const KernelRegistry& kernels() const { return kernels_; }
  BackendNames& backends() { return backends_; }
  const BackendNames& backends() const { return backends_; }
  HostAllocator& allocator() const { return *allocator_; }

  // The CPU must be added first.
  absl::Status AddDevice(std::unique_ptr<Device> device);
  const std::vector<std::unique_ptr<Device>>& devices() const { return devices_; }
  // Records why there is no device of this kind. Requests for one get the reason in their error.
  void ExplainAbsence(const std::string& kind, std::string reason) {
    absence_reasons_[kind] = std::move(reason);
  }
  Device& host() const { return *devices_.front(); }

  // Takes "KIND", "KIND:INDEX", or "auto": the first device that runs `backend` if that is defined,
  // else the first GPU, else the CPU.
  absl::StatusOr<Device*> FindDevice(std::string_view name, Backend backend) const;

 private:
  absl::StatusOr<Device*> FindByName(std::string_view name) const;

  std::unique_ptr<HostAllocator> allocator_;
  OpRegistry ops_;
  BackendNames backends_;
  std::vector<std::unique_ptr<Device>> devices_;
  absl::flat_hash_map<std::string, std::string> absence_reasons_;
  KernelRegistry kernels_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_PLATFORM_H_
