#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_BYTE_WEIGHTS_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_BYTE_WEIGHTS_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/backends/cpu/gemm/integer_microkernels.h"
#include "core/backends/cpu/gemm/variant.h"

namespace opserve::gemm {

// Moves as much of `rest` to `part` as can be multiplied by any bytes, and added, in 16 bits.
void TakeSafePart(std::span<int> rest, std::span<int> part);

// The weights of a quantized_matmul or quantized_conv2d, as panels for each group. A last panel has
// one column of ones, whose product is the sum of a row. Immutable, so threads may share it.
class ByteWeights {
 public:
  // Says where the weights are in the problem's second input.
  struct Source {
    int64_t groups;
    int64_t columns;  // In each group.
    int64_t column_stride;
    // For each byte of each word, its offset in a column, or -1 for padding.
    std::vector<int64_t> depth;
    bool may_stay_whole;  // The rows suit FindLargeWords.
  };

  // `format` names all that `source` depends on, apart from the tensor's type.
  static absl::StatusOr<ByteWeights> Pack(const Problem& problem, std::string_view format,
                                          absl::FunctionRef<Source()> source, int64_t panels,
                                          const PrepareContext& context);

  BytePanel panel(int64_t index) const;
  bool has_zero_points() const;
  std::vector<PackedWeights> parts() const { return {index_, data_}; }

 private:
  PackedWeights index_;  // Of a fixed size, unlike `data_`.
  PackedWeights data_;
};

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_BYTE_WEIGHTS_H_
