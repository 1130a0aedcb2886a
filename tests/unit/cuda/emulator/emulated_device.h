#ifndef OPSERVE_TESTS_UNIT_CUDA_EMULATOR_EMULATED_DEVICE_H_
#define OPSERVE_TESTS_UNIT_CUDA_EMULATOR_EMULATED_DEVICE_H_

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "core/backends/cuda/launch_stream.h"

namespace opserve::testing {

// A stream that runs its work immediately, unless it is recording. For use by one thread.
class EmulatedStream : public cuda::LaunchStream {
 public:
  using Work = std::function<absl::Status()>;

  absl::Status Enqueue(Work work) {
    if (recording_ == nullptr) return work();
    recording_->push_back(std::move(work));
    return absl::OkStatus();
  }

  cuda::Launch launch() const override;
  absl::Status Upload(const void* host, void* device, size_t bytes) override;
  absl::Status Download(const void* device, void* host, size_t bytes) override;
  absl::Status Copy(const void* from, void* to, size_t bytes) override {
    return Upload(from, to, bytes);
  }
  absl::Status Synchronize() override;
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue) override;
  absl::StatusOr<std::unique_ptr<Recording>> Record(
      absl::FunctionRef<absl::Status()> enqueue) override;

 private:
  mutable cuda::KernelFault fault_{};
  std::vector<Work>* recording_ = nullptr;
};

// A "gpu" whose memory is the host's.
std::unique_ptr<Device> MakeEmulatedDevice();

}  // namespace opserve::testing

#endif  // OPSERVE_TESTS_UNIT_CUDA_EMULATOR_EMULATED_DEVICE_H_
