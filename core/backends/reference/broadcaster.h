#ifndef OPSERVE_CORE_BACKENDS_REFERENCE_BROADCASTER_H_
#define OPSERVE_CORE_BACKENDS_REFERENCE_BROADCASTER_H_

#include <cstdint>

#include "core/backends/reference/provider.h"

namespace opserve::reference {

// Reads a tensor that broadcasts to the output, by the index of the output's element. The tensor
// has the output's rank. Threads may share it.
class Broadcaster {
 public:
  Broadcaster(const TensorType& type, const void* data, const Shape& output)
      : reader_(type.dtype, data), output_(output), single_(type.elements() == 1) {
    if (type.shape != output) strides_ = BroadcastStrides(type.shape);
  }
  Broadcaster(const Problem& problem, const KernelArgs& args, size_t input)
      : Broadcaster(problem.input(input), args.inputs[input], problem.output().shape) {}

  double Float(int64_t index) const { return reader_.Float(Offset(index)); }
  int64_t Int(int64_t index) const { return reader_.Int(Offset(index)); }

  int64_t Offset(int64_t index) const {
    if (single_) return 0;
    return strides_.empty() ? index : StridedOffset(index, output_, strides_);
  }

 private:
  Reader reader_;
  const Shape& output_;
  bool single_;
  Shape strides_;
};

}  // namespace opserve::reference

#endif  // OPSERVE_CORE_BACKENDS_REFERENCE_BROADCASTER_H_
