#include "core/backends/cuda/providers/providers.h"

#include <array>

#include "core/backends/cuda/providers/attention.h"
#include "core/backends/cuda/providers/conv.h"
#include "core/backends/cuda/providers/matmul.h"

namespace opserve::cuda {

void RegisterLibraryKernels(const std::shared_ptr<const Libraries>& libraries,
                            KernelRegistry& registry) {
  const auto add = [&](std::string_view op, Library library, TacticLister list, bool fuses) {
    const std::shared_ptr<KernelProvider> provider =
        MakeLibraryProvider({libraries, NativeKernels(registry)}, library, list, fuses);
    const Backend backend = library == Library::kCudnn ? Backend::kGpuDnn : Backend::kGpu;
    for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
      registry.Add(op, {backend, kAnyLayout, dtype}, provider);
    }
  };
  add("conv2d", Library::kCudnn, ListConvolutions, /*fuses=*/true);
  add("conv2d_transpose", Library::kCudnn, ListConvolutions, /*fuses=*/true);
  add("attention", Library::kCudnn, ListFusedAttention, /*fuses=*/false);
  add("matmul_v2", Library::kCublas, ListMatmuls, /*fuses=*/true);
  add("conv2d", Library::kCublas, ListConvolutionsAsMatmuls, /*fuses=*/true);
  add("attention", Library::kCublas, ListComposedAttention, /*fuses=*/false);
}

}  // namespace opserve::cuda
