#include "client/cpp/model_files.h"

#include <algorithm>
#include <fstream>
#include <set>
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

// The server detects the format. Here the suffixes only tell a program from its weights.
absl::StatusOr<fs::path> FindProgram(const fs::path& folder, const std::string& stem) {
  std::error_code error;
  if (stem.empty() && fs::exists(folder / "__model__", error)) return folder / "__model__";
  for (const std::string_view suffix : {".pdmodel", ".json", ".onnx"}) {
    std::vector<fs::path> found = Matching(folder, stem, suffix);
    // Other JSON files often lie beside a model.
    std::erase_if(found,
                  [&](const fs::path& file) { return suffix == ".json" && !IsPirProgram(file); });
    if (found.size() == 1) return found[0];
    if (found.empty()) continue;
    std::string names;
    for (const fs::path& file : found) {
      absl::StrAppend(&names, names.empty() ? "" : ", ", file.filename().string());
    }
    return absl::InvalidArgumentError(
        absl::StrCat("'", folder.string(), "' holds several models; name one of ", names));
  }
  for (const std::string_view suffix : {".pdparams", ".pt", ".pth", ".ckpt", ".safetensors"}) {
    if (const std::vector<fs::path> found = Matching(folder, stem, suffix); !found.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", found[0].string(),
                       "' is a training checkpoint, not a model; export it with paddle.jit.save or "
                       "torch.onnx.export"));
    }
  }
  return absl::InvalidArgumentError(absl::StrCat("'", folder.string(), "' holds no model such as ",
                                                 stem.empty() ? "inference" : stem, ".pdmodel"));
}

// Returns the strings that follow `tag` in a protobuf file. A byte search needs no schema, and a
// false match is harmless, because it names no file.
std::set<std::string> StringsAfter(const fs::path& path, const std::string& tag) {
  constexpr size_t kBlock = 1 << 20;
  constexpr size_t kLongest = 1024;
  std::set<std::string> found;
  std::ifstream file(path, std::ios::binary);
  for (std::string text(2 * kLongest, '\0'); file; text.erase(0, text.size() - 2 * kLongest)) {
    text.resize(2 * kLongest + kBlock);
    file.read(&text[2 * kLongest], kBlock);
    for (size_t at = text.find(tag); at < text.size() - kLongest; at = text.find(tag, at + 1)) {
      size_t start = at + tag.size();
      size_t length = static_cast<uint8_t>(text[start++]);
      if (length >= 0x80) length += (static_cast<uint8_t>(text[start++]) - 1) * 0x80;
      if (length < kLongest && start + length <= text.size())
        found.insert(text.substr(start, length));
    }
  }
  return found;
}

// The files that the program names: ONNX's external data, or Paddle's variables.
std::vector<fs::path> NamedFiles(const fs::path& program, bool onnx) {
  std::vector<fs::path> files;
  for (const std::string& name : StringsAfter(program, onnx ? "\x0a\x08location\x12" : "\x0a")) {
    const fs::path relative = fs::path(name).lexically_normal();
    if (name.find('\0') != name.npos || relative.empty() || relative.is_absolute() ||
        *relative.begin() == "..")
      continue;
    std::error_code error;
    const fs::path file = program.parent_path() / relative;
    if (fs::is_regular_file(file, error) && std::ranges::count(files, file) == 0)
      files.push_back(file);
  }
  return files;
}

std::vector<fs::path> WeightsOf(const fs::path& program) {
  if (absl::EqualsIgnoreCase(program.extension().string(), ".onnx"))
    return NamedFiles(program, true);
  const std::vector<fs::path> combined =
      Matching(program.parent_path(), program.stem(), kWeightsSuffix);
  if (!combined.empty()) return {combined[0]};
  for (const char* name : {"__params__", "params"}) {
    std::error_code error;
    if (fs::is_regular_file(program.parent_path() / name, error))
      return {program.parent_path() / name};
  }
  return NamedFiles(program, false);
}

}  // namespace

bool IsPirProgram(const fs::path& path) {
  std::string start(4096, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  // A damaged program is recognised by its weights file, so that the server can report the damage.
  return absl::StrContains(start, "\"base_code\"") ||
         !Matching(path.parent_path(), path.stem(), kWeightsSuffix).empty();
}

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
  std::vector<fs::path> files = WeightsOf(program);
  files.insert(files.begin(), program);
  return files;
}

}  // namespace opserve::client
