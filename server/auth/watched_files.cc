#include "server/auth/watched_files.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "core/base/exceptions.h"
#include "core/base/periodic_task.h"

namespace opserve {
namespace {

absl::StatusOr<std::string> ReadText(const std::string& path) {
  constexpr size_t kMaxBytes = 4 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 4096> piece{}; file && text.size() <= kMaxBytes;) {
    file.read(piece.data(), piece.size());
    text.append(piece.data(), file.gcount());
  }
  if (!file.is_open() || file.bad()) return absl::ErrnoToStatus(errno, "cannot read it");
  if (text.size() > kMaxBytes) return InvalidArgument("it is larger than ", kMaxBytes, " bytes");
  return text;
}

// A pipe, for example, can be read only once.
bool CanBeReadAgain(const WatchedFiles::File& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file.path, ignored);
}

}  // namespace

absl::StatusOr<std::unique_ptr<WatchedFiles>> WatchedFiles::Start(std::vector<File> files,
                                                                  Apply apply) {
  std::unique_ptr<WatchedFiles> watched(new WatchedFiles(std::move(files), std::move(apply)));
  ABSL_ASSIGN_OR_RETURN(watched->seen_, watched->Read());
  ABSL_RETURN_IF_ERROR(watched->apply_(*watched->seen_));
  if (std::ranges::all_of(watched->files_, CanBeReadAgain)) {
    watched->thread_ =
        RepeatEvery(std::chrono::seconds(1), [self = watched.get()](const auto&) { self->Poll(); });
  }
  return watched;
}

absl::StatusOr<WatchedFiles::Texts> WatchedFiles::Read() const {
  Texts texts;
  for (const File& file : files_) {
    absl::StatusOr<std::string> text = ReadText(file.path);
    if (!text.ok()) return WithContext(text.status(), file.Describe());
    texts.push_back(*std::move(text));
  }
  return texts;
}

void WatchedFiles::Poll() {
  absl::StatusOr<Texts> now = CatchExceptions([&] { return Read(); });
  if (now == seen_) return;
  seen_ = std::move(now);
  const absl::Status status =
      seen_.ok() ? CatchExceptions([&] { return apply_(*seen_); }) : seen_.status();
  in_force_ = status.ok();
  if (!status.ok()) spdlog::error("{}; what was read before stays in force", status.message());
}

}  // namespace opserve
