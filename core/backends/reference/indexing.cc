#include <algorithm>
#include <cstring>

#include "core/backends/reference/index_walk.h"
#include "core/backends/reference/provider.h"
#include "core/ops/gather.h"

namespace opserve::reference {
namespace {

absl::Status TakeRows(const Problem& problem, const KernelArgs& args) {
  const RowGather gather = RowGatherOf(problem);
  const Reader index(problem, args, 1);
  const size_t bytes = gather.row_elements * SizeOf(problem.dtype());
  char* out = args.output<char>();
  for (int64_t block = 0; block < gather.blocks; ++block) {
    for (int64_t i = 0; i < gather.picks; ++i, out += bytes) {
      ABSL_ASSIGN_OR_RETURN(const int64_t row, ResolveIndex(gather.index_slot, index.Int(i),
                                                            gather.lowest, gather.rows));
      if (row == gather.zero_row) {
        std::fill_n(out, bytes, 0);
      } else {
        std::copy_n(args.input<char>() + (block * gather.rows + row) * bytes, bytes, out);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status GatherNd(const Problem& problem, const KernelArgs& args) {
  const size_t size = SizeOf(problem.dtype());
  return ForEachIndexedBlock(problem, args, problem.attrs.Int("batch_dims"),
                             [&](int64_t packed, int64_t indexed, int64_t elements) {
                               std::copy_n(args.input<char>() + indexed * size, elements * size,
                                           args.output<char>() + packed * size);
                             });
}

absl::Status TakeAlongAxis(const Problem& problem, const KernelArgs& args) {
  const size_t size = SizeOf(problem.dtype());
  return ForEachAlongAxis(problem, args, [&](int64_t position, int64_t indexed) {
    std::copy_n(args.input<char>() + indexed * size, size, args.output<char>() + position * size);
  });
}

absl::Status OneHot(const Problem& problem, const KernelArgs& args) {
  const Reader x(problem, args);
  const Writer out(problem, args);
  const int64_t depth = problem.attrs.Int("depth");
  const int64_t lowest = problem.attrs.Bool("allow_negative") ? -depth : 0;
  const bool lenient = problem.attrs.Bool("allow_out_of_range");
  const int64_t inner = ProductAfter(problem.output().shape, problem.attrs.Int("axis"));
  std::memset(args.outputs[0], 0, problem.output().bytes());
  for (int64_t i = 0, count = problem.input().elements(); i < count; ++i) {
    if (lenient && (x.Int(i) < lowest || x.Int(i) >= depth)) continue;
    ABSL_ASSIGN_OR_RETURN(const int64_t hot, ResolveIndex("X", x.Int(i), lowest, depth));
    out.SetInt((i / inner * depth + hot) * inner + i % inner, 1);
  }
  return absl::OkStatus();
}

absl::Status ReverseSequence(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.input().shape;
  const Reader lengths(problem, args, 1);
  const int time_axis = problem.attrs.Bool("time_major") ? 0 : 1;
  const int64_t steps = shape[time_axis];
  const Shape strides = RowMajorStrides(shape);
  const size_t size = SizeOf(problem.dtype());
  for (int64_t sequence = 0; sequence < shape[1 - time_axis]; ++sequence) {
    const int64_t length = lengths.Int(sequence);
    if (length < 0 || length > steps) {
      return OutOfRange("input Lengths holds ", length, ", outside [0, ", steps, "]");
    }
    const auto offset = [&](int64_t step) {
      return (sequence * strides[1 - time_axis] + step * strides[time_axis]) * size;
    };
    for (int64_t step = 0; step < steps; ++step) {
      std::copy_n(args.input<char>() + offset(step < length ? length - 1 - step : step),
                  strides[1] * size, args.output<char>() + offset(step));
    }
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterIndexingKernels(KernelRegistry& registry) {
  Register(registry, "take", kAllDTypes, TakeRows);
  Register(registry, "lookup_table_v2", kAllDTypes, TakeRows);
  Register(registry, "gather_nd", kAllDTypes, GatherNd);
  Register(registry, "take_along_axis", kAllDTypes, TakeAlongAxis);
  Register(registry, "one_hot_v2", kNumberDTypes, OneHot);
  Register(registry, "reverse_sequence", kAllDTypes, ReverseSequence);
}

}  // namespace opserve::reference
