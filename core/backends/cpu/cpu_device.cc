#include "core/backends/cpu/cpu_device.h"

#include <omp.h>

#include <atomic>
#include <cstring>
#include <memory>

#include "core/backends/cpu/gemm/gemm.h"
#include "core/backends/cpu/onednn/onednn.h"
#include "core/backends/cpu/simd/simd.h"
#include "core/backends/reference/conv_block.h"
#include "core/backends/reference/reference.h"
#include "core/base/host.h"
#include "core/base/stopwatch.h"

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

  absl::Status Synchronize() override { return absl::OkStatus(); }

  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue) override {
    // Wake the OpenMP threads before timing, because they are awake between the steps of a model.
#pragma omp parallel
    std::atomic_signal_fence(std::memory_order_seq_cst);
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
    // OpenMP keeps these per calling thread, and oneDNN relies on them staying as they are.
    omp_set_dynamic(0);
    omp_set_num_threads(threads_);
    return std::make_unique<CpuStream>();
  }

 private:
  HostAllocator& allocator_;
  const int threads_;
  DeviceInfo info_;
};

}  // namespace

absl::Status RegisterCpu(Platform& platform, int threads) {
  reference::RegisterKernels(platform.kernels());
  reference::RegisterConvBlockKernel(platform.kernels());
  gemm::RegisterKernels(platform.kernels(), threads);
  simd::RegisterKernels(platform.kernels());
  onednn::RegisterKernels(platform.kernels());
  return platform.AddDevice(std::make_unique<CpuDevice>(platform.allocator(), threads));
}

}  // namespace opserve
