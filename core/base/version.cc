#include "core/base/version.h"

namespace opserve {

std::string_view Version() { return OPSERVE_VERSION; }

}  // namespace opserve
