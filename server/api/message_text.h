#ifndef OPSERVE_SERVER_API_MESSAGE_TEXT_H_
#define OPSERVE_SERVER_API_MESSAGE_TEXT_H_

#include <string>

#include "absl/strings/escaping.h"
#include "core/base/text.h"

namespace opserve {

// A file's name may hold any bytes, but a message's strings are UTF-8.
inline std::string AsText(const std::string& bytes) {
  return IsUtf8(bytes) ? bytes : absl::CHexEscape(bytes);
}

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_MESSAGE_TEXT_H_
