#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_LOGIC_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_LOGIC_H_

#include <cstdint>

#include "core/backends/cuda/kernels/indexer.h"
#include "core/tensor/dtype.h"

namespace opserve::cuda {

enum class LogicOp : uint8_t {
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  // The rest give the inputs' dtype.
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftInSign,
  kShiftInZeros,
};

struct LogicArgs {
  LogicOp op;
  DType dtype;
  uint64_t dtype_mask;  // As many ones as the dtype has bits.
  int64_t count;
  Source x;
  Source y;
  void* output;
};

void LaunchLogic(const Launch& launch, const LogicArgs& args);

// All three sources are made for packs of the output's elements.
struct WhereArgs {
  int element_bytes;
  int64_t count;
  Source condition;
  Source x;
  Source y;
  void* output;
};

void LaunchWhere(const Launch& launch, const WhereArgs& args);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_LOGIC_H_
