#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_NATIVE_KERNELS_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_NATIVE_KERNELS_H_

#include <optional>
#include <span>
#include <string>

#include "core/backends/cuda/providers/sequence.h"
#include "core/kernel/kernel_registry.h"

namespace opserve::cuda {

// Returns the problem's epilogue, preceded by the addition of its input Bias if it has one.
Epilogue StepsOf(const Problem& problem);

// Such as "+add+relu".
std::string NamesOf(std::span<const Pointwise> steps);

// The shape of a binary step's operand, which for a convolution's bias is [1, C, 1, 1].
Shape OperandShape(const Problem& problem, const Pointwise& step);

// Gives library tactics our own CUDA kernels, for the steps that the library cannot do. Thread-safe
// once the registry is filled.
class NativeKernels {
 public:
  explicit NativeKernels(const KernelRegistry& registry) : registry_(registry) {}

  // The versions of those kernels.
  std::string version() const;

  // Whether there is a kernel for `steps` on a tensor of type `result`. Their operands are the
  // problem's inputs, in the result's layout.
  bool HasSteps(const Problem& problem, std::span<const Pointwise> steps,
                const TensorType& result) const;
  // Adds a call to `sequence` that applies the steps in place.
  absl::Status AddSteps(const Problem& problem, std::span<const Pointwise> steps,
                        const TensorType& result, Address address, const PrepareContext& context,
                        Sequence& sequence) const;

  // These two are for a softmax along the last axis.
  bool HasSoftmax(const TensorType& type) const;
  absl::Status AddSoftmax(const TensorType& type, Address input, Address output,
                          const PrepareContext& context, Sequence& sequence) const;

 private:
  std::optional<Candidate> Find(const Problem& problem) const;
  absl::Status Add(const Problem& problem, std::vector<Address> inputs, Address output,
                   const PrepareContext& context, Sequence& sequence) const;

  const KernelRegistry& registry_;
};

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_NATIVE_KERNELS_H_
