#ifndef OPSERVE_CORE_BASE_PRINTABLE_H_
#define OPSERVE_CORE_BASE_PRINTABLE_H_

#include <string>
#include <string_view>

namespace opserve {

// A parser's error message as one short line of ASCII. Parsers repeat the bytes at fault, even a
// part of a character, and protobuf's for JSON puts in spaces at random.
std::string Printable(std::string_view message);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_PRINTABLE_H_
