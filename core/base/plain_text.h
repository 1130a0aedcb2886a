#ifndef OPSERVE_CORE_BASE_PLAIN_TEXT_H_
#define OPSERVE_CORE_BASE_PLAIN_TEXT_H_

#include <string>
#include <string_view>

namespace opserve {

// What any editor saved, without its byte order mark, and with "\n" for each end of line.
std::string PlainText(std::string_view saved);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_PLAIN_TEXT_H_
