#ifndef OPSERVE_CORE_OPS_PADDING_H_
#define OPSERVE_CORE_OPS_PADDING_H_

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/base/status.h"
#include "core/graph/op_registry.h"

namespace opserve {

enum class PadMode : uint8_t { kConstant, kReflect, kReplicate, kCircular };

// A pad problem has the attributes "mode" and "before", the padding in front of each axis, and
// the constant as its second input.
PadMode PadModeFromName(std::string_view name);

// Which of `size` elements appears at `position`, counted from the first; -1 for the constant.
inline int64_t PadSource(PadMode mode, int64_t position, int64_t size) {
  if (position >= 0 && position < size) return position;
  if (mode == PadMode::kConstant) return -1;
  if (mode == PadMode::kReplicate || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == PadMode::kCircular ? size : 2 * (size - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_PADDING_H_
