#ifndef OPSERVE_CORE_BACKENDS_CUDA_LAUNCH_STREAM_H_
#define OPSERVE_CORE_BACKENDS_CUDA_LAUNCH_STREAM_H_

#include <string_view>
#include <utility>

#include "core/backends/cuda/launch.h"
#include "core/kernel/kernel.h"

namespace opserve::cuda {

// A stream on which this backend's kernels can be launched: a real GPU's or the emulator's. One
// thread at a time may use it.
class LaunchStream : public Stream {
 public:
  virtual Launch launch() const = 0;
};

inline Launch LaunchOf(const KernelArgs& args) {
  return static_cast<const LaunchStream&>(args.stream).launch();
}

inline SlotName NameSlot(std::string_view slot) {
  SlotName name{};
  slot.copy(name.text, sizeof(name.text) - 1);
  return name;
}

// Clears the record, and returns its error with the message that the CPU kernels give. No kernel
// may be running.
absl::Status TakeFault(KernelFault& fault);

// The error of the kernel launches that this thread has made since the last call.
absl::Status CheckLaunches();

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_LAUNCH_STREAM_H_
