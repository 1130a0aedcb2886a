#ifndef OPSERVE_CORE_GRAPH_BOOKKEEPING_H_
#define OPSERVE_CORE_GRAPH_BOOKKEEPING_H_

#include <string_view>

#include "core/graph/attribute.h"

namespace opserve {

// Whether Paddle writes this attribute for its own tools or backends, with no effect on results.
bool IsBookkeeping(std::string_view name);

// Whether a bookkeeping attribute turns on a fusion or a quantisation of one of Paddle's backends,
// which does change results.
bool SwitchesOnFusion(std::string_view name, const Attribute& value);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_BOOKKEEPING_H_
