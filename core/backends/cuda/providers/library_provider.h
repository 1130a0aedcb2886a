#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_LIBRARY_PROVIDER_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_LIBRARY_PROVIDER_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/backends/cuda/providers/libraries.h"
#include "core/backends/cuda/providers/native_kernels.h"
#include "core/backends/cuda/providers/sequence.h"
#include "core/kernel/kernel_registry.h"

namespace opserve::cuda {

// A tactic with the function that prepares it. It is cached for all problems with the same text, so
// it must not hold any of their constants.
struct LibraryTactic {
  Tactic tactic;
  std::function<absl::Status(const Problem&, const PrepareContext&, Sequence&)> prepare;
};

// Returns the tactic "FAMILY(VARIANT,SETTINGS)" of an algorithm. `variant` holds our own settings,
// if any, and `fused` names what the library computes besides the product.
Tactic TacticOf(const Algorithm& algorithm, std::string_view family, std::string_view variant,
                std::string_view fused, const Problem& problem, Layout layout);

// What a library tactic is built from. The provider owns it, so it outlives the tactics.
struct TacticResources {
  std::shared_ptr<const Libraries> libraries;
  NativeKernels native;
};

// Lists the tactics for a problem whose output is plain or channels-last, with the default first.
using TacticLister = std::vector<LibraryTactic> (*)(const Problem&, Layout, const TacticResources&);

enum class Library : uint8_t { kCudnn, kCublas };

// A provider that asks a library about each problem once. With `fuses` it takes every epilogue that
// our own pointwise kernel does, so `list` must offer to leave the epilogue to that kernel.
std::shared_ptr<KernelProvider> MakeLibraryProvider(TacticResources resources, Library library,
                                                    TacticLister list, bool fuses);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_LIBRARY_PROVIDER_H_
