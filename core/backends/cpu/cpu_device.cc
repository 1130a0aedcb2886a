#include "core/backends/cpu/cpu_device.h"

#include <cstring>
#include <memory>

#include "core/backends/cpu/gemm/gemm.h"
#include "core/backends/cpu/onednn/onednn.h"
#include "core/backends/cpu/simd/simd.h"
#include "core/backends/reference/conv_block.h"
#include "core/backends/reference/reference.h"
#include "core/base/host.h"
#include "core/base/stopwatch.h"
#include "core/kernel/parallel.h"
#include "core/kernel/thread_pool.h"

namespace opserve {
namespace {

// Work is done by the time a call returns.
class CpuStream : public Stream {
 public:
  absl::Status Upload(const void* host, void* device, size_t bytes) override {
    std::memcpy(device, host, bytes);
    return absl::OkStatus();
  }

  absl::Status Download(const void* device, void* host, size_t bytes) override {
    std::memcpy(host, device, bytes);
    return absl::OkStatus();
  }

  absl::Status Copy(const void* from, void* to, size_t bytes) override {
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }

  absl::Status Synchronize() override { return absl::OkStatus(); }

  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue) override {
    // The helpers are awake between the steps of a model, so a timing must not include waking them.
    WakeHelpers(TeamShares(), /*seconds=*/5e-4);
    const Stopwatch watch;
    ABSL_RETURN_IF_ERROR(enqueue());
    return watch.seconds();
  }
};

class CpuDevice : public Device {
 public:
  CpuDevice(HostAllocator& allocator, int threads) : allocator_(allocator), threads_(threads) {
    info_.kind = "cpu";
    info_.description = CpuModel();
    info_.fingerprint = absl::StrCat("cpu ", info_.description, " isa=", onednn::EffectiveIsa(),
                                     " threads=", threads);
    info_.backends = {Backend::kOneDnn, Backend::kCpu};
    info_.memory_bytes = allocator.limit_bytes();
  }

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<Buffer> Allocate(size_t bytes, std::string_view purpose) override {
    return allocator_.Allocate(bytes, purpose);
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    AttachThread();
    return std::make_unique<CpuStream>();
  }

  void AttachThread() override {
    SetMaxThreads(threads_);
    onednn::SetMaxThreads(threads_);
  }

 private:
  HostAllocator& allocator_;
  const int threads_;
  DeviceInfo info_;
};

}  // namespace

absl::Status RegisterCpu(Platform& platform, int threads) {
  StartThreadPool(threads);
  reference::RegisterKernels(platform.kernels());
  reference::RegisterConvBlockKernel(platform.kernels());
  gemm::RegisterKernels(platform.kernels(), threads);
  simd::RegisterKernels(platform.kernels());
  onednn::RegisterKernels(platform.kernels());
  return platform.AddDevice(std::make_unique<CpuDevice>(platform.allocator(), threads));
}

}  // namespace opserve
