#include <utility>

#include "core/backends/cpu/onednn/provider.h"
#include "core/ops/gather.h"

namespace opserve::onednn {
namespace {

Description DescribeCopy(const dnnl::memory::desc& source, const dnnl::memory::desc& output,
                         Tactic tactic) {
  return {dnnl::reorder::primitive_desc(Engine(), source, Engine(), output, StrictAttributes(),
                                        /*allow_empty=*/true),
          std::move(tactic),
          {{DNNL_ARG_FROM, 0, source}},
          output};
}

std::vector<Description> DescribeReorder(const Problem& problem, Layout layout) {
  const TensorType& input = problem.input();
  if (layout != problem.output().layout || input.layout == Layout::kBlocked32) return {};
  return {DescribeCopy(Memory(input.shape, input.layout), Memory(input.shape, layout),
                       TacticInLayout("", problem, layout))};
}

std::vector<Description> DescribeTranspose(const Problem& problem, Layout layout) {
  if (layout != Layout::kPlain) return {};
  const auto [origin, shape, strides] = GatherOf(problem);
  return {DescribeCopy(StridedMemory(shape, strides), Memory(shape),
                       TacticInLayout("", problem, layout))};
}

}  // namespace

void RegisterMovementKernels(KernelRegistry& registry) {
  Register(registry, "reorder", {"reorder", DescribeReorder});
  Register(registry, "transpose2", {"transpose", DescribeTranspose});
  RegisterShuffleKernels(registry);
}

}  // namespace opserve::onednn
