#ifndef OPSERVE_CORE_OPS_FUSED_H_
#define OPSERVE_CORE_OPS_FUSED_H_

#include <array>
#include <string_view>
#include <utility>

#include "core/base/status.h"
#include "core/graph/op_registry.h"
#include "core/graph/pointwise.h"

// Fused ops, which the compiler's rewrites put in place of groups of other ops.

namespace opserve {

// The values of channel_gate's attribute "activation", and their steps.
inline constexpr std::array<std::pair<std::string_view, Pointwise>, 4> kGateActivations = {{
    {"relu", {Pointwise::Kind::kRelu}},
    {"relu6", {Pointwise::Kind::kClip, 0, 6}},
    {"swish", {Pointwise::Kind::kSwish}},
    {"hard_swish", {Pointwise::Kind::kHardSwish, 1.0 / 6, 0.5}},
}};

Pointwise GateActivation(const Attributes& attrs);

// Where rotary_embedding finds, in Cos and Sin, the numbers for a row of X.
int64_t AngleOffset(const Shape& x, const Shape& angles, int64_t row);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_FUSED_H_
