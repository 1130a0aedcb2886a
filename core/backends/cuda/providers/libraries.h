#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_LIBRARIES_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_LIBRARIES_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/backends/cuda/providers/image_padding.h"
#include "core/backends/cuda/providers/nan_clearing.h"
#include "core/kernel/kernel.h"

// What the providers ask of cuDNN and cuBLASLt, in those libraries' terms but without their
// headers, so that all that leads up to a call can be checked on the host.

namespace opserve::cuda {

struct DnnTensor {
  Shape dims;
  Shape strides;
};

struct DnnStep {
  Pointwise op;
  DnnTensor operand;  // Of an addition or a multiplication.
};

// Its inputs are x, w and the operands of the steps, in order.
struct DnnConv {
  DType dtype;
  MathMode math;
  bool transposed;  // y is the gradient of a convolution's input, and x that of its output.
  DnnTensor x;
  DnnTensor w;  // The number of groups follows from its channels.
  DnnTensor y;
  Shape pads_before;
  Shape pads_after;
  Shape strides;
  Shape dilations;
  std::vector<DnnStep> steps;
  // Excludes precompiled engines. They implement only a plain ReLU, but may accept another
  // activation.
  bool needs_compiling = false;
};

// Its inputs are q, k, v and any mask. All but the mask are [batch, heads, positions, depth].
struct DnnAttention {
  DType dtype;
  MathMode math;
  DnnTensor q;
  DnnTensor k;
  DnnTensor v;
  DnnTensor out;
  std::optional<DnnTensor> mask;
  float scale;
};

// D = activation(alpha * op(A) * op(B) + C + bias), for a batch of column-major matrices. Its
// inputs are A, B, the bias if there is one, and C if there is one.
struct Gemm {
  struct Matrix {
    int64_t rows;  // As it is stored.
    int64_t columns;
    int64_t leading;
    int64_t batch_stride;
    bool transposed = false;
  };
  enum class Activation : uint8_t { kNone, kRelu, kGeluTanh };

  DType dtype;
  MathMode math;
  int64_t batch;
  Matrix a;
  Matrix b;
  Matrix d;
  uint32_t alignment;  // In bytes, of the first elements of A, B, C and D.
  float alpha = 1;
  bool has_bias = false;  // One value for each row of D.
  bool has_c = false;     // Laid out as D.
  Activation activation = Activation::kNone;
};

// A cuDNN engine or cuBLASLt algorithm for one call. Its kernel's scratch memory is the library's
// workspace.
struct Algorithm {
  // The first of the settings, which names the code that the others only tune.
  std::string_view engine() const {
    return std::string_view(settings).substr(0, settings.find(','));
  }

  std::string settings;  // "name=value,...", which stays the same from one process to the next.
  bool compiles;         // `build` compiles code, and may fail.
  std::function<absl::StatusOr<std::shared_ptr<const Kernel>>()> build;
};

// The interface to cuDNN and cuBLASLt, which tests replace with host code. It answers for the
// calling thread's current GPU. Thread-safe.
class Libraries {
 public:
  virtual ~Libraries() = default;

  virtual std::string cudnn_version() const = 0;
  virtual std::string cublas_version() const = 0;
  // Identifies the GPU that it currently answers for.
  virtual int current_gpu() const = 0;

  // Each returns at most `limit` precompiled algorithms and a few others, the likely fastest first,
  // and compiles nothing. All respect the workspace limit and the math mode.
  virtual std::vector<Algorithm> Algorithms(const DnnConv& conv, size_t limit) const = 0;
  virtual std::vector<Algorithm> Algorithms(const DnnAttention& attention, size_t limit) const = 0;
  virtual std::vector<Algorithm> Algorithms(const Gemm& gemm, size_t limit) const = 0;

  // Helper kernels that only library tactics need. The input of ClearNans, if any, is attention's
  // V.
  virtual std::shared_ptr<const Kernel> Pad(const ImagePadding& padding) const = 0;
  virtual std::shared_ptr<const Kernel> ClearNans(const NanClearing& clearing) const = 0;
};

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_LIBRARIES_H_
