// Ops that move elements, whatever their dtype.

#include "core/backends/cuda/kernels/copy.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/backends/cuda/kernels/provider.h"
#include "core/backends/cuda/kernels/strides.h"
#include "core/ops/gather.h"

namespace opserve::cuda {
namespace {

// With a shorter side most of a tile's threads would idle.
constexpr int64_t kMinTransposeSide = 16;

std::optional<TransposeArgs> AsTranspose(StridedRange range, int element_bytes) {
  const auto row_axis = std::ranges::find(range.strides, 1) - range.strides.begin();
  if (row_axis >= std::ssize(range.shape) - 1) return std::nullopt;
  const Shape output_strides = RowMajorStrides(range.shape);
  TransposeArgs args{.element_bytes = element_bytes,
                     .rows = std::exchange(range.shape[row_axis], 1),
                     .columns = std::exchange(range.shape.back(), 1),
                     .column_stride = range.strides.back(),
                     .row_stride = output_strides[row_axis]};
  if (std::min(args.rows, args.columns) < kMinTransposeSide) return std::nullopt;
  args.matrices = Product(range.shape);
  args.input_starts = MakeIndexer(range);
  args.output_starts = MakeIndexer({range.shape, output_strides});
  return args;
}

std::unique_ptr<Kernel> MakeGatherKernel(const StridedGather& gather, DType dtype) {
  const StridedRange range = Simplify({gather.shape, gather.strides});
  const auto element_bytes = static_cast<int>(SizeOf(dtype));
  const int64_t skipped = gather.origin * element_bytes;
  if (const std::optional<TransposeArgs> transpose = AsTranspose(range, element_bytes)) {
    return MakeLauncher([transpose, skipped](const KernelArgs& args, const Launch& launch) {
      TransposeArgs bound = *transpose;
      bound.input = args.input<std::byte>() + skipped;
      bound.output = args.outputs[0];
      LaunchTranspose(launch, bound);
    });
  }
  const GatherArgs direct{element_bytes, Product(range.shape),
                          MakeSource(range, PackWidthOf(dtype), gather.origin)};
  return MakeLauncher([direct, skipped](const KernelArgs& args, const Launch& launch) {
    GatherArgs bound = direct;
    bound.input.data = args.input<std::byte>() + skipped;
    bound.output = args.outputs[0];
    LaunchGather(launch, bound);
  });
}

bool SupportsGather(const Problem& problem, Layout layout) {
  const StridedGather gather = GatherOf(problem);
  return layout == Layout::kPlain && FitsIndexer({gather.shape, gather.strides});
}

KernelOr PrepareGather(const Problem& problem, Layout /*layout*/,
                       const PrepareContext& /*context*/) {
  return MakeGatherKernel(GatherOf(problem), problem.dtype());
}

KernelOr PrepareShuffle(const Problem& problem, Layout layout, const PrepareContext& /*context*/) {
  Problem in_memory = problem;
  in_memory.inputs[0].type.shape = InMemoryOrder(problem.input().shape, layout);
  in_memory.attrs.Set("axis", AxisInMemory(problem.attrs.Int("axis"), layout));
  return MakeGatherKernel(GatherOf(in_memory), problem.dtype());
}

bool SupportsReorder(const Problem& problem, Layout /*layout*/) {
  return problem.dtype() == problem.output().dtype;
}

// Loops over the output as [N, C/lanes, pixels, lanes], with the lanes split into runs that are
// contiguous in the input too.
KernelOr PrepareReorder(const Problem& problem, Layout /*layout*/,
                        const PrepareContext& /*context*/) {
  const Shape& shape = problem.input().shape;
  const int64_t pixels = ProductAfter(shape, 1);
  const int64_t from = Lanes(problem.input().layout, shape[1]);
  const int64_t to = Lanes(problem.output().layout, shape[1]);
  const int64_t run = std::min(from, to);
  const int64_t group = std::max(from, to);
  return MakeGatherKernel({0,
                           {shape[0] * shape[1] / group, group / to, pixels, to / run, run},
                           {group * pixels, to, from, from * pixels, 1}},
                          problem.dtype());
}

KernelOr PrepareReinterpret(const Problem& problem, Layout /*layout*/,
                            const PrepareContext& /*context*/) {
  return MakeGatherKernel({0, {problem.output().elements()}, {1}}, problem.dtype());
}

// One launch of a concat or a split, and which of the op's operands its pieces are.
struct PieceBatch {
  PiecesArgs args;
  std::vector<size_t> operands;
};

std::vector<PieceBatch> BatchPieces(bool joins, const TensorType& whole,
                                    const std::vector<TensorType>& pieces, int64_t rows) {
  const auto row_bytes = [rows](const TensorType& type) {
    return static_cast<int64_t>(type.bytes()) / rows;
  };
  int unit = kPackBytes;
  for (const TensorType& piece : pieces) unit = std::min(unit, UnitBytes(row_bytes(piece)));
  std::vector<PieceBatch> batches;
  int64_t column = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].elements() == 0) continue;
    if (batches.empty() || batches.back().args.count == PiecesArgs::kMaxPieces) {
      batches.push_back({{joins, unit, rows, row_bytes(whole) / unit, column}});
    }
    auto& [args, operands] = batches.back();
    column += row_bytes(pieces[i]) / unit;
    args.starts[++args.count] = column - args.first_column;
    operands.push_back(i);
  }
  return batches;
}

template <bool kJoins>
KernelOr PreparePieces(const Problem& problem, Layout layout, const PrepareContext& /*context*/) {
  std::vector<TensorType> inputs;
  for (const Operand& input : problem.inputs) inputs.push_back(input.type);
  const TensorType& whole = kJoins ? problem.output() : problem.input();
  const int64_t rows = ProductBefore(InMemoryOrder(whole.shape, layout),
                                     AxisInMemory(problem.attrs.Int("axis"), layout));
  return MakeLauncher([batches = BatchPieces(kJoins, whole, kJoins ? inputs : problem.outputs,
                                             rows)](const KernelArgs& args, const Launch& launch) {
    // The kernel only reads the side that is an input.
    const auto address = [&](bool output, size_t index) {
      return output ? args.outputs[index] : const_cast<void*>(args.inputs[index]);
    };
    for (const PieceBatch& batch : batches) {
      PiecesArgs bound = batch.args;
      bound.whole = address(kJoins, 0);
      for (int i = 0; i < bound.count; ++i) bound.pieces[i] = address(!kJoins, batch.operands[i]);
      LaunchPieces(launch, bound);
    }
  });
}

}  // namespace

void AddCopyKernels(KernelList& list) {
  for (const char* op : {"expand_v2", "slice", "strided_slice", "tile", "transpose2"}) {
    Add(list, op, kAllDTypes, {op, SupportsGather, PrepareGather});
  }
  Add(list, "shuffle", kAllDTypes, {"shuffle", InAnyLayout, PrepareShuffle});
  Add(list, "reorder", kAllDTypes, {"reorder", SupportsReorder, PrepareReorder});
  Add(list, "reinterpret_bits", kAllDTypes, {"copy", InAnyLayout, PrepareReinterpret});
  Add(list, "concat", kAllDTypes, {"concat", InAnyLayout, PreparePieces<true>});
  Add(list, "split", kAllDTypes, {"split", InAnyLayout, PreparePieces<false>});
}

}  // namespace opserve::cuda
