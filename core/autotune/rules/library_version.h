#ifndef OPSERVE_CORE_AUTOTUNE_RULES_LIBRARY_VERSION_H_
#define OPSERVE_CORE_AUTOTUNE_RULES_LIBRARY_VERSION_H_

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace opserve {

// MAJOR.MINOR.PATCH.BUILD. Parts that are left out are 0.
struct LibraryVersion {
  std::array<uint32_t, 4> parts{};

  // Takes one to four numbers with dots between them, and nothing else.
  static std::optional<LibraryVersion> Parse(std::string_view text);
  // Reads the version that a provider's own text starts with, such as "3.13.4-rc".
  static std::optional<LibraryVersion> ParsePrefix(std::string_view text);

  auto operator<=>(const LibraryVersion&) const = default;
};

std::string ToString(const LibraryVersion& version);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_RULES_LIBRARY_VERSION_H_
