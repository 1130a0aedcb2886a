#include <algorithm>

#include "core/backends/reference/provider.h"
#include "core/ops/padding.h"

namespace opserve::reference {
namespace {

absl::Status Pad(const Problem& problem, const KernelArgs& args) {
  const Shape& from = problem.input().shape;
  const Shape& to = problem.output().shape;
  const Shape strides = RowMajorStrides(to);
  const Ints& before = problem.attrs.IntList("before");
  const PadMode mode = PadModeFromName(problem.attrs.String("mode"));
  const size_t size = SizeOf(problem.dtype());
  for (int64_t i = 0, count = Product(to); i < count; ++i) {
    int64_t source = 0;
    for (size_t axis = 0; axis < to.size() && source >= 0; ++axis) {
      const int64_t entry =
          PadSource(mode, i / strides[axis] % to[axis] - before[axis], from[axis]);
      source = entry < 0 ? -1 : source * from[axis] + entry;
    }
    std::copy_n(source < 0 ? args.input<char>(1) : args.input<char>() + source * size, size,
                args.output<char>() + i * size);
  }
  return absl::OkStatus();
}

absl::Status Triangle(const Problem& problem, const KernelArgs& args) {
  const TensorType& type = problem.input();
  const int64_t rows = type.shape[type.rank() - 2];
  const int64_t columns = type.shape.back();
  const int64_t diagonal = std::clamp(problem.attrs.Int("diagonal"), -rows, columns);
  const bool lower = problem.attrs.Bool("lower");
  const size_t size = SizeOf(type.dtype);
  std::copy_n(args.input<char>(), type.bytes(), args.output<char>());
  for (int64_t row = 0, count = type.elements() / columns; row < count; ++row) {
    const int64_t edge = std::clamp<int64_t>(row % rows + diagonal + (lower ? 1 : 0), 0, columns);
    char* const out = args.output<char>() + row * columns * size;
    std::fill(out + (lower ? edge : 0) * size, out + (lower ? columns : edge) * size, 0);
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterTilingKernels(KernelRegistry& registry) {
  Register(registry, "pad", kAllDTypes, Pad);
  Register(registry, "tril_triu", kAllDTypes, Triangle);
}

}  // namespace opserve::reference
