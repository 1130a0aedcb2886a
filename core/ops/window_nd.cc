#include "core/ops/window_nd.h"

#include <algorithm>
#include <utility>

#include "core/base/numbers.h"

namespace opserve {
namespace {

WindowNd ReadChecked(const Attributes& attrs, const Shape& input, const Shape& kernel) {
  const auto setting = [&](std::string_view name, size_t index, int64_t fallback) {
    const Ints& values = attrs.IntList(name);
    return values.empty() ? fallback : values[index];
  };
  WindowNd window;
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
int64_t SamePadding(const WindowAxis& axis) {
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

Shape SpatialDims(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

Shape BatchOf(int64_t batch, int64_t channels, const Shape& spatial) {
  Shape shape = spatial;
  shape.insert(shape.begin(), {batch, channels});
  return shape;
}

Ints Along(const WindowNd& window, int64_t WindowAxis::* member) {
  Ints values;
  for (const WindowAxis& axis : window) values.push_back(axis.*member);
  return values;
}

absl::Status ExpectLength(const Attributes& attrs, std::string_view name, size_t length) {
  const Ints& values = attrs.IntList(name);
  if (values.empty() || values.size() == length) return absl::OkStatus();
  return InvalidArgument("attribute ", Quote(name), " must hold ", length, " values, not ",
                         values.size());
}

absl::StatusOr<WindowNd> ReadWindowNd(const Attributes& attrs, const Shape& input,
                                      const Shape& kernel) {
  if (kernel.size() != input.size() || std::ranges::count(kernel, 0) > 0) {
    return InvalidArgument("the kernel's shape must be ", input.size(), " positive numbers, not ",
                           ToString(kernel));
  }
  if (const Ints& stated = attrs.IntList("kernel_shape"); !stated.empty() && stated != kernel) {
    return InvalidArgument("attribute 'kernel_shape' is ", ToString(stated),
                           ", but the filter's is ", ToString(kernel));
  }
  ABSL_RETURN_IF_ERROR(ExpectLength(attrs, "strides", input.size()));
  ABSL_RETURN_IF_ERROR(ExpectLength(attrs, "dilations", input.size()));
  ABSL_RETURN_IF_ERROR(ExpectLength(attrs, "pads", 2 * input.size()));
  return ReadChecked(attrs, input, kernel);
}

absl::StatusOr<WindowNd> SlideWindowNd(const Attributes& attrs, const Shape& input,
                                       const Shape& kernel, Overhanging overhanging) {
  const bool round_up = overhanging == Overhanging::kLastWindow;
  ABSL_ASSIGN_OR_RETURN(WindowNd window, ReadWindowNd(attrs, input, kernel));
  const std::string& auto_pad = attrs.String("auto_pad");
  for (WindowAxis& axis : window) {
    if (auto_pad != "NOTSET") {
      SplitPadding(axis, auto_pad == "VALID" ? 0 : SamePadding(axis), auto_pad == "SAME_UPPER");
    }
    const int64_t span = axis.padded() - axis.extent() + (round_up ? axis.stride - 1 : 0);
    if (span <= (overhanging == Overhanging::kOnlyWindow ? -axis.stride : -1)) {
      return InvalidArgument("the kernel spans ", axis.extent(), ", more than the padded input's ",
                             axis.padded());
    }
    axis.output = span / axis.stride + 1;
    if (round_up && (axis.output - 1) * axis.stride >= axis.input + axis.pad_before) --axis.output;
  }
  return window;
}

void SplitPadding(WindowAxis& axis, int64_t total, bool odd_cell_last) {
  total = std::max<int64_t>(total, 0);
  axis.pad_before = odd_cell_last ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
}

void WriteWindowNd(const WindowNd& window, Attributes& attrs) {
  Ints pads = Along(window, &WindowAxis::pad_before);
  for (const WindowAxis& axis : window) pads.push_back(axis.pad_after);
  attrs.Set("kernel_shape", Along(window, &WindowAxis::kernel));
  attrs.Set("strides", Along(window, &WindowAxis::stride));
  attrs.Set("dilations", Along(window, &WindowAxis::dilation));
  attrs.Set("pads", std::move(pads));
  attrs.Set("auto_pad", "NOTSET");
}

WindowNd WrittenWindowNd(const Attributes& attrs, const Shape& input, const Shape& output) {
  WindowNd window = ReadChecked(attrs, input, attrs.IntList("kernel_shape"));
  for (size_t i = 0; i < window.size(); ++i) window[i].output = output[i];
  return window;
}

Window AsPlanar(const WindowNd& window) {
  return {window.size() == 1 ? WindowAxis{.input = 1, .output = 1} : window[0], window.back()};
}

Attributes PlanarAttrs(const Window& window) {
  const auto& [down, across] = window;
  return {{"strides", Ints{down.stride, across.stride}},
          {"paddings", Ints{down.pad_before, down.pad_after, across.pad_before, across.pad_after}}};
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

WindowNd ResolveVolumeWindow(const Attributes& attrs, const Shape& volume, const Shape& kernel) {
  const std::string& algorithm = attrs.String("padding_algorithm");
  const Ints& paddings = attrs.IntList("paddings");
  const bool paired = paddings.size() == 6;
  const bool dilated = attrs.Find("dilations") != nullptr && algorithm != "SAME";
  WindowNd window(3);
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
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
