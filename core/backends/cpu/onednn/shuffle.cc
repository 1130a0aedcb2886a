// A shuffle only moves bits, so every dtype goes to oneDNN as words of a type that it has on any
// processor, and every rank as four dimensions.

#include "core/ops/shuffle.h"

#include <algorithm>
#include <limits>

#include "core/backends/cpu/onednn/description.h"
#include "core/backends/cpu/onednn/errors.h"
#include "core/backends/cpu/onednn/primitive_kernel.h"
#include "core/backends/cpu/onednn/provider.h"
#include "core/base/numbers.h"

namespace opserve::onednn {
namespace {

using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

Description DescribeCopy(const Desc& from, const Desc& to) {
  return {dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, StrictAttributes()),
          {},
          {{DNNL_ARG_FROM, 0, from}},
          to};
}

Description DescribeShuffle(const ShuffleParams& shuffle, const Desc& memory) {
  // oneDNN takes the size of a group, not their number.
  const auto members = static_cast<int>(shuffle.channels / shuffle.groups);
  return {
      dnnl::shuffle_forward::primitive_desc(Engine(), dnnl::prop_kind::forward_inference, memory,
                                            memory, /*aaxis=*/1, members, StrictAttributes()),
      {},
      {{DNNL_ARG_SRC, 0, memory}},
      memory};
}

// The primitives to run in turn, with the shuffle in the middle. It may throw.
std::vector<Description> DescribeSteps(const Problem& problem, Layout layout) {
  const ShuffleParams shuffle(problem, layout);
  const auto [outer, channels, inner, lanes, groups] = shuffle;
  const auto size = static_cast<int64_t>(SizeOf(problem.dtype()));
  const auto word = size >= 4 ? dnnl::memory::data_type::f32 : dnnl::memory::data_type::u8;
  const int64_t words = size >= 4 ? size / 4 : size;
  if (words == 1 && lanes > 1) {
    const Tag tag = lanes == 8 ? Tag::nChw8c : Tag::nChw16c;
    return {DescribeShuffle(shuffle, Desc({outer, channels, inner, 1}, word, tag))};
  }
  if (words == 1 && inner == 1) {
    return {DescribeShuffle(shuffle, Desc({1, channels, outer, 1}, word, Tag::nhwc))};
  }
  const Description plain =
      DescribeShuffle(shuffle, Desc({outer, channels, inner, words}, word, Tag::nchw));
  if (lanes == 1) return {plain};
  // oneDNN has no blocked format whose elements are several words.
  const dnnl::memory::dims blocks = {outer * channels / lanes, lanes, inner, words};
  const Desc blocked(blocks, word,
                     dnnl::memory::dims{lanes * inner * words, words, lanes * words, 1});
  const Desc dense(blocks, word, Tag::abcd);
  return {DescribeCopy(blocked, dense), plain, DescribeCopy(dense, blocked)};
}

// Each step but the last writes to scratch memory of its own.
std::unique_ptr<Kernel> Chain(const std::vector<std::shared_ptr<Kernel>>& steps, size_t bytes) {
  const size_t between = (steps.size() - 1) * bytes;
  size_t scratch_bytes = 0;
  for (const auto& step : steps) scratch_bytes = std::max(scratch_bytes, step->scratch_bytes());
  return MakeKernel(
      [steps, bytes, between](const KernelArgs& args) -> absl::Status {
        auto* const scratch = static_cast<std::byte*>(args.scratch);
        const void* source = args.inputs[0];
        for (size_t i = 0; i < steps.size(); ++i) {
          void* const target = i + 1 == steps.size() ? args.outputs[0] : scratch + i * bytes;
          ABSL_RETURN_IF_ERROR(
              steps[i]->Run({{&source, 1}, {&target, 1}, scratch + between, args.stream}));
          source = target;
        }
        return absl::OkStatus();
      },
      between + scratch_bytes);
}

class ShuffleProvider : public KernelProvider {
 public:
  std::string version() const override {
    const dnnl::version_t& version = *dnnl::version();
    return absl::StrCat(version.major, ".", version.minor, ".", version.patch);
  }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    // oneDNN's kernels keep offsets in 32 bits.
    if (problem.input().bytes() > std::numeric_limits<int32_t>::max()) return {};
    try {
      const std::vector<Description> steps = DescribeSteps(problem, layout);
      const std::string_view name = steps[steps.size() / 2].implementations.impl_info_str();
      Tactic tactic =
          TacticInLayout(absl::StrCat("onednn/shuffle(impl=", name, ",src=", Name(layout),
                                      ",dst=", Name(layout), ")"),
                         problem, layout);
      tactic.handicap = static_cast<double>(steps.size());
      return {tactic};
    } catch (const dnnl::error& error) {
      ThrowIfOutOfMemory(error.status);
      return {};  // oneDNN refuses the problem, which leaves it to another kernel.
    }
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& tactic,
                                                  const PrepareContext& context) const override {
    return CatchErrors([&]() -> absl::StatusOr<std::unique_ptr<Kernel>> {
      std::vector<std::shared_ptr<Kernel>> steps;
      for (const Description& step : DescribeSteps(problem, tactic.outputs[0])) {
        ABSL_ASSIGN_OR_RETURN(steps.emplace_back(), CreateKernel(problem, step, context));
      }
      return Chain(steps, RoundUp(problem.input().bytes(), kAlignment));
    });
  }
};

}  // namespace

void RegisterShuffleKernels(KernelRegistry& registry) {
  const auto provider = std::make_shared<ShuffleProvider>();
  for (const DType dtype : kAllDTypes) {
    registry.Add("shuffle", {Backend::kOneDnn, kAnyLayout, dtype}, provider);
  }
}

}  // namespace opserve::onednn
