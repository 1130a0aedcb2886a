#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_PROVIDER_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_PROVIDER_H_

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/backends/cuda/kernels/kernels.h"
#include "core/backends/cuda/launch.h"

namespace opserve::cuda {

// The dtypes on which kernels compute in float32.
inline constexpr std::array kGpuFloats = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
inline constexpr std::span<const DType> kIntegers = kNumberDTypes.subspan(kFloatDTypes.size());
inline constexpr std::span<const DType> kIntegersAndBool =
    std::span(kAllDTypes).subspan(kFloatDTypes.size());

// PackWidth for a dtype.
int PackWidthOf(DType dtype);

using KernelOr = absl::StatusOr<std::unique_ptr<Kernel>>;

// A kernel with a tactic in the plain layout, and one with channels last, where it supports them.
struct KernelSpec {
  std::string_view name;
  bool (*supports)(const Problem&, Layout);
  KernelOr (*prepare)(const Problem&, Layout, const PrepareContext&);
  bool fuses = false;         // Whether it takes epilogues; `supports` must then check them.
  bool plain_output = false;  // The layout is that of the first input alone.
  // Raise it with any change to the kernel's speed, so that stored timings are measured again.
  int revision = 1;
};

using KernelList = std::vector<KernelEntry>;

void Add(KernelList& list, std::string_view op, std::span<const DType> dtypes,
         const KernelSpec& spec);

bool InAnyLayout(const Problem& problem, Layout layout);
bool InPlainLayout(const Problem& problem, Layout layout);

// Whether a pool2d problem is a reduction of each whole image plane.
bool IsGlobalPool(const Problem& problem);

// Returns a kernel that calls `launch`, which must only launch CUDA kernels and never wait for
// them.
std::unique_ptr<Kernel> MakeLauncher(std::function<void(const KernelArgs&, const Launch&)> launch,
                                     size_t scratch_bytes = 0);

void AddAttentionKernels(KernelList& list);
void AddCopyKernels(KernelList& list);
void AddImageKernels(KernelList& list);
void AddLogicKernels(KernelList& list);
void AddLookupKernels(KernelList& list);
void AddNormalizationKernels(KernelList& list);
void AddPointwiseKernels(KernelList& list);
void AddReductionKernels(KernelList& list);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_PROVIDER_H_
