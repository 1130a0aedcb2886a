#include "server/model_repository.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "client/cpp/model_files.h"
#include "core/base/exceptions.h"
#include "core/base/numbers.h"
#include "core/base/stopwatch.h"
#include "server/model_source.h"
#include "server/model_table.h"

namespace opserve {
namespace {

namespace fs = std::filesystem;

// By name, without hidden ones.
absl::StatusOr<std::vector<fs::path>> FoldersIn(const fs::path& parent) {
  std::error_code error;
  std::vector<fs::path> folders;
  for (fs::directory_iterator entry(parent, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code broken_link;
    if (entry->is_directory(broken_link) && !entry->path().filename().string().starts_with('.')) {
      folders.push_back(entry->path());
    }
  }
  if (error)
    return NotFound("cannot read the folder ", Quote(parent.string()), ": ", error.message());
  std::ranges::sort(folders);
  return folders;
}

absl::StatusOr<std::map<int64_t, fs::path>> VersionsIn(const fs::path& model) {
  ABSL_RETURN_IF_ERROR(CheckModelName(model.filename()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> folders, FoldersIn(model));
  std::map<int64_t, fs::path> versions;
  for (const fs::path& folder : folders) {
    const std::string name = folder.filename();
    int64_t version = 0;
    if (!std::ranges::all_of(name, absl::ascii_isdigit) || !absl::SimpleAtoi(name, &version)) {
      spdlog::warn("{} is ignored: a version's folder is named by a number",
                   Quote(folder.string()));
    } else if (!versions.emplace(version, folder).second) {
      return InvalidArgument(Quote(model.string()), " has two folders for version ", version);
    }
  }
  if (versions.empty()) {
    return InvalidArgument(Quote(model.string()), " has no version's folder, such as ",
                           Quote((model / "1").string()));
  }
  return versions;
}

absl::StatusOr<std::shared_ptr<const Model>> ReadModel(const fs::path& folder,
                                                       const Platform& platform) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, client::FindModelFiles(folder));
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
  return source.HashAndImport(platform);
}

class Loader {
 public:
  Loader(const Platform& platform, Engine& engine, ModelTable& models, RunControl& control)
      : platform_(platform), engine_(engine), models_(models), control_(control) {}

  absl::Status LoadModel(const fs::path& folder) {
    const std::string name = folder.filename();
    const absl::StatusOr<std::map<int64_t, fs::path>> versions = VersionsIn(folder);
    if (!versions.ok()) {
      Refuse({name}, versions.status());
      return absl::OkStatus();
    }
    // The newest first, in case memory runs out.
    for (auto version = versions->rbegin(); version != versions->rend(); ++version) {
      Strings names = {VersionedName(name, version->first)};
      if (version == versions->rbegin()) names.push_back(name);
      ABSL_RETURN_IF_ERROR(LoadVersion(names, version->first, version->second));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status LoadVersion(const Strings& names, int64_t version, const fs::path& folder) {
    control_.poll();
    ABSL_RETURN_IF_ERROR(control_.cancellation.Check());
    const Stopwatch watch;
    absl::StatusOr<std::shared_ptr<const Model>> read =
        CatchExceptions([&] { return ReadModel(folder, platform_); });
    if (!read.ok()) {
      Refuse(names, read.status());
      return absl::OkStatus();
    }
    const double read_seconds = watch.seconds();
    std::shared_ptr<const Model> model = models_.FindResident((*read)->handle());
    if (model == nullptr) model = *std::move(read);
    ABSL_ASSIGN_OR_RETURN(const size_t shapes, engine_.Warm(*model, control_));
    for (const std::string& name : names) {
      ABSL_RETURN_IF_ERROR(models_.Load({.model = model, .name = name, .version = version}));
    }
    spdlog::info("loaded model {} {}: {} in {:.3f} s, and {} hot shapes in {:.3f} s",
                 Quote(names.front()), model->handle(), FormatBytes(model->bytes()), read_seconds,
                 shapes, watch.seconds() - read_seconds);
    return absl::OkStatus();
  }

  void Refuse(const Strings& names, const absl::Status& status) {
    spdlog::error("model {} does not load: {}", Quote(names.front()), status.message());
    for (const std::string& name : names) models_.ExplainAbsence(name, status);
  }

  const Platform& platform_;
  Engine& engine_;
  ModelTable& models_;
  RunControl& control_;
};

}  // namespace

absl::Status LoadModelRepository(const std::string& root, const Platform& platform, Engine& engine,
                                 ModelTable& models, RunControl& control) {
  const absl::StatusOr<std::vector<fs::path>> folders = FoldersIn(root);
  if (!folders.ok()) return WithContext(folders.status(), "--model-repository");
  if (folders->empty()) spdlog::warn("{} holds no NAME/VERSION/ folder", Quote(root));
  Loader loader(platform, engine, models, control);
  for (const fs::path& folder : *folders) ABSL_RETURN_IF_ERROR(loader.LoadModel(folder));
  return absl::OkStatus();
}

class ModelRepository::Impl {
 public:
  std::string root;
  const Platform& platform;
  Engine& engine;
  ModelTable& models;
};

ModelRepository::ModelRepository(std::string root, const Platform& platform, Engine& engine,
                                 ModelTable& models)
    : impl_(new Impl{std::move(root), platform, engine, models}) {}

ModelRepository::~ModelRepository() = default;

absl::Status ModelRepository::LoadAll(RunControl& control) {
  if (impl_->root.empty()) return absl::OkStatus();
  return LoadModelRepository(impl_->root, impl_->platform, impl_->engine, impl_->models, control);
}

void ModelRepository::PollEvery(double /*seconds*/) {}

}  // namespace opserve
