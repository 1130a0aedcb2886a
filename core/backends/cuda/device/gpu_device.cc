#include "core/backends/cuda/device/gpu_device.h"

#include <cstdlib>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/backends/cuda/check_problems.h"
#include "core/backends/cuda/device/gpu_stream.h"
#include "core/backends/cuda/errors.h"
#include "core/base/numbers.h"

namespace opserve::cuda {
namespace {

constexpr int kMinMajorVersion = 8;

class GpuDevice : public Device {
 public:
  GpuDevice(DeviceInfo info, int ordinal, int multiprocessors)
      : info_(std::move(info)),
        ordinal_(ordinal),
        multiprocessors_(multiprocessors),
        memory_(std::make_shared<GpuMemory>(ordinal)) {}

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<Buffer> Allocate(size_t bytes, std::string_view purpose) override {
    absl::StatusOr<Buffer> buffer = memory_->Allocate(bytes, purpose);
    return buffer.ok() ? buffer : WithContext(buffer.status(), info_.name());
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    return GpuStream::Create(ordinal_, multiprocessors_, memory_);
  }

  // If this fails, so does the first use of a stream.
  void AttachThread() override { UseGpu(ordinal_).IgnoreError(); }

  absl::Status Health() const override { return StickyError(); }

 private:
  DeviceInfo info_;
  int ordinal_;
  int multiprocessors_;
  std::shared_ptr<GpuMemory> memory_;
};

absl::StatusOr<int> CountGpus() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  const absl::Status status = Check(result, "looking for GPUs");
  if (result == cudaErrorInsufficientDriver || result == cudaErrorStubLibrary) {
    return FailedPrecondition("there is no NVIDIA driver for CUDA ", CUDART_VERSION / 1000,
                              " or later");
  }
  if (result == cudaErrorNoDevice || (status.ok() && count == 0)) {
    return FailedPrecondition("the NVIDIA driver sees no GPU");
  }
  ABSL_RETURN_IF_ERROR(status);
  return count;
}

std::string FingerprintOf(const cudaDeviceProp& card, const ModuleOptions& options) {
  // A MIG partition has the name of the whole card, but fewer multiprocessors.
  std::string text = absl::StrCat(card.name, " sm_", card.major, card.minor,
                                  " multiprocessors=", card.multiProcessorCount,
                                  " workspace=", options.workspace_bytes);
  if (const char* const value = std::getenv("NVIDIA_TF32_OVERRIDE")) {
    absl::StrAppend(&text, " NVIDIA_TF32_OVERRIDE=", value);
  }
  return text;
}

double BytesPerSecond(int ordinal, const cudaDeviceProp& card) {
  constexpr double kIfUnknown = 5e11;
  constexpr double kAchievableFraction = 0.75;
  int kilohertz = 0;
  Check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, ordinal), "describing a GPU")
      .IgnoreError();
  const double peak = 2e3 * kilohertz * card.memoryBusWidth / 8;
  return peak > 0 ? kAchievableFraction * peak : kIfUnknown;
}

absl::StatusOr<std::unique_ptr<Device>> Open(int ordinal, int index, const ModuleOptions& options) {
  cudaDeviceProp card{};
  ABSL_RETURN_IF_ERROR(Check(cudaGetDeviceProperties(&card, ordinal), "describing a GPU"));
  if (card.major < kMinMajorVersion) {
    return FailedPrecondition(card.name, " has compute capability ", card.major, ".", card.minor,
                              ", below ", kMinMajorVersion, ".0");
  }
  auto device = std::make_unique<GpuDevice>(
      DeviceInfo{.kind = "gpu",
                 .index = index,
                 .description = absl::StrCat(card.name, ", ", FormatBytes(card.totalGlobalMem)),
                 .fingerprint = FingerprintOf(card, options),
                 .backends = {Backend::kGpuDnn, Backend::kGpu},
                 .memory_bytes = card.totalGlobalMem,
                 .bytes_per_second = BytesPerSecond(ordinal, card),
                 .reduces_precision = true,
                 .check_problems = CheckProblems()},
      ordinal, card.multiProcessorCount);
  // A card that is full or taken would otherwise keep the whole server from starting.
  ABSL_RETURN_IF_ERROR(WithContext(device->CreateStream().status(), card.name));
  return device;
}

}  // namespace

absl::StatusOr<ModuleOptions> ModuleOptions::Parse(std::string_view text) {
  ModuleOptions options;
  for (const std::string_view option : absl::StrSplit(text, '&', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(option, absl::MaxSplits('=', 1));
    if (parts.first != "workspace") {
      return InvalidArgument("unknown option ", Quote(parts.first),
                             "; the only one is 'workspace'");
    }
    if (!absl::SimpleAtoi(parts.second, &options.workspace_bytes)) {
      return InvalidArgument("option 'workspace' is ", Quote(parts.second),
                             ": must be a number of bytes");
    }
  }
  return options;
}

absl::StatusOr<std::vector<Gpu>> OpenGpus(const ModuleOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const int count, CountGpus());
  std::vector<Gpu> gpus;
  std::vector<std::string> reasons;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    absl::StatusOr<std::unique_ptr<Device>> device =
        Open(ordinal, static_cast<int>(gpus.size()), options);
    if (device.ok()) {
      gpus.push_back({ordinal, *std::move(device)});
    } else {
      reasons.emplace_back(device.status().message());
    }
  }
  if (gpus.empty()) return FailedPrecondition(absl::StrJoin(reasons, "; "));
  return gpus;
}

}  // namespace opserve::cuda
