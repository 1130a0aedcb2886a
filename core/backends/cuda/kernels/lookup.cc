// Gathers: ops that read their first input at the indices in their second.

#include "core/backends/cuda/kernels/lookup.h"

#include "core/backends/cuda/kernels/provider.h"
#include "core/backends/cuda/kernels/strides.h"
#include "core/backends/cuda/launch_stream.h"
#include "core/ops/gather.h"

namespace opserve::cuda {
namespace {

// A lookup in elements. The output has `shape`, and each index of a tuple runs along one of `axes`.
struct Plan {
  Shape shape;
  Shape table_strides;
  Shape tuple_strides;
  StridedRange axes;
  int64_t run = 1;  // The last axis, if it is contiguous and all table strides are multiples of it.
  bool counts_from_end = true;
  int64_t zero_row = -1;
};

Plan PlanRows(const Problem& problem) {
  const RowGather rows = RowGatherOf(problem);
  return {.shape = {rows.blocks, rows.picks, rows.row_elements},
          .table_strides = {rows.rows * rows.row_elements, 0, 1},
          .tuple_strides = {0, 1, 0},
          .axes = {{rows.rows}, {rows.row_elements}},
          .run = rows.row_elements,
          .counts_from_end = rows.lowest < 0,
          .zero_row = rows.zero_row};
}

Plan PlanIndexedBlocks(const Problem& problem) {
  const Shape& table = problem.input().shape;
  const Shape strides = RowMajorStrides(table);
  const int64_t first = problem.attrs.Int("batch_dims");
  const int64_t length = problem.input(1).shape.back();
  const int64_t batches = ProductBefore(table, first);
  const int64_t tuples = problem.input(1).elements() / length / batches;
  const int64_t run = strides[first + length - 1];
  const auto named = [&](const Shape& values) {
    return Shape(values.begin() + first, values.begin() + first + length);
  };
  return {.shape = {batches, tuples, run},
          .table_strides = {Product(table) / batches, 0, 1},
          .tuple_strides = {tuples * length, length, 0},
          .axes = {named(table), named(strides)},
          .run = run};
}

Plan PlanAlongAxis(const Problem& problem) {
  const Shape& shape = problem.input(1).shape;
  const int64_t axis = problem.attrs.Int("Axis");
  Plan plan{shape, RowMajorStrides(problem.input().shape), RowMajorStrides(shape)};
  plan.axes = {{problem.input().shape[axis]}, {plan.table_strides[axis]}};
  plan.table_strides[axis] = 0;
  return plan;
}

// Counts the plan in units of `elements`, which divides its run.
void Coarsen(Plan& plan, int64_t elements) {
  plan.shape.back() /= elements;
  for (size_t axis = 0; axis + 1 < plan.shape.size(); ++axis) plan.table_strides[axis] /= elements;
  for (int64_t& stride : plan.axes.strides) stride /= elements;
}

template <Plan (*kPlan)(const Problem&)>
bool Supports(const Problem& problem, Layout layout) {
  const Plan plan = kPlan(problem);
  const DType index = problem.input(1).dtype;
  return layout == Layout::kPlain && (index == DType::kInt32 || index == DType::kInt64) &&
         plan.axes.shape.size() <= LookupArgs::kMaxTuple &&
         FitsIndexer({plan.shape, plan.table_strides}) &&
         FitsIndexer({plan.shape, plan.tuple_strides});
}

std::unique_ptr<Kernel> MakeLookupKernel(const Problem& problem, Plan plan) {
  const auto element_bytes = static_cast<int64_t>(SizeOf(problem.dtype()));
  const int unit_bytes = UnitBytes(plan.run * element_bytes);
  Coarsen(plan, unit_bytes / element_bytes);
  LookupArgs lookup{.unit_bytes = unit_bytes,
                    .count = Product(plan.shape),
                    .table_offsets = MakeIndexer({plan.shape, plan.table_strides}),
                    .tuple_offsets = MakeIndexer({plan.shape, plan.tuple_strides}),
                    .tuple_length = static_cast<int>(plan.axes.shape.size()),
                    .counts_from_end = plan.counts_from_end,
                    .wide_indices = problem.input(1).dtype == DType::kInt64,
                    .zero_row = plan.zero_row,
                    .slot = NameSlot(problem.inputs[1].slot)};
  std::ranges::copy(plan.axes.shape, lookup.sizes);
  std::ranges::copy(plan.axes.strides, lookup.strides);
  return MakeLauncher([lookup](const KernelArgs& args, const Launch& launch) {
    LookupArgs bound = lookup;
    bound.table = args.inputs[0];
    bound.indices = args.inputs[1];
    bound.output = args.outputs[0];
    LaunchLookup(launch, bound);
  });
}

template <Plan (*kPlan)(const Problem&)>
void AddLookup(KernelList& list, std::string_view op) {
  const auto prepare = [](const Problem& problem, Layout, const PrepareContext&) -> KernelOr {
    return MakeLookupKernel(problem, kPlan(problem));
  };
  Add(list, op, kAllDTypes, {"lookup", Supports<kPlan>, prepare});
}

}  // namespace

void AddLookupKernels(KernelList& list) {
  AddLookup<PlanRows>(list, "take");
  AddLookup<PlanRows>(list, "lookup_table_v2");
  AddLookup<PlanIndexedBlocks>(list, "gather_nd");
  AddLookup<PlanAlongAxis>(list, "take_along_axis");
}

}  // namespace opserve::cuda
