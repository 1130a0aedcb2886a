#ifndef OPSERVE_CORE_OPS_WINDOW_ND_H_
#define OPSERVE_CORE_OPS_WINDOW_ND_H_

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/graph/op_context.h"
#include "core/ops/window.h"

// Sliding windows over any number of dimensions, with ONNX's attributes unless noted.

namespace opserve {

using WindowNd = std::vector<WindowAxis>;

// An attribute that lists window settings of at least `least`, and is empty by default.
AttrSpec SettingsAttr(std::string name, std::string doc, int64_t least = 1);

// The same for sizes of dimensions, which may be larger.
AttrSpec SizesAttr(std::string name, std::string doc, int64_t least = 1);

// Adds kernel_shape, strides, dilations, pads and auto_pad.
OpSchema WithWindowAttrs(OpSchema schema);

// The dimensions after the batch and the channels, and the reverse.
Shape SpatialDims(const Shape& shape);
Shape BatchOf(int64_t batch, int64_t channels, const Shape& spatial);

// One member of each axis, such as the kernel's size.
Ints Along(const WindowNd& window, int64_t WindowAxis::* member);

// Refuses a list attribute that is neither empty nor of this length.
absl::Status ExpectLength(const Attributes& attrs, std::string_view name, size_t length);

// Reads the window as it is written: auto_pad is not applied and `output` is left at 0.
absl::StatusOr<WindowNd> ReadWindowNd(const Attributes& attrs, const Shape& input,
                                      const Shape& kernel);

// Which window may overhang the padded input, by less than a stride.
enum class Overhanging : uint8_t {
  kNone,
  kOnlyWindow,  // As in ONNX Runtime's pooling, which divides toward zero.
  kLastWindow,  // Unless it starts past the input.
};

// Also applies auto_pad and fills in `output`.
absl::StatusOr<WindowNd> SlideWindowNd(const Attributes& attrs, const Shape& input,
                                       const Shape& kernel,
                                       Overhanging overhanging = Overhanging::kNone);

// Shares `total` cells of padding between the two ends.
void SplitPadding(WindowAxis& axis, int64_t total, bool odd_cell_last);

// Writes the window as explicit attributes.
void WriteWindowNd(const WindowNd& window, Attributes& attrs);

// For kernels: the window that WriteWindowNd wrote, with these sizes of output.
WindowNd WrittenWindowNd(const Attributes& attrs, const Shape& input, const Shape& output);

// These turn a window of one or two axes into a 2-D one, and that into the attributes of a 2-D op.
Window AsPlanar(const WindowNd& window);
Attributes PlanarAttrs(const Window& window);

// For Paddle's 3-D ops: an attribute of three steps, `strides` and `paddings`, and the window that
// these give with `padding_algorithm` and any `dilations`. `output` is left at 0.
AttrSpec TripleAttr(std::string name, std::string doc);
OpSchema WithVolumeAttrs(OpSchema schema);
WindowNd ResolveVolumeWindow(const Attributes& attrs, const Shape& volume, const Shape& kernel);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_WINDOW_ND_H_
