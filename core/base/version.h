#ifndef OPSERVE_CORE_BASE_VERSION_H_
#define OPSERVE_CORE_BASE_VERSION_H_

#include <string_view>

namespace opserve {

std::string_view Version();

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_VERSION_H_
