#ifndef OPSERVE_CORE_OPS_CHANNELS_LAST_H_
#define OPSERVE_CORE_OPS_CHANNELS_LAST_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/graph/op_context.h"

// Kernels see images as [N,C,H,W] alone. An [N,H,W,C] tensor is the same bytes as an [N,C,H,W] one
// in the channels-last layout, so the transposes between them are views, and adjacent ones cancel.

namespace opserve {

inline constexpr std::array<int64_t, 4> kNhwcToNchw = {0, 3, 1, 2};
inline constexpr std::array<int64_t, 4> kNchwToNhwc = {0, 2, 3, 1};

// "NCHW" (also spelled "AnyLayout") or "NHWC".
AttrSpec ImageFormatAttr(std::string name);

// Makes a rule for [N,C,H,W] images in `slot` serve both values of the attribute `format`.
ShapeRule InEitherFormat(std::string slot, std::string format, ShapeRule rule);

// Completes the shape rule of an elementwise op whose `slots` have the rank of `shape`. After an
// NHWC image op it works on the [N,C,H,W] view, so that it can fuse with that op.
void FinishPointwise(OpContext& op, std::initializer_list<std::string_view> slots,
                     const Dims& shape, const Pointwise& step);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_CHANNELS_LAST_H_
