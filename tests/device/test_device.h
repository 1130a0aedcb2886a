#ifndef OPSERVE_TESTS_DEVICE_TEST_DEVICE_H_
#define OPSERVE_TESTS_DEVICE_TEST_DEVICE_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "core/kernel/platform.h"

// A stand-in for an accelerator. Its addresses fault if the host uses them, and its work runs
// later, on another thread.

namespace opserve::testing {

// Turns a device address into the host memory behind it, and back.
void* Translate(const void* address);

class TestStream : public Stream {
 public:
  explicit TestStream(Device& host);
  ~TestStream() override;

  // `seconds` is what Time reports for the work, however long it takes.
  void Enqueue(std::function<absl::Status(Stream& host)> work, double seconds);

  absl::Status Upload(const void* host, void* device, size_t bytes) override;
  absl::Status Download(const void* device, void* host, size_t bytes) override;
  absl::Status Synchronize() override;
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue) override;

 private:
  void Serve(Device& host);

  double clock_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<absl::Status(Stream&)>> queue_;  // The front one may be running.
  absl::Status first_error_;
  bool stopping_ = false;
  std::thread thread_;
};

std::unique_ptr<Device> MakeTestDevice(DeviceInfo info, Device& host);

}  // namespace opserve::testing

#endif  // OPSERVE_TESTS_DEVICE_TEST_DEVICE_H_
