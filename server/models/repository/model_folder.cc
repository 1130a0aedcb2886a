#include "server/models/repository/model_folder.h"

#include <google/protobuf/text_format.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "client/cpp/model_files.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "server/models/model_source.h"
#include "server/models/model_table.h"

namespace opserve {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::vector<fs::path>> VisibleIn(const fs::path& parent) {
  std::error_code error;
  std::vector<fs::path> paths;
  for (fs::directory_iterator entry(parent, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) paths.push_back(entry->path());
  }
  if (error) {
    return NotFound("cannot read the folder ", Quote(parent.string()), ": ", error.message());
  }
  std::ranges::sort(paths);
  return paths;
}

bool IsFolder(const fs::path& path) {
  std::error_code broken_link;
  return fs::is_directory(path, broken_link);
}

// Links are followed, so `depth` also ends a cycle of them.
void AppendStamp(const fs::path& path, int depth, std::string& text) {
  absl::StrAppend(&text, path.string(), "\n");
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return;
  if (!S_ISDIR(file.st_mode)) {
    // A copy may keep a file's size and its time of modification, but not its time of change.
    absl::StrAppend(&text, file.st_size, " ", file.st_mtim.tv_sec, " ", file.st_mtim.tv_nsec, " ",
                    file.st_ctim.tv_sec, " ", file.st_ctim.tv_nsec, "\n");
  } else if (depth > 0) {
    for (const fs::path& inner : VisibleIn(path).value_or(std::vector<fs::path>())) {
      AppendStamp(inner, depth - 1, text);
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> FoldersIn(const fs::path& parent) {
  ABSL_ASSIGN_OR_RETURN(std::vector<fs::path> paths, VisibleIn(parent));
  std::erase_if(paths, std::not_fn(IsFolder));
  return paths;
}

uint64_t StampOf(const fs::path& path) {
  constexpr int kDepth = 4;
  std::string text;
  AppendStamp(path, kDepth, text);
  return Checksum(text);
}

absl::StatusOr<ModelFolder> ModelFolder::Open(fs::path path, const std::string& config_json) {
  ABSL_RETURN_IF_ERROR(CheckUtf8(path.filename().string()));
  ABSL_RETURN_IF_ERROR(CheckModelName(path.filename()));
  ModelFolder folder;
  folder.path_ = std::move(path);
  ABSL_ASSIGN_OR_RETURN(folder.config_, config_json.empty() ? ReadConfigFile(folder.path_)
                                                            : ParseConfigJson(config_json));
  ABSL_RETURN_IF_ERROR(folder.FindVersions());
  ABSL_RETURN_IF_ERROR(folder.ApplyPolicy());
  return folder;
}

absl::Status ModelFolder::FindVersions() {
  ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> folders, FoldersIn(path_));
  for (const fs::path& folder : folders) {
    const std::string name = folder.filename();
    if (name == "warmup") continue;
    int64_t version = 0;
    if (!std::ranges::all_of(name, absl::ascii_isdigit) || !absl::SimpleAtoi(name, &version)) {
      spdlog::warn("{} is ignored: a version's folder is named by a number",
                   Quote(folder.string()));
    } else if (name.size() > 1 && name.starts_with('0')) {
      spdlog::warn("{} is ignored, as in Triton: a version's number has no leading zero",
                   Quote(folder.string()));
    } else {
      folders_.emplace(version, folder);
    }
  }
  if (!folders_.empty()) return absl::OkStatus();
  return InvalidArgument(Quote(path_.string()), " has no version's folder, such as ",
                         Quote((path_ / "1").string()));
}

absl::Status ModelFolder::ApplyPolicy() {
  const inference::ModelVersionPolicy& policy = config_.settings.version_policy();
  for (const int64_t version : folders_ | std::views::keys | std::views::reverse) {
    if (!policy.has_all() && !policy.has_specific() &&
        wanted_.size() == (policy.has_latest() ? policy.latest().num_versions() : 1)) {
      break;
    }
    if (!policy.has_specific() || std::ranges::count(policy.specific().versions(), version) > 0) {
      wanted_.push_back(version);
    }
  }
  for (const int64_t version : policy.specific().versions()) {
    if (folders_.contains(version)) continue;
    spdlog::warn("{} has no folder for version {} of its version_policy", Quote(path_.string()),
                 version);
  }
  if (!wanted_.empty()) return absl::OkStatus();
  return config_.locations.WithLocation(
      "version_policy",
      InvalidArgument("version_policy takes none of the versions in ", Quote(path_.string())));
}

uint64_t ModelFolder::StampOfVersion(int64_t version) const {
  // Unlike the wire format, the text has its maps in order.
  std::string text;
  static_cast<void>(google::protobuf::TextFormat::PrintToString(config_.settings, &text));
  absl::StrAppend(&text, config_.strict_shapes, " ", config_.max_error, " ",
                  StampOf(folders_.at(version)));
  for (const inference::ModelOutput& output : config_.settings.output()) {
    const absl::StatusOr<fs::path> labels = PathInside(path_, output.label_filename(), "");
    if (labels.ok()) absl::StrAppend(&text, " ", StampOf(*labels));
  }
  return Checksum(text);
}

absl::StatusOr<std::vector<fs::path>> ModelFolder::FilesOf(int64_t version) const {
  const fs::path& folder = folders_.at(version);
  if (const std::string& name = config_.settings.default_model_filename(); !name.empty()) {
    ABSL_ASSIGN_OR_RETURN(const fs::path named, PathInside(folder, name, "default_model_filename"));
    return client::FindModelFiles(named);
  }
  // Triton's name for a model, which may also be a folder that holds one with its weights.
  const fs::path usual = folder / "model.onnx";
  if (IsFolder(usual)) return client::FindModelFiles(usual);
  const bool wants_onnx = config_.settings.backend() == "onnxruntime" ||
                          config_.settings.platform() == "onnxruntime_onnx";
  std::error_code error;
  const bool has_usual = fs::exists(usual, error);
  if (has_usual && wants_onnx) return client::FindModelFiles(usual);
  absl::StatusOr<std::vector<fs::path>> found = client::FindModelFiles(folder);
  return has_usual && !found.ok() ? client::FindModelFiles(usual) : found;
}

absl::Status ModelFolder::Read(int64_t version, const Platform& platform,
                               LoadedModel& loaded) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, FilesOf(version));
  ModelSource source{v1::Graph::default_instance()};
  std::vector<Buffer> buffers;
  for (const fs::path& path : paths) {
    std::error_code error;
    const size_t size = fs::file_size(path, error);
    if (error) return InvalidArgument("cannot read ", Quote(path.string()), ": ", error.message());
    ABSL_ASSIGN_OR_RETURN(buffers.emplace_back(),
                          platform.allocator().Allocate(size, "file " + Quote(path.string())));
    char* const bytes = reinterpret_cast<char*>(buffers.back().get());
    if (!std::ifstream(path, std::ios::binary).read(bytes, static_cast<std::streamsize>(size))) {
      return InvalidArgument("cannot read ", Quote(path.string()));
    }
    source.files.push_back({path.lexically_proximate(paths[0].parent_path()), {bytes, size}});
  }
  ABSL_ASSIGN_OR_RETURN(loaded.model, source.HashAndImport(platform, config_.strict_shapes));
  ABSL_ASSIGN_OR_RETURN(loaded.summary, source.Summarize(platform));
  return absl::OkStatus();
}

}  // namespace opserve
