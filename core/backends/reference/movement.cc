#include <algorithm>

#include "core/backends/reference/provider.h"
#include "core/ops/gather.h"

namespace opserve::reference {
namespace {

absl::Status Gather(const Problem& problem, const KernelArgs& args) {
  const auto [origin, shape, strides] = GatherOf(problem);
  const size_t size = SizeOf(problem.dtype());
  for (int64_t i = 0, count = Product(shape); i < count; ++i) {
    std::copy_n(args.input<char>() + (origin + StridedOffset(i, shape, strides)) * size, size,
                args.output<char>() + i * size);
  }
  return absl::OkStatus();
}

absl::Status Concat(const Problem& problem, const KernelArgs& args) {
  const int64_t rows = ProductBefore(problem.output().shape, problem.attrs.Int("axis"));
  char* out = args.output<char>();
  for (int64_t row = 0; row < rows; ++row) {
    for (size_t piece = 0; piece < problem.inputs.size(); ++piece) {
      const size_t bytes = problem.input(piece).bytes() / rows;
      out = std::copy_n(args.input<char>(piece) + row * bytes, bytes, out);
    }
  }
  return absl::OkStatus();
}

absl::Status Split(const Problem& problem, const KernelArgs& args) {
  const int64_t rows = ProductBefore(problem.input().shape, problem.attrs.Int("axis"));
  const char* in = args.input<char>();
  for (int64_t row = 0; row < rows; ++row) {
    for (size_t piece = 0; piece < problem.outputs.size(); ++piece) {
      const size_t bytes = problem.outputs[piece].bytes() / rows;
      std::copy_n(in, bytes, args.output<char>(piece) + row * bytes);
      in += bytes;
    }
  }
  return absl::OkStatus();
}

absl::Status Reorder(const Problem& problem, const KernelArgs& args) {
  ConvertLayout(problem.input().shape, SizeOf(problem.dtype()), problem.input().layout,
                args.inputs[0], problem.output().layout, args.outputs[0]);
  return absl::OkStatus();
}

}  // namespace

void RegisterMovementKernels(KernelRegistry& registry) {
  for (const char* op : {"expand_v2", "shuffle", "slice", "strided_slice", "tile", "transpose2"}) {
    Register(registry, op, kAllDTypes, Gather);
  }
  Register(registry, "concat", kAllDTypes, Concat);
  Register(registry, "split", kAllDTypes, Split);
  Register(registry, "reorder", kAllDTypes, Reorder);
}

}  // namespace opserve::reference
