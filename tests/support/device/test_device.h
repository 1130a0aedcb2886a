#ifndef OPSERVE_TESTS_SUPPORT_DEVICE_TEST_DEVICE_H_
#define OPSERVE_TESTS_SUPPORT_DEVICE_TEST_DEVICE_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "core/kernel/platform.h"

// A stand-in for an accelerator. Its addresses fault if the host uses them, and its work runs
// later, on another thread.

namespace opserve::testing {

// Turns a device address into the host memory behind it, and back.
void* Translate(const void* address);

struct DeviceScript {
  // Or "fails" or "fails once", after the kernels have been queued.
  std::string recording = "works";
  // A file that gets a line whenever the host asks a stream for something: "upload", "download",
  // "kernel", "record", "replay" or "wait", and "forget" when a recording is destroyed.
  std::string trace;
  // A file that gets a line with the bytes of each allocation, and their negative when it is freed.
  std::string ledger;
  std::string streams;  // A file that gets a "+" for each stream made, and a "-" when it ends.
};

// A stream whose work runs later, on a thread of its own. One thread at a time may call
// it, except where a method says otherwise.
class TestStream : public Stream {
 public:
  TestStream(Device& host, const DeviceScript& script, std::atomic<bool>& lost);
  ~TestStream() override;

  // `seconds` is what Time reports for the work, however long it takes.
  void Enqueue(std::function<absl::Status(Stream& host)> work, double seconds);

  // From now on the device's health fails. Any thread may call it.
  void LoseDevice() { lost_ = true; }

  absl::Status Upload(const void* host, void* device, size_t bytes) override;
  absl::Status Download(const void* device, void* host, size_t bytes) override;
  absl::Status Copy(const void* from, void* to, size_t bytes) override;
  absl::Status Synchronize() override;
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue) override;
  absl::StatusOr<std::unique_ptr<Recording>> Record(
      absl::FunctionRef<absl::Status()> enqueue) override;

 private:
  using Work = std::function<absl::Status(Stream&)>;
  class TestRecording;

  void Trace(std::string_view event) const;
  void Push(Work work);
  void Serve(Device& host);

  const DeviceScript& script_;
  std::atomic<bool>& lost_;
  std::vector<Work>* recorded_ = nullptr;  // Set while recording.
  bool has_recorded_ = false;
  double clock_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Work> queue_;  // The front one may be running.
  absl::Status first_error_;
  bool stopping_ = false;
  std::thread thread_;
};

std::unique_ptr<Device> MakeTestDevice(DeviceInfo info, DeviceScript script, Device& host);

}  // namespace opserve::testing

#endif  // OPSERVE_TESTS_SUPPORT_DEVICE_TEST_DEVICE_H_
