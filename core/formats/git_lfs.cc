#include "core/formats/git_lfs.h"

namespace opserve {

absl::Status CheckNoLfsPointer(std::span<const ModelFile> files) {
  for (const ModelFile& file : files) {
    if (!file.bytes.starts_with("version https://git-lfs")) continue;
    return InvalidArgument(Quote(file.name), " is a Git LFS pointer; run `git lfs pull`");
  }
  return absl::OkStatus();
}

}  // namespace opserve
