#ifndef OPSERVE_CORE_BASE_PRINTABLE_H_
#define OPSERVE_CORE_BASE_PRINTABLE_H_

#include <string>
#include <string_view>

namespace opserve {

// Turns a parser's error message into one short line of ASCII. Parsers quote the offending bytes,
// which may be half a character, and protobuf's JSON parser inserts spaces at random.
std::string Printable(std::string_view message);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_PRINTABLE_H_
