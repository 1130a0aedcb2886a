#include "core/backends/cuda/nvidia/nvidia_libraries.h"

#include <spdlog/spdlog.h>

#include <map>
#include <utility>

#include "core/backends/cuda/device/handles.h"
#include "core/backends/cuda/launch_stream.h"
#include "core/backends/cuda/nvidia/blas_algorithms.h"
#include "core/backends/cuda/nvidia/dnn_engines.h"
#include "core/backends/cuda/nvidia/helper_kernels.h"

namespace opserve::cuda {
namespace {

// Both libraries number 9.19.1 as 91901.
std::string VersionText(size_t number) {
  return absl::StrCat(number / 10000, ".", number / 100 % 100, ".", number % 100);
}

// A library declines many graphs in the ordinary course of things, and another tactic then runs.
std::vector<Algorithm> OrNone(absl::StatusOr<std::vector<Algorithm>> listed) {
  if (listed.ok()) return *std::move(listed);
  spdlog::log(absl::IsUnimplemented(listed.status()) ? spdlog::level::debug : spdlog::level::warn,
              "a library offers no tactic: {}", listed.status().message());
  return {};
}

// The handles that list algorithms for one GPU. Kernels run with the handles of their stream.
struct Planner {
  std::shared_ptr<DnnTarget> cudnn;
  std::shared_ptr<cublasLtContext> cublas;
};

class NvidiaLibraries : public Libraries {
 public:
  NvidiaLibraries(std::map<int, Planner> planners, size_t workspace_bytes)
      : planners_(std::move(planners)), workspace_bytes_(workspace_bytes) {}

  std::string cudnn_version() const override { return VersionText(cudnnGetVersion()); }
  std::string cublas_version() const override { return VersionText(cublasLtGetVersion()); }

  int current_gpu() const override {
    return planners_.contains(CurrentGpu()) ? CurrentGpu() : planners_.begin()->first;
  }

  std::vector<Algorithm> Algorithms(const DnnConv& conv, size_t limit) const override {
    return OrNone(ListEngines(conv, limit, planner().cudnn));
  }

  std::vector<Algorithm> Algorithms(const DnnAttention& attention, size_t limit) const override {
    return OrNone(ListEngines(attention, limit, planner().cudnn));
  }

  std::vector<Algorithm> Algorithms(const Gemm& gemm, size_t limit) const override {
    if (absl::Status used = UseGpu(current_gpu()); !used.ok()) return OrNone(std::move(used));
    return OrNone(ListAlgorithms(gemm, limit, workspace_bytes_, planner().cublas.get()));
  }

  std::shared_ptr<const Kernel> Pad(const ImagePadding& padding) const override {
    return MakeKernel([padding](const KernelArgs& args) {
      LaunchPadding(padding, args.inputs[0], args.outputs[0], LaunchOf(args));
      return CheckLaunches();
    });
  }

  std::shared_ptr<const Kernel> ClearNans(const NanClearing& clearing) const override {
    return MakeKernel([clearing](const KernelArgs& args) {
      const void* const values = args.inputs.empty() ? nullptr : args.inputs[0];
      LaunchNanClearing(clearing, values, args.outputs[0], LaunchOf(args));
      return CheckLaunches();
    });
  }

 private:
  const Planner& planner() const { return planners_.at(current_gpu()); }

  std::map<int, Planner> planners_;
  size_t workspace_bytes_;
};

// cuDNN loads its parts when they are first needed, and one that is missing would only show as
// convolutions that run on the CPU.
absl::Status CheckForEngines(const std::shared_ptr<DnnTarget>& target) {
  const DnnTensor cube{{8, 8, 8, 8}, {512, 64, 8, 1}};
  const DnnConv conv{.dtype = DType::kFloat32,
                     .x = cube,
                     .w = {{8, 8, 1, 1}, {8, 1, 1, 1}},
                     .y = cube,
                     .pads_before = {0, 0},
                     .pads_after = {0, 0},
                     .strides = {1, 1},
                     .dilations = {1, 1}};
  if (!OrNone(ListEngines(conv, 1, target)).empty()) return absl::OkStatus();
  return FailedPrecondition("cuDNN ", VersionText(cudnnGetVersion()),
                            " has no engine for a simple convolution; set CUDNN_LOGLEVEL_DBG=2 and "
                            "CUDNN_LOGDEST_DBG=stderr to see why");
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Libraries>> OpenLibraries(std::span<const int> ordinals,
                                                               size_t workspace_bytes) {
  std::map<int, Planner> planners;
  for (const int ordinal : ordinals) {
    ABSL_RETURN_IF_ERROR(UseGpu(ordinal));
    LibraryHandles handles;
    const auto target = std::make_shared<DnnTarget>();
    target->ordinal = ordinal;
    for (DnnTarget::Planner& planner : target->planners) {
      ABSL_ASSIGN_OR_RETURN(handles, LibraryHandles::Create(nullptr));
      planner.handle = handles.cudnn;
    }
    target->workspace_bytes = workspace_bytes;
    ABSL_RETURN_IF_ERROR(CheckForEngines(target));
    planners[ordinal] = {target, handles.cublas};
  }
  return std::make_shared<NvidiaLibraries>(std::move(planners), workspace_bytes);
}

}  // namespace opserve::cuda
