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
using SymbolicWindowNd = std::vector<SymbolicAxis>;

// An attribute that lists window settings of at least `least`, and is empty by default.
AttrSpec SettingsAttr(std::string name, std::string doc, int64_t least = 1);

// The same for sizes of dimensions, which may be larger.
AttrSpec SizesAttr(std::string name, std::string doc, int64_t least = 1);

// Adds kernel_shape, strides, dilations, pads and auto_pad.
OpSchema WithWindowAttrs(OpSchema schema);

// The dimensions after the batch and the channels, and the reverse.
template <typename List>
List SpatialDims(const List& shape) {
  return List(shape.begin() + 2, shape.end());
}
Dims BatchOf(Dim batch, Dim channels, const Dims& spatial);

// One member of each axis, such as the kernel's size.
Dims Along(const SymbolicWindowNd& window, Dim SymbolicAxis::* member);

// Refuses a list attribute that is neither empty nor of this length.
absl::Status ExpectLength(const Attributes& attrs, std::string_view name, size_t length);

// Reads the window as it is written: auto_pad is not applied and `output` is left at 0.
absl::StatusOr<SymbolicWindowNd> ReadWindowNd(const Attributes& attrs, const Dims& input,
                                              const Dims& kernel);

// Which window may overhang the padded input, by less than a stride.
enum class Overhanging : uint8_t {
  kNone,
  kOnlyWindow,  // As in ONNX Runtime's pooling, which divides toward zero.
  kLastWindow,  // Unless it starts past the input.
};

// Also applies auto_pad and fills in `output`.
absl::StatusOr<SymbolicWindowNd> SlideWindowNd(const Attributes& attrs, const Dims& input,
                                               const Dims& kernel,
                                               Overhanging overhanging = Overhanging::kNone);

// Shares `total` cells of padding between the two ends.
void SplitPadding(SymbolicAxis& axis, Dim total, bool odd_cell_last);

// Writes the window as explicit attributes.
void WriteWindowNd(const SymbolicWindowNd& window, Attributes& attrs);

// For kernels: the window that WriteWindowNd wrote, with these sizes of output.
WindowNd WrittenWindowNd(const Attributes& attrs, const Shape& input, const Shape& output);

// These turn a window of one or two axes into a 2-D one, and that into the attributes of a 2-D op.
SymbolicWindow AsPlanar(const SymbolicWindowNd& window);
Attributes PlanarAttrs(const SymbolicWindow& window);

// For Paddle's 3-D ops: an attribute of three steps, `strides` and `paddings`, and the window that
// these give with `padding_algorithm` and any `dilations`. `output` is left at 0.
AttrSpec TripleAttr(std::string name, std::string doc);
OpSchema WithVolumeAttrs(OpSchema schema);
SymbolicWindowNd ResolveVolumeWindow(const Attributes& attrs, const Dims& volume,
                                     const Dims& kernel);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_WINDOW_ND_H_
