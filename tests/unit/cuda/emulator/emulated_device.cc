#include "tests/unit/cuda/emulator/emulated_device.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/backends/cuda/check_problems.h"
#include "core/base/stopwatch.h"

absl::Status opserve::cuda::CheckLaunches() { return absl::OkStatus(); }

namespace opserve::testing {
namespace {

class RecordedWork : public Recording {
 public:
  absl::Status Replay() override {
    for (const EmulatedStream::Work& work : steps) ABSL_RETURN_IF_ERROR(work());
    return absl::OkStatus();
  }

  std::vector<EmulatedStream::Work> steps;
};

class EmulatedDevice : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<Buffer> Allocate(size_t bytes, std::string_view purpose) override {
    ABSL_ASSIGN_OR_RETURN(Buffer buffer, memory_.Allocate(bytes, purpose));
    std::fill_n(buffer.get(), bytes, std::byte{0xFF});
    return buffer;
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    return std::make_unique<EmulatedStream>();
  }

 private:
  DeviceInfo info_{.kind = "gpu",
                   .description = "the GPU's own kernels, run on the host",
                   .fingerprint = "emulated GPU",
                   .backends = {Backend::kGpuDnn, Backend::kGpu},
                   .memory_bytes = size_t{4} << 30,
                   .reduces_precision = true,
                   .check_problems = cuda::CheckProblems()};
  HostAllocator memory_{info_.memory_bytes};
};

}  // namespace

cuda::Launch EmulatedStream::launch() const { return {.fault = &fault_, .multiprocessors = 1}; }

absl::Status EmulatedStream::Upload(const void* host, void* device, size_t bytes) {
  if (recording_ != nullptr) return Internal("a transfer was recorded");
  std::copy_n(static_cast<const std::byte*>(host), bytes, static_cast<std::byte*>(device));
  return absl::OkStatus();
}

absl::Status EmulatedStream::Download(const void* device, void* host, size_t bytes) {
  return Upload(device, host, bytes);
}

absl::Status EmulatedStream::Synchronize() {
  if (recording_ != nullptr) return Internal("a wait was recorded");
  return cuda::TakeFault(fault_);
}

absl::StatusOr<double> EmulatedStream::Time(absl::FunctionRef<absl::Status()> enqueue) {
  const Stopwatch watch;
  absl::Status status = enqueue();
  status.Update(Synchronize());
  if (!status.ok()) return status;
  return watch.seconds();
}

absl::StatusOr<std::unique_ptr<Recording>> EmulatedStream::Record(
    absl::FunctionRef<absl::Status()> enqueue) {
  auto recorded = std::make_unique<RecordedWork>();
  recording_ = &recorded->steps;
  absl::Status status = enqueue();
  recording_ = nullptr;
  if (!status.ok()) return status;
  return recorded;
}

std::unique_ptr<Device> MakeEmulatedDevice() { return std::make_unique<EmulatedDevice>(); }

}  // namespace opserve::testing
