#include "core/ops/window_nd.h"

#include <algorithm>
#include <utility>

#include "core/base/numbers.h"

namespace opserve {
namespace {

SymbolicWindowNd ReadChecked(const Attributes& attrs, const Dims& input, const Dims& kernel) {
  const auto setting = [&](std::string_view name, size_t index, int64_t fallback) {
    const Dims values = attrs.SizeList(name);
    return values.empty() ? fallback : values[index];
  };
  SymbolicWindowNd window;
  for (size_t i = 0; i < input.size(); ++i) {
    window.push_back({.input = input[i],
                      .kernel = kernel[i],
                      .stride = setting("strides", i, 1),
                      .dilation = setting("dilations", i, 1),
                      .pad_before = setting("pads", i, 0),
                      .pad_after = setting("pads", input.size() + i, 0)});
  }
  return window;
}

// What both ends need together for an output of ceil(input / stride).
Dim SamePadding(const SymbolicAxis& axis) {
  return (CeilDiv(axis.input, axis.stride) - 1) * axis.stride + axis.extent() - axis.input;
}

}  // namespace

AttrSpec SettingsAttr(std::string name, std::string doc, int64_t least) {
  return IntsAttr(std::move(name), std::move(doc))
      .Default(Ints())
      .AtLeast(static_cast<double>(least))
      .AtMost(kMaxWindowSetting);
}

AttrSpec SizesAttr(std::string name, std::string doc, int64_t least) {
  return IntsAttr(std::move(name), std::move(doc))
      .Default(Ints())
      .AtLeast(static_cast<double>(least))
      .AtMost(kMaxElements);
}

OpSchema WithWindowAttrs(OpSchema schema) {
  return schema.Attr(SettingsAttr("kernel_shape", "The window's size along each spatial axis."))
      .Attr(SettingsAttr("strides", "The step along each axis; 1 if empty."))
      .Attr(SettingsAttr("dilations", "The distance between taps along each axis; 1 if empty."))
      .Attr(SettingsAttr("pads", "The padding before each axis, then after each; 0 if empty.", 0))
      .Attr(StringAttr("auto_pad",
                       "NOTSET uses `pads`. VALID pads nothing. The others pad so that only the "
                       "stride changes the size, with an odd cell last (UPPER) or first (LOWER).")
                .Default("NOTSET")
                .OneOf({"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

Dims BatchOf(Dim batch, Dim channels, const Dims& spatial) {
  Dims shape = spatial;
  shape.insert(shape.begin(), {batch, channels});
  return shape;
}

Dims Along(const SymbolicWindowNd& window, Dim SymbolicAxis::* member) {
  Dims values;
  for (const SymbolicAxis& axis : window) values.push_back(axis.*member);
  return values;
}

absl::Status ExpectLength(const Attributes& attrs, std::string_view name, size_t length) {
  const Dims values = attrs.SizeList(name);
  if (values.empty() || values.size() == length) return absl::OkStatus();
  return InvalidArgument("attribute ", Quote(name), " must hold ", length, " values, not ",
                         values.size());
}

absl::StatusOr<SymbolicWindowNd> ReadWindowNd(const Attributes& attrs, const Dims& input,
                                              const Dims& kernel) {
  if (kernel.size() != input.size() || std::ranges::count(kernel, 0) > 0) {
    return InvalidArgument("the kernel's shape must be ", input.size(), " positive numbers, not ",
                           ToString(kernel));
  }
  if (const Dims stated = attrs.SizeList("kernel_shape"); !stated.empty() && stated != kernel) {
    return InvalidArgument("attribute 'kernel_shape' is ", ToString(stated),
                           ", but the filter's is ", ToString(kernel));
  }
  ABSL_RETURN_IF_ERROR(ExpectLength(attrs, "strides", input.size()));
  ABSL_RETURN_IF_ERROR(ExpectLength(attrs, "dilations", input.size()));
  ABSL_RETURN_IF_ERROR(ExpectLength(attrs, "pads", 2 * input.size()));
  return ReadChecked(attrs, input, kernel);
}

absl::StatusOr<SymbolicWindowNd> SlideWindowNd(const Attributes& attrs, const Dims& input,
                                               const Dims& kernel, Overhanging overhanging) {
  const bool round_up = overhanging == Overhanging::kLastWindow;
  ABSL_ASSIGN_OR_RETURN(SymbolicWindowNd window, ReadWindowNd(attrs, input, kernel));
  const std::string& auto_pad = attrs.String("auto_pad");
  for (SymbolicAxis& axis : window) {
    if (auto_pad != "NOTSET") {
      SplitPadding(axis, auto_pad == "VALID" ? 0 : SamePadding(axis), auto_pad == "SAME_UPPER");
    }
    const Dim span = axis.padded() - axis.extent() + (round_up ? axis.stride - 1 : 0);
    if (span <= (overhanging == Overhanging::kOnlyWindow ? -axis.stride : Dim(-1))) {
      return InvalidArgument("the kernel spans ", axis.extent(), ", more than the padded input's ",
                             axis.padded());
    }
    axis.output = span / axis.stride + 1;
    // The last window must start inside the input or the padding before it.
    if (round_up) {
      axis.output = Max(axis.output - 1,
                        Min(axis.output, CeilDiv(axis.input + axis.pad_before, axis.stride)));
    }
  }
  return window;
}

void SplitPadding(SymbolicAxis& axis, Dim total, bool odd_cell_last) {
  total = Max(total, 0);
  axis.pad_before = odd_cell_last ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
}

void WriteWindowNd(const SymbolicWindowNd& window, Attributes& attrs) {
  Dims pads = Along(window, &SymbolicAxis::pad_before);
  for (const SymbolicAxis& axis : window) pads.push_back(axis.pad_after);
  attrs.SetSizeList("kernel_shape", Along(window, &SymbolicAxis::kernel));
  attrs.SetSizeList("strides", Along(window, &SymbolicAxis::stride));
  attrs.SetSizeList("dilations", Along(window, &SymbolicAxis::dilation));
  attrs.SetSizeList("pads", pads);
  attrs.Set("auto_pad", "NOTSET");
}

WindowNd WrittenWindowNd(const Attributes& attrs, const Shape& input, const Shape& output) {
  WindowNd window;
  for (const SymbolicAxis& axis : ReadChecked(attrs, input, attrs.IntList("kernel_shape"))) {
    window.push_back({axis.input.Pin(), output[window.size()], axis.kernel.Pin(), axis.stride.Pin(),
                      axis.dilation.Pin(), axis.pad_before.Pin(), axis.pad_after.Pin()});
  }
  return window;
}

SymbolicWindow AsPlanar(const SymbolicWindowNd& window) {
  return {window.size() == 1 ? SymbolicAxis{.input = 1, .output = 1} : window[0], window.back()};
}

Attributes PlanarAttrs(const SymbolicWindow& window) {
  const auto& [down, across] = window;
  return {{"strides", Dims{down.stride, across.stride}},
          {"paddings", Dims{down.pad_before, down.pad_after, across.pad_before, across.pad_after}}};
}

AttrSpec TripleAttr(std::string name, std::string doc) {
  return SettingsAttr(std::move(name), std::move(doc)).Length({3}).Default(Ints{1, 1, 1});
}

OpSchema WithVolumeAttrs(OpSchema schema) {
  return schema.Attr(TripleAttr("strides", "The step along depth, height and width."))
      .Attr(
          SettingsAttr("paddings", "One value for each axis, or a pair for each: before, after.", 0)
              .Length({3, 6})
              .Default(Ints{0, 0, 0}));
}

SymbolicWindowNd ResolveVolumeWindow(const Attributes& attrs, const Dims& volume,
                                     const Dims& kernel) {
  const std::string& algorithm = attrs.String("padding_algorithm");
  const Ints& paddings = attrs.IntList("paddings");
  const bool paired = paddings.size() == 6;
  const bool dilated = attrs.Find("dilations") != nullptr && algorithm != "SAME";
  SymbolicWindowNd window(3);
  for (size_t i = 0; i < window.size(); ++i) {
    SymbolicAxis& axis = window[i];
    axis = {.input = volume[2 + i],
            .kernel = kernel[i],
            .stride = attrs.IntList("strides")[i],
            .dilation = dilated ? attrs.IntList("dilations")[i] : 1,
            .pad_before = paddings[paired ? 2 * i : i],
            .pad_after = paddings[paired ? 2 * i + 1 : i]};
    if (algorithm != "EXPLICIT")
      SplitPadding(axis, algorithm == "SAME" ? SamePadding(axis) : 0, true);
  }
  return window;
}

}  // namespace opserve
