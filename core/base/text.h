#ifndef OPSERVE_CORE_BASE_TEXT_H_
#define OPSERVE_CORE_BASE_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace opserve {

// Whether protobuf would accept the bytes as a string: no overlong forms, no surrogates, and
// nothing above U+10FFFF.
bool IsUtf8(std::string_view bytes);

// INVALID_ARGUMENT unless IsUtf8. A model file may use any bytes as a name, but the responses that
// repeat the name must be UTF-8.
absl::Status CheckUtf8(std::string_view bytes);

struct DecodedText {
  // Has no byte order mark, and every line break in it is "\n".
  std::string text;
  // True for bytes that hold a NUL, as UTF-16 files and most binary files do. A caller whose parser
  // would give a confusing error for those should refuse them itself.
  bool is_binary = false;
};

// Turns the bytes of a file that a person wrote into text, whichever editor saved it. Bytes that
// are not UTF-8 pass through, so that a Latin-1 comment does not make a file unreadable.
DecodedText DecodeText(std::string_view bytes);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_TEXT_H_
