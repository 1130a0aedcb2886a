#include "core/ops/pool.h"

#include <algorithm>
#include <utility>

#include "core/base/numbers.h"
#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/quantization.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

absl::Status InferPool(OpContext& op) {
  Attributes& attrs = op.attrs();
  SymbolicType type = op.Type("X");
  if (!IsByte(type.dtype) || attrs.String("pooling_type") != "max") {
    ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  }
  if (attrs.Bool("global_pooling")) {
    attrs.Set("global_pooling", false);
    attrs.Set("adaptive", true);
    attrs.Set("ksize", Ints{1, 1});
  }
  ABSL_RETURN_IF_ERROR(PairAttr("ksize", "").Accept(attrs.IntList("ksize")).status());
  const Ints kernel = attrs.IntList("ksize");
  if (type.shape[2] == 0 || type.shape[3] == 0) {
    return InvalidArgument("input X has an empty image of ", type.shape[2], "x", type.shape[3]);
  }
  if (attrs.Bool("adaptive")) attrs.Set("padding_algorithm", "VALID");
  SymbolicWindow window = ResolveWindow(attrs, type.shape, {kernel[0], kernel[1]});
  const bool round_up = attrs.Bool("ceil_mode");
  for (size_t i = 0; i < 2; ++i) {
    const Dim stride = window[i].stride;
    const Dim span = window[i].padded() - kernel[i] + (round_up ? stride - 1 : 0);
    // Paddle divides toward zero, so a single window may overhang by less than a stride.
    if (!attrs.Bool("adaptive") && span <= -stride) return CheckKernelFits(window);
    type.shape[2 + i] = window[i].output = attrs.Bool("adaptive") ? kernel[i] : span / stride + 1;
  }
  ABSL_RETURN_IF_ERROR(CheckPoolingWork(type.shape, window, attrs.Bool("adaptive")));
  op.AddOutput(std::move(type));
  return absl::OkStatus();
}

}  // namespace

PoolParams::PoolParams(const Problem& problem)
    : max(problem.attrs.String("pooling_type") == "max"),
      adaptive(problem.attrs.Bool("adaptive")),
      exclusive(problem.attrs.Bool("exclusive")) {
  const Ints& kernel = problem.attrs.IntList("ksize");
  window = WithOutput(ReadWindow(problem.attrs, problem.input().shape, {kernel[0], kernel[1]}),
                      problem.output().shape);
}

PoolParams::Range PoolParams::RangeOf(size_t dimension, int64_t position) const {
  const WindowAxis& axis = window[dimension];
  if (adaptive) {
    const int64_t begin = position * axis.input / axis.output;
    const int64_t end = CeilDiv((position + 1) * axis.input, axis.output);
    return {begin, end, end - begin};
  }
  const int64_t start = position * axis.stride - axis.pad_before;
  const int64_t begin = std::clamp<int64_t>(start, 0, axis.input);
  const int64_t end = std::clamp<int64_t>(start + axis.kernel, begin, axis.input);
  if (exclusive) return {begin, end, end - begin};
  // Paddle counts as much padding after the image as there is before it.
  return {begin, end, std::min(start + axis.kernel, axis.input + axis.pad_before) - start};
}

absl::Status RegisterPoolOps(OpRegistry& registry) {
  return registry.Add(
      OpSchema("pool2d")
          .Doc("The maximum or the average of each window of an image.")
          .Input("X", "A batch of images.")
          .Output("Out", "Images in X's format.")
          .Attr(StringAttr("pooling_type", "What to take of a window.").OneOf({"max", "avg"}))
          .Attr(IntsAttr("ksize", "The window's [height, width]. Needed unless pooling is global.")
                    .Default(Ints()))
          .Attr(PairAttr("strides", "The step down and across.").Default(Ints{1, 1}))
          .Attr(PaddingsAttr())
          .Attr(PaddingAlgorithmAttr())
          .Attr(BoolAttr("global_pooling", "The window is the whole image.").Default(false))
          .Attr(BoolAttr("adaptive", "`ksize` is the size of the output.").Default(false))
          .Attr(BoolAttr("exclusive", "An average leaves the padding out.").Default(true))
          .Attr(BoolAttr("ceil_mode", "Keep a last window that overhangs.").Default(false))
          .Attr(ImageFormatAttr("data_format"))
          .Properties(kHalfSafe)
          .BitExactIf(
              [](const Problem& pool) { return pool.attrs.String("pooling_type") == "max"; })
          .Infer(InEitherFormat("X", "data_format", InferPool)));
}

}  // namespace opserve
