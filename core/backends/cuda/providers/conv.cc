#include "core/backends/cuda/providers/conv.h"

#include <algorithm>
#include <utility>

#include "core/backends/cuda/providers/conv_lowering.h"

namespace opserve::cuda {
namespace {

absl::StatusOr<Buffer> PackFilter(const Tensor& filter, const ImagePadding& padding,
                                  const PrepareContext& context) {
  const size_t bytes = size_t{padding.elements()} * padding.element_bytes;
  const std::string format = absl::StrCat("nhwc with ", padding.target.channels, " channels");
  return context.weights.Get(filter, format, context.device, bytes, [&](void* target) {
    std::vector<std::byte> padded(bytes);
    PadOnHost(padding, filter.data(), padded.data());
    absl::Status status = context.stream.Upload(padded.data(), target, bytes);
    status.Update(context.stream.Synchronize());
    return status;
  });
}

// Adds the lowering's steps to `sequence`, except for the part of the epilogue that cuDNN leaves.
absl::Status AddConvolution(const Problem& problem, const ConvLowering& lowering,
                            std::shared_ptr<const Kernel> engine, const Libraries& libraries,
                            const PrepareContext& context, Sequence& sequence) {
  const auto reserve = [&](const DnnTensor& tensor) {
    return sequence.Reserve(Product(tensor.dims) * SizeOf(problem.dtype()));
  };
  if (lowering.pad_filter) {
    ABSL_ASSIGN_OR_RETURN(Buffer filter,
                          PackFilter(problem.inputs[1].constant, *lowering.pad_filter, context));
    sequence.Pack(1, std::move(filter));
  }
  std::vector<Address> inputs = {Address::Input(0), Address::Input(1)};
  inputs.insert(inputs.end(), lowering.operands.begin(), lowering.operands.end());
  if (lowering.pad_input) {
    inputs[0] = reserve(lowering.conv.x);
    sequence.Add(libraries.Pad(*lowering.pad_input), {Address::Input(0)}, inputs[0]);
  }
  const Address result = lowering.crop_output ? reserve(lowering.conv.y) : Address::Output();
  sequence.Add(std::move(engine), std::move(inputs), result);
  if (lowering.crop_output) {
    sequence.Add(libraries.Pad(*lowering.crop_output), {result}, Address::Output());
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<LibraryTactic> ListConvolutions(const Problem& problem, Layout layout,
                                            const TacticResources& resources) {
  const TensorType result = problem.output().WithLayout(layout);
  std::vector<LibraryTactic> tactics;
  for (ConvLowering& listed : ConvLowerings(problem, layout)) {
    const auto is_precompiled = [](const LibraryTactic& x) { return !x.tactic.compiles; };
    if (listed.fallback_only && std::ranges::any_of(tactics, is_precompiled)) break;
    Epilogue fused;
    for (const DnnStep& step : listed.conv.steps) fused.push_back(step.op);
    const auto lowering = std::make_shared<const ConvLowering>(std::move(listed));
    for (Algorithm& algorithm :
         resources.libraries->Algorithms(lowering->conv, lowering->max_engines)) {
      Tactic tactic =
          TacticOf(algorithm, "cudnn/conv", lowering->settings, NamesOf(fused), problem, layout);
      tactic.inputs[0] = lowering->input_layout;
      tactic.handicap = lowering->handicap;
      tactics.push_back({std::move(tactic),
                         [lowering, result, &resources, build = std::move(algorithm.build)](
                             const Problem& actual, const PrepareContext& context,
                             Sequence& sequence) -> absl::Status {
                           ABSL_ASSIGN_OR_RETURN(auto engine, build());
                           ABSL_RETURN_IF_ERROR(AddConvolution(actual, *lowering, std::move(engine),
                                                               *resources.libraries, context,
                                                               sequence));
                           return resources.native.AddSteps(actual, lowering->rest, result,
                                                            Address::Output(), context, sequence);
                         }});
    }
  }
  return tactics;
}

}  // namespace opserve::cuda
