#ifndef OPSERVE_CORE_OPS_WINDOW_H_
#define OPSERVE_CORE_OPS_WINDOW_H_

#include <array>
#include <cstdint>
#include <string>

#include "core/base/status.h"
#include "core/graph/op_context.h"

// The sliding window that convolution and pooling share.

namespace opserve {

// Keeps all window arithmetic far from overflow.
inline constexpr int64_t kMaxWindowSetting = 1 << 16;

// One of an image's two dimensions.
struct WindowAxis {
  int64_t input = 0;
  int64_t output = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  int64_t padded() const { return input + pad_before + pad_after; }
};

// Height, then width.
using Window = std::array<WindowAxis, 2>;

AttrSpec PairAttr(std::string name, std::string doc);
AttrSpec PaddingsAttr();
AttrSpec PaddingAlgorithmAttr();

// Reads strides, dilations and four explicit paddings. `output` is left at 0.
Window ReadWindow(const Attributes& attrs, const Shape& image, std::array<int64_t, 2> kernel);

// Rewrites the attributes to four explicit paddings and reads the window.
Window ResolveWindow(Attributes& attrs, const Shape& image, std::array<int64_t, 2> kernel);

// Fills in the size of the output, given the shape of an output image.
Window WithOutput(Window window, const Shape& output);

// Refuses a kernel that is larger than the padded input.
absl::Status CheckKernelFits(const Window& window);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_WINDOW_H_
