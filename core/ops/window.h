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
template <typename Size>
struct BasicWindowAxis {
  Size input = 0;
  Size output = 0;
  Size kernel = 1;
  Size stride = 1;
  Size dilation = 1;
  Size pad_before = 0;
  Size pad_after = 0;

  Size extent() const { return (kernel - 1) * dilation + 1; }
  Size padded() const { return input + pad_before + pad_after; }
};

// Kernels use the first, and shape rules the second.
using WindowAxis = BasicWindowAxis<int64_t>;
using SymbolicAxis = BasicWindowAxis<Dim>;

// Height, then width.
using Window = std::array<WindowAxis, 2>;
using SymbolicWindow = std::array<SymbolicAxis, 2>;

AttrSpec PairAttr(std::string name, std::string doc);
AttrSpec PaddingsAttr();
AttrSpec PaddingAlgorithmAttr();

// Reads strides, dilations and four explicit paddings. `output` is left at 0.
Window ReadWindow(const Attributes& attrs, const Shape& image, std::array<int64_t, 2> kernel);
SymbolicWindow ReadWindow(const Attributes& attrs, const Dims& image,
                          std::array<int64_t, 2> kernel);

// Rewrites the attributes to four explicit paddings and reads the window.
SymbolicWindow ResolveWindow(Attributes& attrs, const Dims& image, std::array<int64_t, 2> kernel);

// Fills in the size of the output, given the shape of an output image.
Window WithOutput(Window window, const Shape& output);

// Refuses a kernel that is larger than the padded input.
absl::Status CheckKernelFits(const SymbolicWindow& window);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_WINDOW_H_
