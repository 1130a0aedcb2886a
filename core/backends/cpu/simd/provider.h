#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_PROVIDER_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_PROVIDER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "core/kernel/kernel_registry.h"

namespace opserve::simd {

// Below this many elements, waking other threads costs more than it saves.
inline constexpr int64_t kParallelElements = 16384;

// A cache line. What different threads write lies at least this far apart.
inline constexpr int64_t kLineFloats = 16;

inline constexpr std::array kFloat32Only = {DType::kFloat32};
inline constexpr std::array kBytesOnly = {DType::kInt8, DType::kUInt8};

// Describes a kernel that has one tactic for each layout. Every operand that fits the layout is in
// it.
struct KernelSpec {
  std::string_view name;
  bool (*supports)(const Problem&, Layout);
  std::unique_ptr<Kernel> (*prepare)(const Problem&, Layout);
  // Raise it with any change to the kernel's speed, so that stored timings are measured again.
  int revision = 1;
  bool fuses = false;  // Whether it takes epilogues; `supports` must then check them.
};

// The `supports` of a kernel that takes every problem, but only in the plain layout.
inline bool IsPlain(const Problem&, Layout layout) { return layout == Layout::kPlain; }

void Register(KernelRegistry& registry, std::string_view op, std::span<const DType> dtypes,
              const KernelSpec& spec);

void RegisterAttentionKernels(KernelRegistry& registry);
void RegisterCastKernels(KernelRegistry& registry);
void RegisterChannelKernels(KernelRegistry& registry);
void RegisterComparisonKernels(KernelRegistry& registry);
void RegisterCopyKernels(KernelRegistry& registry);
void RegisterGateKernels(KernelRegistry& registry);
void RegisterIndexingKernels(KernelRegistry& registry);
void RegisterNormalizationKernels(KernelRegistry& registry);
void RegisterPointwiseKernels(KernelRegistry& registry);
void RegisterPoolKernels(KernelRegistry& registry);
void RegisterQuantizationKernels(KernelRegistry& registry);
void RegisterRecurrentKernels(KernelRegistry& registry);
void RegisterReductionKernels(KernelRegistry& registry);
void RegisterReorderKernels(KernelRegistry& registry);
void RegisterResizeKernels(KernelRegistry& registry);
void RegisterShuffleKernels(KernelRegistry& registry);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_PROVIDER_H_
