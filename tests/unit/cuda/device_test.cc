// The GPU's device and streams, on a fake of CUDA's runtime.

#include <cstdlib>
#include <random>

#include "core/backends/cuda/device/gpu_device.h"
#include "core/backends/cuda/device/gpu_stream.h"
#include "tests/unit/cuda/fake_runtime.h"
#include "tests/unit/support.h"

namespace opserve::testing {
namespace {

using cuda::ModuleOptions;
using cuda::OpenGpus;

class GpuTest : public ::testing::Test {
 protected:
  GpuTest() { runtime_ = {}; }
  ~GpuTest() override { runtime_ = {}; }

  FakeRuntime& runtime_ = FakeRuntime::Get();
};

TEST_F(GpuTest, SaysWhyThereIsNone) {
  const auto refusal = [](const char* text) {
    return StatusIs(StatusCode::kFailedPrecondition, HasSubstr(text));
  };
  runtime_.major_versions = {7};
  EXPECT_THAT(OpenGpus({}), refusal("Fake card has compute capability 7.0, below 8.0"));
  runtime_.count_result = cudaErrorNoDevice;
  EXPECT_THAT(OpenGpus({}), refusal("sees no GPU"));
  for (const cudaError_t error : {cudaErrorInsufficientDriver, cudaErrorStubLibrary}) {
    runtime_.count_result = error;
    EXPECT_THAT(OpenGpus({}), refusal("no NVIDIA driver for CUDA 13"));
  }
}

TEST_F(GpuTest, NumbersTheUsableCardsAndKeepsEachThreadOnItsOwn) {
  runtime_.major_versions = {7, 8, 9};
  const std::vector<cuda::Gpu> gpus = OpenGpus({}).value();
  ASSERT_EQ(gpus.size(), 2);
  EXPECT_EQ(gpus[1].device->info().name(), "gpu:1");
  EXPECT_NE(gpus[0].device->info().fingerprint, gpus[1].device->info().fingerprint);
  const std::unique_ptr<Stream> stream = gpus[0].device->CreateStream().value();
  EXPECT_THAT(gpus[1].device->Allocate(1, "a test"), IsOk());
  EXPECT_EQ(runtime_.current_device, 1);
}

TEST_F(GpuTest, TheFingerprintHoldsWhatChangesTimings) {
  const auto fingerprint = [](std::string_view options) {
    return OpenGpus(ModuleOptions::Parse(options).value()).value()[0].device->info().fingerprint;
  };
  unsetenv("NVIDIA_TF32_OVERRIDE");
  EXPECT_EQ(fingerprint(""), "Fake card sm_90 multiprocessors=132 workspace=268435456");
  setenv("NVIDIA_TF32_OVERRIDE", "0", 1);
  EXPECT_EQ(fingerprint("workspace=1024"),
            "Fake card sm_90 multiprocessors=132 workspace=1024 NVIDIA_TF32_OVERRIDE=0");
  unsetenv("NVIDIA_TF32_OVERRIDE");
}

TEST_F(GpuTest, RefusesBadOptions) {
  EXPECT_THAT(ModuleOptions::Parse("workspce=1"),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("unknown option 'workspce'")));
  for (const char* text : {"workspace", "workspace=-1", "workspace=1G"}) {
    EXPECT_THAT(ModuleOptions::Parse(text),
                StatusIs(StatusCode::kInvalidArgument, HasSubstr("must be a number of bytes")));
  }
}

class GpuStreamTest : public GpuTest {
 protected:
  cuda::Launch launch() const { return static_cast<cuda::LaunchStream&>(*stream_).launch(); }

  absl::Status Count(float milliseconds = 0) {
    LaunchFake(launch().stream, [this] { ++count_; }, milliseconds);
    return cuda::CheckLaunches();
  }

  std::unique_ptr<Device> device_ = std::move(OpenGpus({}).value()[0].device);
  std::unique_ptr<Stream> stream_ = device_->CreateStream().value();
  int count_ = 0;
};

TEST_F(GpuStreamTest, TransfersKeepTheirOrderWhateverTheirSize) {
  constexpr size_t kSlot = cuda::Staging::kSlotBytes;
  for (const size_t bytes :
       {size_t{0}, size_t{5}, kSlot, (cuda::Staging::kSlots + 2) * kSlot + 3}) {
    std::string source(bytes, 'a');
    std::mt19937 random(bytes);
    for (size_t i = 0; i < bytes; i += 1021) source[i] = static_cast<char>(random());
    std::string halfway(bytes, 'b');
    std::string result(bytes, 'c');
    const Buffer first = device_->Allocate(bytes, "").value();
    const Buffer second = device_->Allocate(bytes, "").value();
    const Buffer third = device_->Allocate(bytes, "").value();
    ASSERT_THAT(stream_->Upload(source.data(), first.get(), bytes), IsOk());
    ASSERT_THAT(stream_->Download(first.get(), halfway.data(), bytes), IsOk());
    ASSERT_THAT(stream_->Upload(halfway.data(), second.get(), bytes), IsOk());
    ASSERT_THAT(stream_->Copy(second.get(), third.get(), bytes), IsOk());
    ASSERT_THAT(stream_->Download(third.get(), result.data(), bytes), IsOk());
    ASSERT_THAT(stream_->Synchronize(), IsOk());
    EXPECT_TRUE(result == source) << bytes;
  }
}

TEST_F(GpuStreamTest, TimesOnlyWhatWasQueuedForIt) {
  ASSERT_THAT(Count(100), IsOk());
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(stream_->Time([&] { return Count(2); }), IsOkAndHolds(::testing::DoubleEq(2e-3)));
  }
  EXPECT_EQ(count_, 3);
  EXPECT_THAT(stream_->Time([] { return Internal(""); }), StatusIs(StatusCode::kInternal));
}

TEST_F(GpuStreamTest, RecordsWithoutRunning) {
  const std::unique_ptr<Recording> recording = stream_->Record([&] { return Count(); }).value();
  ASSERT_THAT(stream_->Synchronize(), IsOk());
  EXPECT_EQ(count_, 0);
  ASSERT_THAT(recording->Replay(), IsOk());
  ASSERT_THAT(recording->Replay(), IsOk());
  ASSERT_THAT(stream_->Synchronize(), IsOk());
  EXPECT_EQ(count_, 2);
}

TEST_F(GpuStreamTest, AFailedRecordingLeavesTheStreamAsItWas) {
  const auto transfer = [&] {
    Count().IgnoreError();
    return stream_->Upload(&count_, &count_, 1);
  };
  EXPECT_THAT(stream_->Record(transfer), StatusIs(StatusCode::kFailedPrecondition));
  EXPECT_THAT(stream_->Record([]() -> absl::Status { throw std::bad_alloc(); }),
              StatusIs(StatusCode::kResourceExhausted));
  ASSERT_THAT(Count(), IsOk());
  ASSERT_THAT(stream_->Synchronize(), IsOk());
  EXPECT_EQ(count_, 1);
}

TEST_F(GpuStreamTest, FreesWaitForTheEndOfARecording) {
  Buffer buffer = device_->Allocate(8, "").value();
  const auto free_elsewhere = [&] {
    std::thread([&] { buffer.reset(); }).join();
    return Count();
  };
  EXPECT_THAT(stream_->Record(free_elsewhere), IsOk());
  EXPECT_FALSE(runtime_.freed_during_capture);
  EXPECT_EQ(runtime_.live_allocations, 0);
}

TEST_F(GpuStreamTest, ABadIndexFailsEachReplayThatMeetsOne) {
  int64_t index = 0;
  const auto gather = [&] {
    LaunchFake(launch().stream, [&index, fault = launch().fault] {
      if (index < 5 || !cuda::ClaimFault(fault)) return;
      *fault = {.claimed = 1, .slot = cuda::NameSlot("Ids"), .index = index, .size = 5};
    });
    return absl::OkStatus();
  };
  const std::unique_ptr<Recording> recording = stream_->Record(gather).value();
  const auto replay = [&](int64_t with) {
    index = with;
    recording->Replay().IgnoreError();
    return stream_->Synchronize();
  };
  EXPECT_EQ(replay(7), OutOfRange("input Ids holds index 7, outside [0, 5)"));
  EXPECT_THAT(replay(1), IsOk());
  EXPECT_THAT(replay(5), StatusIs(StatusCode::kOutOfRange));
}

TEST_F(GpuStreamTest, RunningOutOfMemoryFailsNothingElse) {
  EXPECT_EQ(device_->Allocate(size_t{2} << 30, "weights").status().code(),
            StatusCode::kResourceExhausted);
  EXPECT_THAT(Count(), IsOk());
  EXPECT_THAT(stream_->Synchronize(), IsOk());
  EXPECT_THAT(device_->Health(), IsOk());
}

// In a process of its own, because nothing clears such an error.
TEST_F(GpuStreamTest, AStickyErrorFailsHealth) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fail = [&] {
    runtime_.sticky_error = cudaErrorIllegalAddress;
    const bool unavailable = absl::IsUnavailable(stream_->Synchronize());
    std::cerr << device_->Health();
    std::_Exit(unavailable ? 0 : 1);
  };
  EXPECT_EXIT(fail(), ::testing::ExitedWithCode(0), "UNAVAILABLE.*cudaErrorIllegalAddress");
}

}  // namespace
}  // namespace opserve::testing
