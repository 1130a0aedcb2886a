#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_INDEXER_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_INDEXER_H_

#include <cstdint>

#include "core/backends/cuda/kernels/portable.h"

// Index arithmetic: maps a thread's number to the offsets of the elements that it works on.

namespace opserve::cuda {

// Divides by a fixed number. A GPU has no division instruction, so this multiplies and shifts where
// the numbers fit 31 bits. An immutable value, which any thread may read.
class Divisor {
 public:
  struct Parts {
    int64_t quotient;
    int64_t remainder;
  };

  Divisor() = default;
  explicit Divisor(int64_t value);  // Positive.

  OPSERVE_INLINE int64_t value() const { return value_; }

  OPSERVE_INLINE int32_t NarrowQuotient(int32_t dividend) const {
    const auto bits = static_cast<uint32_t>(dividend);
    const auto high = static_cast<uint32_t>(uint64_t{bits} * multiplier_ >> 32);
    return static_cast<int32_t>((high + bits) >> shift_);
  }

  // The dividend is not negative.
  OPSERVE_INLINE Parts Divide(int64_t dividend) const {
    const int64_t quotient = (dividend | value_) <= INT32_MAX
                                 ? NarrowQuotient(static_cast<int32_t>(dividend))
                                 : dividend / value_;
    return {quotient, dividend - quotient * value_};
  }

 private:
  int64_t value_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

// Maps a row-major position in a shape to an offset under some strides.
struct Indexer {
  static constexpr int kMaxAxes = 8;

  OPSERVE_INLINE int64_t Offset(int64_t position) const {
    return narrow ? NarrowOffset(position) : WideOffset(position);
  }

  OPSERVE_INLINE int32_t NarrowOffset(int64_t position) const {
    auto rest = static_cast<int32_t>(position);
    int32_t offset = 0;
    OPSERVE_NO_UNROLL
    for (int axis = 0; axis < rank - 1; ++axis) {
      const int32_t outer = sizes[axis].NarrowQuotient(rest);
      offset += (rest - outer * static_cast<int32_t>(sizes[axis].value())) *
                static_cast<int32_t>(strides[axis]);
      rest = outer;
    }
    return offset + rest * static_cast<int32_t>(strides[rank - 1]);
  }

  OPSERVE_NOINLINE int64_t WideOffset(int64_t position) const {
    int64_t offset = 0;
    OPSERVE_NO_UNROLL
    for (int axis = 0; axis < rank; ++axis) {
      const Divisor::Parts parts = sizes[axis].Divide(position);
      offset += parts.remainder * strides[axis];
      position = parts.quotient;
    }
    return offset;
  }

  int rank = 1;
  bool narrow = true;  // Every position and offset fits 32 bits.
  // The innermost axis comes first.
  Divisor sizes[kMaxAxes];
  int64_t strides[kMaxAxes] = {};
};

// An input that is read at the positions of a dense output, a pack of positions at a time.
struct Source {
  // How the elements of a whole pack lie in the input, which decides how they are loaded.
  enum class Pattern : uint8_t { kAlignedRun, kOneElement, kScattered };

  const void* data = nullptr;
  Pattern pattern = Pattern::kScattered;
  Indexer indexer;
};

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_INDEXER_H_
