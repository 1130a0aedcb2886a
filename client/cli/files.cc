#include "client/cli/files.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

namespace opserve::cli {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (file != nullptr && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (file != nullptr && std::ferror(file.get()) == 0) return bytes;
  return absl::ErrnoToStatus(errno, "cannot read " + Quote(path));
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  const File file(std::fopen(path.c_str(), "wb"), std::fclose);
  if (file != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
      std::fflush(file.get()) == 0) {
    return absl::OkStatus();
  }
  return absl::ErrnoToStatus(errno, "cannot write " + Quote(path));
}

}  // namespace opserve::cli
