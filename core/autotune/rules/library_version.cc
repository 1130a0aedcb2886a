#include "core/autotune/rules/library_version.h"

#include <charconv>

#include "absl/strings/str_join.h"

namespace opserve {
namespace {

// Parses up to four numbers from the front of `text`, and removes them from it.
std::optional<LibraryVersion> Consume(std::string_view& text) {
  LibraryVersion version;
  size_t count = 0;
  for (; count < version.parts.size(); ++count) {
    if (count > 0 && !text.starts_with('.')) break;
    const std::string_view rest = text.substr(count > 0 ? 1 : 0);
    const auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), version.parts[count]);
    if (error != std::errc()) break;
    text = rest.substr(end - rest.data());
  }
  return count > 0 ? std::optional(version) : std::nullopt;
}

}  // namespace

std::optional<LibraryVersion> LibraryVersion::Parse(std::string_view text) {
  const std::optional<LibraryVersion> version = Consume(text);
  return text.empty() ? version : std::nullopt;
}

std::optional<LibraryVersion> LibraryVersion::ParsePrefix(std::string_view text) {
  return Consume(text);
}

std::string ToString(const LibraryVersion& version) { return absl::StrJoin(version.parts, "."); }

}  // namespace opserve
