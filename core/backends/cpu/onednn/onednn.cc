#include "core/backends/cpu/onednn/onednn.h"

#include <oneapi/dnnl/dnnl_threadpool.h>

#include "core/backends/cpu/onednn/provider.h"

namespace opserve::onednn {

void RegisterKernels(KernelRegistry& registry) {
  // The cache is keyed on an implementation's position in a list that its own hits disturb, so it
  // can hand back another implementation than the one asked for. Plans keep their primitives.
  dnnl::set_primitive_cache_capacity(0);
  RegisterConvKernels(registry);
  RegisterMatmulKernels(registry);
  RegisterMovementKernels(registry);
  RegisterQuantizedKernels(registry);
  RegisterReductionKernels(registry);
}

void SetMaxThreads(int threads) { dnnl_threadpool_interop_set_max_concurrency(threads); }

std::string EffectiveIsa() {
  switch (const dnnl::cpu_isa isa = dnnl::get_effective_cpu_isa()) {
    case dnnl::cpu_isa::sse41:
      return "sse41";
    case dnnl::cpu_isa::avx:
      return "avx";
    case dnnl::cpu_isa::avx2:
      return "avx2";
    case dnnl::cpu_isa::avx512_core:
      return "avx512_core";
    default:
      return absl::StrCat("0x", absl::Hex(static_cast<unsigned>(isa)));
  }
}

}  // namespace opserve::onednn
