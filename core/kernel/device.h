#ifndef OPSERVE_CORE_KERNEL_DEVICE_H_
#define OPSERVE_CORE_KERNEL_DEVICE_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/kernel/backend.h"
#include "core/tensor/memory.h"

namespace opserve {

// Kernel launches that were captured on a stream, such as a CUDA graph. They keep the addresses
// that they were captured with. One thread at a time may use it.
class Recording {
 public:
  virtual ~Recording() = default;

  // Queues the work again, on that stream.
  virtual absl::Status Replay() = 0;
};

// An ordered queue of work on a device, used by one thread at a time. Work may still be
// running when a call returns, and its errors surface in Synchronize.
class Stream {
 public:
  virtual ~Stream() = default;

  // For both transfers, the host memory must stay alive and untouched until Synchronize returns.
  virtual absl::Status Upload(const void* host, void* device, size_t bytes) = 0;
  virtual absl::Status Download(const void* device, void* host, size_t bytes) = 0;

  // Copies within the device's memory. Requests are not batched by op on a device that cannot.
  virtual absl::Status Copy(const void* /*from*/, void* /*to*/, size_t /*bytes*/) {
    return absl::UnimplementedError("this device cannot copy");
  }

  // Waits for all queued work, even if some of it has failed.
  virtual absl::Status Synchronize() = 0;

  // Returns how many seconds the device took over what `enqueue` queued, once that is done.
  virtual absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue) = 0;

  // Records the kernels that `enqueue` queues, without running them. It must queue no transfer.
  // After a failure nothing has run, and the stream is as it was.
  virtual absl::StatusOr<std::unique_ptr<Recording>> Record(
      absl::FunctionRef<absl::Status()> /*enqueue*/) {
    return absl::UnimplementedError("this device cannot record");
  }
};

struct DeviceInfo {
  std::string kind;  // "cpu", "gpu", or a custom one, in lower case.
  int index = 0;
  std::string description;
  // Everything about the device on which timings depend. It is part of every cache key.
  std::string fingerprint;
  // The backends that run here, in the order used for an op with no preference of its own.
  std::vector<Backend> backends;
  size_t memory_bytes = 0;
  // The memory bandwidth, used to estimate the time of kernels that have not been measured.
  double bytes_per_second = 2e10;
  // Whether the device gains from a precision below float32. If not, it always computes in float32.
  bool reduces_precision = false;
  // The texts of small problems on which the server checks the device's kernels before it uses
  // them. "$T" stands for each dtype in turn.
  std::vector<std::string> check_problems;

  bool is_host() const { return kind == "cpu"; }
  std::string name() const { return is_host() ? kind : absl::StrCat(kind, ":", index); }
};

// A CPU or an accelerator: it allocates memory and creates streams. The process has one object for
// each device. Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  // Returns memory aligned to kAlignment. Only the device's kernels and streams may dereference it.
  virtual absl::StatusOr<Buffer> Allocate(size_t bytes, std::string_view purpose) = 0;

  // Also prepares the calling thread for work on the device.
  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateStream() = 0;

  // Prepares the calling thread to use a stream that another has created.
  virtual void AttachThread() {}

  // Returns an error once the device has had a fault that only a restart clears. Cheap to call.
  virtual absl::Status Health() const { return absl::OkStatus(); }
};

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_DEVICE_H_
