#include "core/ops/conv.h"

#include <algorithm>
#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/conv_block.h"
#include "core/ops/ops.h"
#include "core/ops/quantized_products.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

absl::Status CheckFloats(const OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "Input"));
  return ExpectSameDType(op, {"Input", "Filter", "Bias"});
}

absl::StatusOr<SymbolicWindow> CheckFilter(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Filter", 4));
  // Each shape of filter has kernels and timings of its own, so it is never a free size.
  const Shape filter = op.Type("Filter").shape.Pin();
  if (filter[2] == 0 || filter[3] == 0) {
    return InvalidArgument("input Filter has an empty kernel of ", filter[2], "x", filter[3]);
  }
  if (const int64_t groups = op.attrs().Int("groups"); filter[0] % groups != 0) {
    return InvalidArgument("attribute 'groups' is ", groups, ", which does not divide the ",
                           filter[0], " of Filter's first dimension");
  }
  return ResolveWindow(op.attrs(), op.Type("Input").shape, {filter[2], filter[3]});
}

absl::Status AddOutputImage(OpContext& op, Dim channels, const SymbolicWindow& window) {
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Bias", {channels}));
  SymbolicType output = op.Type("Input");
  output.shape = {output.shape[0], channels, window[0].output, window[1].output};
  op.AddOutput(std::move(output));
  return absl::OkStatus();
}

absl::StatusOr<SymbolicWindow> SlideFilter(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(SymbolicWindow window, CheckFilter(op));
  const Dim channels = op.Type("Input").shape[1];
  const Dims filter = op.Type("Filter").shape;
  const int64_t groups = op.attrs().Int("groups");
  if (channels != filter[1] * groups) {
    return InvalidArgument("Input has ", channels, " channels, but Filter expects ",
                           filter[1] * groups, " (", filter[1], " in each of ", groups, " groups)");
  }
  ABSL_RETURN_IF_ERROR(CheckKernelFits(window));
  for (SymbolicAxis& axis : window) axis.output = (axis.padded() - axis.extent()) / axis.stride + 1;
  ABSL_RETURN_IF_ERROR(
      CheckWork({op.Type("Input").shape[0], window[0].output, window[1].output}, filter));
  return window;
}

absl::Status InferConv(OpContext& op) {
  ABSL_RETURN_IF_ERROR(CheckFloats(op));
  ABSL_ASSIGN_OR_RETURN(const SymbolicWindow window, SlideFilter(op));
  return AddOutputImage(op, op.Type("Filter").shape[0], window);
}

absl::Status InferQuantizedConv(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Input", 4));
  ABSL_ASSIGN_OR_RETURN(const SymbolicWindow window, SlideFilter(op));
  const Dim channels = op.Type("Filter").shape[0];
  ABSL_ASSIGN_OR_RETURN(const DType dtype, ResolveQuantizedSums(op, "Input", "Filter", channels));
  const SymbolicType x = op.Type("Input");
  op.AddOutput({dtype, {x.shape[0], channels, window[0].output, window[1].output}, x.layout});
  return absl::OkStatus();
}

absl::Status InferConvTranspose(OpContext& op) {
  ABSL_RETURN_IF_ERROR(CheckFloats(op));
  ABSL_ASSIGN_OR_RETURN(SymbolicWindow window, CheckFilter(op));
  const Dim channels = op.Type("Input").shape[1];
  const Dims filter = op.Type("Filter").shape;
  if (channels != filter[0]) {
    return InvalidArgument("Input has ", channels, " channels, but Filter expects ", filter[0]);
  }
  const Dims sizes = op.attrs().SizeList("output_size");
  const Ints& extras = op.attrs().IntList("output_padding");
  for (size_t i = 0; i < 2; ++i) {
    SymbolicAxis& axis = window[i];
    const Dim least =
        (axis.input - 1) * axis.stride + axis.extent() - axis.pad_before - axis.pad_after;
    const Dim slack = std::max(axis.stride, axis.dilation);
    axis.output = !sizes.empty() ? sizes[i] : least + (extras.empty() ? 0 : extras[i]);
    if (axis.output < least || axis.output >= least + slack) {
      return InvalidArgument("attribute '", sizes.empty() ? "output_padding" : "output_size",
                             "' asks for an output of ", axis.output, ", outside [", least, ", ",
                             least + slack, ")");
    }
    if (axis.input == 0 || axis.output <= 0) {
      return InvalidArgument("an input of ", axis.input, " with attribute 'paddings' ",
                             ToString(op.attrs().SizeList("paddings")), " leaves no output");
    }
  }
  ABSL_RETURN_IF_ERROR(
      CheckWork({op.Type("Input").shape[0], window[0].input, window[1].input}, filter));
  // The output's shape now carries these two, so they are cleared to keep the problem canonical.
  op.attrs().Set("output_size", Ints());
  op.attrs().Set("output_padding", Ints());
  return AddOutputImage(op, filter[1] * op.attrs().Int("groups"), window);
}

double ConvProducts(const Problem& problem) {
  return static_cast<double>(ProductAfter(problem.input(1).shape, 0));
}

// The mean over the outputs, since strides give them different numbers of products.
double ConvTransposeProducts(const Problem& problem) {
  return static_cast<double>(problem.input().elements()) * ConvProducts(problem) /
         static_cast<double>(std::max<int64_t>(problem.output().elements(), 1));
}

OpSchema BareConv(std::string name, std::string filter_doc) {
  return OpSchema(std::move(name))
      .Input("Input", "A batch of images.")
      .Input("Filter", std::move(filter_doc))
      .Output("Output", "Images in Input's format.")
      .Attr(PairAttr("strides", "The step down and across.").Default(Ints{1, 1}))
      .Attr(PaddingsAttr())
      .Attr(PaddingAlgorithmAttr())
      .Attr(PairAttr("dilations", "The distance between the kernel's taps.").Default(Ints{1, 1}))
      .Attr(IntAttr("groups", "Splits the channels into independent groups.")
                .Default(1)
                .GreaterThan(0)
                .AtMost(kMaxWindowSetting));
}

OpSchema Conv(std::string name, std::string filter_doc) {
  return BareConv(std::move(name), std::move(filter_doc))
      .Input("Bias", "One value per output channel.", kOptional)
      .Attr(ImageFormatAttr("data_format"));
}

OpSchema Forward(std::string name) {
  return Conv(std::move(name), "[output channels, input channels / groups, height, width].");
}

OpSchema Transposed(std::string name) {
  return Conv(std::move(name), "[input channels, output channels / groups, height, width].")
      .Attr(IntsAttr("output_padding", "Extra rows and columns at the bottom and right.")
                .Default(Ints())
                .Length({0, 2})
                .AtLeast(0)
                .AtMost(kMaxWindowSetting))
      .Attr(IntsAttr("output_size", "[height, width] of the output; replaces `output_padding`.")
                .Default(Ints())
                .Length({0, 2})
                .GreaterThan(0));
}

OpSchema Alias(OpSchema schema, const std::string& target) {
  return schema.Doc("Another name for " + target + ".").Heavy().Infer([target](OpContext& op) {
    op.Replace(
        op.Emit(target, {op.Input("Input"), op.Input("Filter"), op.Input("Bias")}, op.attrs()));
    return absl::OkStatus();
  });
}

}  // namespace

ConvParams::ConvParams(const Problem& problem)
    : transposed(problem.schema->name() == "conv2d_transpose"),
      batch(problem.input().shape[0]),
      groups(problem.attrs.Int("groups")),
      group_inputs(problem.input().shape[1] / groups),
      group_outputs(problem.output().shape[1] / groups),
      window(WithOutput(ReadWindow(problem.attrs, problem.input().shape,
                                   {problem.input(1).shape[2], problem.input(1).shape[3]}),
                        problem.output().shape)),
      bias(problem.Find("Bias")) {}

absl::Status RegisterConvOps(OpRegistry& registry) {
  return registry.AddAll({
      Forward("conv2d")
          .Doc("Two-dimensional convolution.")
          .Properties(kMatrixProduct)
          .SumsProducts(ConvProducts)
          .Tunable("conv_forward")
          .Infer(InEitherFormat("Input", "data_format", InferConv)),
      Transposed("conv2d_transpose")
          .Doc("Two-dimensional transposed convolution.")
          .Properties(kMatrixProduct)
          .SumsProducts(ConvTransposeProducts)
          .Tunable("conv_transpose")
          .Infer(InEitherFormat("Input", "data_format", InferConvTranspose)),
      WithQuantizedSums(BareConv("quantized_conv2d", "As that of conv2d, but int8 or uint8."))
          .Doc("The exact convolution of int8 or uint8 images, scaled and quantised.")
          .SumsProducts(ConvProducts)
          .Tunable("conv_forward")
          .Infer(InferQuantizedConv),
      ConvBlockSchema(),
      Alias(Forward("depthwise_conv2d"), "conv2d"),
      Alias(Transposed("depthwise_conv2d_transpose"), "conv2d_transpose"),
  });
}

}  // namespace opserve
