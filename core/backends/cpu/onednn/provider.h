#ifndef OPSERVE_CORE_BACKENDS_CPU_ONEDNN_PROVIDER_H_
#define OPSERVE_CORE_BACKENDS_CPU_ONEDNN_PROVIDER_H_

#include <string_view>
#include <vector>

#include "core/backends/cpu/onednn/description.h"
#include "core/kernel/kernel_registry.h"

namespace opserve::onednn {

// Makes every optimised implementation of every description a tactic.
struct PrimitiveSpec {
  std::string_view family;
  // The descriptions with the output in `layout`. It may throw.
  std::vector<Description> (*describe)(const Problem& problem, Layout layout);
  bool (*can_fuse)(const Problem& problem) = nullptr;
};

// That of every provider in this folder.
std::string Version();

void Register(KernelRegistry& registry, std::string_view op, const PrimitiveSpec& spec);

void RegisterConvKernels(KernelRegistry& registry);
void RegisterMatmulKernels(KernelRegistry& registry);
void RegisterMovementKernels(KernelRegistry& registry);
void RegisterQuantizedKernels(KernelRegistry& registry);
void RegisterReductionKernels(KernelRegistry& registry);
void RegisterShuffleKernels(KernelRegistry& registry);

}  // namespace opserve::onednn

#endif  // OPSERVE_CORE_BACKENDS_CPU_ONEDNN_PROVIDER_H_
