#include "tests/support/device/test_device.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <fstream>
#include <utility>

namespace opserve::testing {
namespace {

// Long enough that a host which does not wait for the device sees stale bytes.
constexpr std::chrono::microseconds kLatency(200);

class TestDevice : public Device {
 public:
  TestDevice(DeviceInfo info, DeviceScript script, Device& host)
      : info_(std::move(info)),
        script_(std::move(script)),
        host_(host),
        memory_(info_.memory_bytes) {}

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<Buffer> Allocate(size_t bytes, std::string_view purpose) override {
    const absl::StatusOr<Buffer> backing = memory_.Allocate(bytes, purpose);
    if (!backing.ok()) return ResourceExhausted(info_.name(), " is out of memory for ", purpose);
    std::fill_n(backing->get(), bytes, std::byte{0xFF});
    const auto book = [ledger = script_.ledger, bytes](const char* sign) {
      if (!ledger.empty()) std::ofstream(ledger, std::ios::app) << absl::StrCat(sign, bytes, "\n");
    };
    book("+");
    return Buffer(static_cast<std::byte*>(Translate(backing->get())),
                  [book, kept = *backing](std::byte*) mutable {
                    kept.reset();
                    book("-");
                  });
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    return std::make_unique<TestStream>(host_, script_, lost_);
  }

  absl::Status Health() const override {
    return lost_ ? absl::UnavailableError("a scripted sticky fault") : absl::OkStatus();
  }

 private:
  DeviceInfo info_;
  DeviceScript script_;
  std::atomic<bool> lost_ = false;
  Device& host_;
  HostAllocator memory_;
};

}  // namespace

void* Translate(const void* address) {
  // No process can map an address with this bit.
  constexpr uintptr_t kDeviceBit = uintptr_t{1} << 62;
  return std::bit_cast<void*>(std::bit_cast<uintptr_t>(address) ^ kDeviceBit);
}

class TestStream::TestRecording : public Recording {
 public:
  TestRecording(TestStream& stream, std::vector<Work> works)
      : stream_(stream), works_(std::move(works)) {}
  ~TestRecording() override { stream_.Trace("forget"); }

  absl::Status Replay() override {
    stream_.Trace("replay");
    for (const Work& work : works_) stream_.Push(work);
    return absl::OkStatus();
  }

 private:
  TestStream& stream_;
  std::vector<Work> works_;
};

TestStream::TestStream(Device& host, const DeviceScript& script, std::atomic<bool>& lost)
    : script_(script), lost_(lost), thread_([this, &host] { Serve(host); }) {
  if (!script_.streams.empty()) std::ofstream(script_.streams, std::ios::app) << "+";
}

TestStream::~TestStream() {
  if (!script_.streams.empty()) std::ofstream(script_.streams, std::ios::app) << "-";
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void TestStream::Enqueue(std::function<absl::Status(Stream&)> work, double seconds) {
  if (recorded_ != nullptr) {
    recorded_->push_back(std::move(work));
    return;
  }
  Trace("kernel");
  clock_ += seconds;
  Push(std::move(work));
}

void TestStream::Trace(std::string_view event) const {
  if (!script_.trace.empty()) std::ofstream(script_.trace, std::ios::app) << event << "\n";
}

void TestStream::Push(Work work) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(work));
  changed_.notify_all();
}

absl::Status TestStream::Upload(const void* host, void* device, size_t bytes) {
  Trace("upload");
  Push([=](Stream& cpu) { return cpu.Upload(host, Translate(device), bytes); });
  return absl::OkStatus();
}

absl::Status TestStream::Download(const void* device, void* host, size_t bytes) {
  Trace("download");
  Push([=](Stream& cpu) { return cpu.Download(Translate(device), host, bytes); });
  return absl::OkStatus();
}

absl::Status TestStream::Copy(const void* from, void* to, size_t bytes) {
  Trace("copy");
  Push([=](Stream& cpu) { return cpu.Copy(Translate(from), Translate(to), bytes); });
  return absl::OkStatus();
}

absl::Status TestStream::Synchronize() {
  Trace("wait");
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return queue_.empty(); });
  return std::exchange(first_error_, absl::OkStatus());
}

absl::StatusOr<double> TestStream::Time(absl::FunctionRef<absl::Status()> enqueue) {
  clock_ = 0;
  absl::Status status = enqueue();
  status.Update(Synchronize());
  if (!status.ok()) return status;
  return clock_;
}

absl::StatusOr<std::unique_ptr<Recording>> TestStream::Record(
    absl::FunctionRef<absl::Status()> enqueue) {
  Trace("record");
  std::vector<Work> works;
  recorded_ = &works;
  const absl::Status status = enqueue();
  recorded_ = nullptr;
  ABSL_RETURN_IF_ERROR(status);
  if (script_.recording == "fails" ||
      (script_.recording == "fails once" && !std::exchange(has_recorded_, true))) {
    return Internal("a scripted fault in recording");
  }
  return std::make_unique<TestRecording>(*this, std::move(works));
}

void TestStream::Serve(Device& host) {
  const absl::StatusOr<std::unique_ptr<Stream>> cpu = host.CreateStream();
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const Work work = queue_.front();
    lock.unlock();
    std::this_thread::sleep_for(kLatency);
    const absl::Status status = cpu.ok() ? work(**cpu) : cpu.status();
    lock.lock();
    first_error_.Update(status);
    queue_.pop_front();
    changed_.notify_all();
  }
}

std::unique_ptr<Device> MakeTestDevice(DeviceInfo info, DeviceScript script, Device& host) {
  return std::make_unique<TestDevice>(std::move(info), std::move(script), host);
}

}  // namespace opserve::testing
