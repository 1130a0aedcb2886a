#include "core/ops/window.h"

#include <algorithm>
#include <utility>

#include "core/base/numbers.h"

namespace opserve {
namespace {

template <typename List>
auto Read(const Attributes& attrs, const List& image, const List& paddings,
          std::array<int64_t, 2> kernel) {
  const bool dilated = attrs.Find("dilations") != nullptr;
  std::array<BasicWindowAxis<typename List::value_type>, 2> window;
  for (size_t i = 0; i < 2; ++i) {
    window[i] = {.input = image[2 + i],
                 .kernel = kernel[i],
                 .stride = attrs.IntList("strides")[i],
                 .dilation = dilated ? attrs.IntList("dilations")[i] : 1,
                 .pad_before = paddings[2 * i],
                 .pad_after = paddings[2 * i + 1]};
  }
  return window;
}

}  // namespace

AttrSpec PairAttr(std::string name, std::string doc) {
  return IntsAttr(std::move(name), std::move(doc))
      .Length({2})
      .GreaterThan(0)
      .AtMost(kMaxWindowSetting);
}

AttrSpec PaddingsAttr() {
  return IntsAttr("paddings", "[height, width] on both sides, or [top, bottom, left, right].")
      .Default(Ints{0, 0})
      .Length({2, 4})
      .AtLeast(0)
      .AtMost(kMaxWindowSetting);
}

AttrSpec PaddingAlgorithmAttr() {
  return StringAttr("padding_algorithm",
                    "EXPLICIT uses `paddings`. VALID pads nothing. SAME pads for an output of "
                    "ceil(input / stride) and resets dilations to 1.")
      .Default("EXPLICIT")
      .OneOf({"EXPLICIT", "VALID", "SAME"});
}

Window ReadWindow(const Attributes& attrs, const Shape& image, std::array<int64_t, 2> kernel) {
  return Read(attrs, image, attrs.IntList("paddings"), kernel);
}

SymbolicWindow ReadWindow(const Attributes& attrs, const Dims& image,
                          std::array<int64_t, 2> kernel) {
  return Read(attrs, image, attrs.SizeList("paddings"), kernel);
}

SymbolicWindow ResolveWindow(Attributes& attrs, const Dims& image, std::array<int64_t, 2> kernel) {
  const std::string algorithm = attrs.String("padding_algorithm");
  const Dims given = attrs.SizeList("paddings");
  Dims paddings = given.size() == 4 ? given : Dims{given[0], given[0], given[1], given[1]};
  if (algorithm == "VALID") paddings.assign(4, 0);
  if (algorithm == "SAME") {
    for (size_t i = 0; i < 2; ++i) {
      const Dim input = image[2 + i];
      const int64_t stride = attrs.IntList("strides")[i];
      const Dim total = Max((CeilDiv(input, stride) - 1) * stride + kernel[i] - input, 0);
      paddings[2 * i] = total / 2;
      paddings[2 * i + 1] = total - total / 2;
    }
    if (attrs.Find("dilations") != nullptr) attrs.Set("dilations", Ints{1, 1});
  }
  attrs.SetSizeList("paddings", paddings);
  attrs.Set("padding_algorithm", "EXPLICIT");
  return ReadWindow(attrs, image, kernel);
}

Window WithOutput(Window window, const Shape& output) {
  window[0].output = output[2];
  window[1].output = output[3];
  return window;
}

absl::Status CheckKernelFits(const SymbolicWindow& window) {
  const auto& [height, width] = window;
  if (height.extent() <= height.padded() && width.extent() <= width.padded()) {
    return absl::OkStatus();
  }
  return InvalidArgument("the kernel spans ", height.extent(), "x", width.extent(),
                         ", more than the padded input's ", height.padded(), "x", width.padded());
}

}  // namespace opserve
