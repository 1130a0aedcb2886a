#ifndef OPSERVE_CORE_BACKENDS_REFERENCE_PROVIDER_H_
#define OPSERVE_CORE_BACKENDS_REFERENCE_PROVIDER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/base/status.h"
#include "core/kernel/kernel_registry.h"

namespace opserve::reference {

// Reads the elements of an input of any dtype. Threads may share it.
class Reader {
 public:
  Reader(const Problem& problem, const KernelArgs& args, size_t input = 0)
      : dtype_(problem.input(input).dtype), data_(args.inputs[input]) {}
  Reader(DType dtype, const void* data) : dtype_(dtype), data_(data) {}

  double Float(int64_t index) const { return LoadFloat(dtype_, data_, index); }
  int64_t Int(int64_t index) const { return LoadInt(dtype_, data_, index); }

 private:
  DType dtype_;
  const void* data_;
};

// Writes the elements of an output of any dtype. Threads may share it if they write different
// elements.
class Writer {
 public:
  Writer(const Problem& problem, const KernelArgs& args, size_t output = 0)
      : dtype_(problem.outputs[output].dtype), data_(args.outputs[output]) {}

  void SetFloat(int64_t index, double value) const { StoreFloat(dtype_, data_, index, value); }
  void SetInt(int64_t index, int64_t value) const { StoreInt(dtype_, data_, index, value); }

 private:
  DType dtype_;
  void* data_;
};

// Computes an op on plain tensors, without its epilogue.
using Function = absl::Status (*)(const Problem&, const KernelArgs&);
using ScratchBytes = size_t (*)(const Problem&);

void Register(KernelRegistry& registry, std::string_view op, std::span<const DType> dtypes,
              Function function, ScratchBytes scratch_bytes = nullptr);

// Applies the epilogue to the output in place or, for a pointwise op, to its first input.
absl::Status ApplyEpilogue(const Problem& problem, const KernelArgs& args);

void RegisterBoxKernels(KernelRegistry& registry);
void RegisterComparisonKernels(KernelRegistry& registry);
void RegisterFourierKernels(KernelRegistry& registry);
void RegisterImageKernels(KernelRegistry& registry);
void RegisterIndexingKernels(KernelRegistry& registry);
void RegisterLinearKernels(KernelRegistry& registry);
void RegisterMovementKernels(KernelRegistry& registry);
void RegisterNormalizationKernels(KernelRegistry& registry);
void RegisterPointwiseKernels(KernelRegistry& registry);
void RegisterPoolNdKernels(KernelRegistry& registry);
void RegisterQuantizationKernels(KernelRegistry& registry);
void RegisterQuantizedProductKernels(KernelRegistry& registry);
void RegisterRecurrentKernels(KernelRegistry& registry);
void RegisterReductionKernels(KernelRegistry& registry);
void RegisterSamplingKernels(KernelRegistry& registry);
void RegisterScatterKernels(KernelRegistry& registry);
void RegisterSortingKernels(KernelRegistry& registry);
void RegisterTilingKernels(KernelRegistry& registry);
void RegisterUnfoldKernels(KernelRegistry& registry);

}  // namespace opserve::reference

#endif  // OPSERVE_CORE_BACKENDS_REFERENCE_PROVIDER_H_
