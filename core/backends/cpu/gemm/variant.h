#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_VARIANT_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_VARIANT_H_

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/backends/cpu/gemm/partition.h"
#include "core/kernel/kernel.h"

namespace opserve::gemm {

// A tactic with the function that prepares it. It must not outlive the problem that it was listed
// for.
struct Variant {
  std::string id;  // The tactic's id without the prefix "simd/".
  double cycles;   // The estimated time. The fastest variant is the default.
  std::function<absl::StatusOr<std::unique_ptr<Kernel>>(const PrepareContext&)> prepare;
  bool plain_input = false;  // Whether the input is plain rather than channels-last.
  int mixed_rows = 1;        // As in Tactic.
};

using Variants = std::vector<Variant>;

// Each appends its variants for a float32 problem with constant weights, whose epilogue OutputStage
// supports.
void AddMatmulVariants(const Problem& problem, int threads, Variants& variants);
void AddStrassenVariants(const Problem& problem, int threads, Variants& variants);
void AddDenseConvVariants(const Problem& problem, int threads, Variants& variants);
void AddWinogradVariants(const Problem& problem, int threads, Variants& variants);
void AddDepthwiseVariants(const Problem& problem, int threads, Variants& variants);
void AddConvTransposeVariants(const Problem& problem, int threads, Variants& variants);
void AddOverlappingTransposeVariants(const Problem& problem, int threads, Variants& variants);
void AddConvBlockVariants(const Problem& problem, int threads, Variants& variants);
// Likewise for the matmuls that the first does not take.
void AddBatchedMatmulVariants(const Problem& problem, int threads, Variants& variants);
// Likewise for quantised problems, whose weights' zero points and scales are constant too.
void AddQuantizedGemmVariants(const Problem& problem, int threads, Variants& variants);
void AddQuantizedDepthwiseVariants(const Problem& problem, int threads, Variants& variants);
void AddBlockwiseVariants(const Problem& problem, int threads, Variants& variants);

// Weights in the form that a kernel reads, shared with the model's other plans. Immutable, so
// threads may share it.
class PackedWeights {
 public:
  static absl::StatusOr<PackedWeights> Get(const Tensor& source, std::string_view format,
                                           int64_t floats, const PrepareContext& context,
                                           absl::FunctionRef<void(float*)> pack);

  const float* data() const { return reinterpret_cast<const float*>(buffer_.get()); }
  std::span<const std::byte> bytes() const { return {buffer_.get(), bytes_}; }

 private:
  Buffer buffer_;
  size_t bytes_ = 0;
};

// The base class of this folder's kernels. It holds the packed form of the second input, and
// divides the work among the threads that the caller has at the time, each with its own scratch
// memory. Several threads may run it at once.
class TaskKernel : public Kernel {
 public:
  absl::Status Run(const KernelArgs& args) const final;
  size_t scratch_bytes() const final { return max_threads_ * scratch_floats_ * sizeof(float); }
  bool has_packed(size_t input) const override { return input == 1; }
  std::vector<std::span<const std::byte>> packed_weights() const final;

 protected:
  // `grid` divides `rows` among all threads. Pieces of `piece_rows` cost no more than larger ones.
  TaskKernel(const Grid& grid, int64_t rows, int64_t piece_rows,
             std::vector<PackedWeights> weights);

  virtual void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const = 0;

  // Reserves floats in each thread's scratch memory, and returns their offset. For constructors
  // only.
  int64_t Reserve(int64_t floats);

  const float* weights(size_t index = 0) const { return weights_[index].data(); }

 private:
  Grid grid_;
  int64_t rows_;
  int64_t piece_rows_;
  int64_t max_threads_;
  std::vector<PackedWeights> weights_;
  int64_t scratch_floats_ = 0;
};

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_VARIANT_H_
