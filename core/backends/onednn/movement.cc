#include <utility>

#include "core/backends/onednn/provider.h"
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
  if (layout != problem.output().layout) return {};
  return {DescribeCopy(Memory(input.shape, input.layout), Memory(input.shape, layout),
                       TacticInLayout("", problem, layout))};
}

std::vector<Description> DescribeTranspose(const Problem& problem, Layout layout) {
  if (layout != Layout::kPlain) return {};
  const auto [origin, shape, strides] = GatherOf(problem);
  return {DescribeCopy(StridedMemory(shape, strides), Memory(shape),
                       TacticInLayout("", problem, layout))};
}

std::vector<Description> DescribeShuffle(const Problem& problem, Layout layout) {
  const Shape& shape = problem.input().shape;
  const auto axis = static_cast<int>(problem.attrs.Int("axis"));
  // oneDNN takes the size of a group, not their number.
  const auto members = static_cast<int>(shape[axis] / problem.attrs.Int("group"));
  const dnnl::memory::desc memory = Memory(shape, layout);
  return {{dnnl::shuffle_forward::primitive_desc(Engine(), dnnl::prop_kind::forward_inference,
                                                 memory, memory, axis, members, StrictAttributes(),
                                                 /*allow_empty=*/true),
           TacticInLayout("", problem, layout),
           {{DNNL_ARG_SRC, 0, memory}},
           memory}};
}

}  // namespace

void RegisterMovementKernels(KernelRegistry& registry) {
  Register(registry, "reorder", {"reorder", DescribeReorder});
  Register(registry, "transpose2", {"transpose", DescribeTranspose});
  Register(registry, "shuffle", {"shuffle", DescribeShuffle});
}

}  // namespace opserve::onednn
