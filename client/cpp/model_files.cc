#include "client/cpp/model_files.h"

#include <algorithm>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace opserve::client {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWeightsSuffix = ".pdiparams";

// An empty `stem` matches any. Case is ignored, but an exact match comes first.
std::vector<fs::path> Matching(const fs::path& folder, const std::string& stem,
                               std::string_view suffix) {
  std::vector<fs::path> found;
  std::error_code unreadable;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(folder.empty() ? "." : folder, unreadable)) {
    const fs::path& file = entry.path();
    if (absl::EqualsIgnoreCase(file.extension().string(), suffix) &&
        (stem.empty() || absl::EqualsIgnoreCase(file.stem().string(), stem))) {
      found.push_back(file);
    }
  }
  std::ranges::sort(found, {},
                    [&](const fs::path& file) { return std::pair(file.stem() != stem, file); });
  return found;
}

// The server judges the format. The suffixes only tell a program from its weights.
absl::StatusOr<fs::path> FindProgram(const fs::path& folder, const std::string& stem) {
  for (const char* suffix : {".pdmodel", ".json", ".onnx"}) {
    const std::vector<fs::path> found = Matching(folder, stem, suffix);
    if (found.size() == 1) return found[0];
    if (found.empty()) continue;
    std::string names;
    for (const fs::path& file : found) {
      absl::StrAppend(&names, names.empty() ? "" : ", ", file.filename().string());
    }
    return absl::InvalidArgumentError(
        absl::StrCat("'", folder.string(), "' holds several models; name one of ", names));
  }
  return absl::InvalidArgumentError(absl::StrCat("'", folder.string(), "' holds no model such as ",
                                                 stem.empty() ? "inference" : stem, ".pdmodel"));
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> FindModelFiles(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(path, error)) {
    return absl::NotFoundError("there is no file or folder '" + path.string() + "'");
  }
  fs::path program = path;
  if (fs::is_directory(path, error)) {
    ABSL_ASSIGN_OR_RETURN(program, FindProgram(path, ""));
  } else if (absl::EqualsIgnoreCase(path.extension().string(), kWeightsSuffix)) {
    ABSL_ASSIGN_OR_RETURN(program, FindProgram(path.parent_path(), path.stem()));
  }
  std::vector<fs::path> files = Matching(program.parent_path(), program.stem(), kWeightsSuffix);
  files.resize(std::min<size_t>(files.size(), 1));
  files.insert(files.begin(), program);
  return files;
}

}  // namespace opserve::client
