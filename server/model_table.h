#ifndef OPSERVE_SERVER_MODEL_TABLE_H_
#define OPSERVE_SERVER_MODEL_TABLE_H_

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/base/lru_cache.h"
#include "core/runtime/engine.h"
#include "server/batching_options.h"
#include "server/run_record.h"

namespace opserve {

class Batcher;

namespace kserve {
struct ModelConfig;
}  // namespace kserve

struct LoadedModel {
  std::shared_ptr<const Model> model;
  std::string name;  // May be empty.
  RunOptions defaults;
  std::optional<int64_t> version;  // In the model repository.
  BatchingOptions batching;
  std::shared_ptr<const kserve::ModelConfig> config;  // From its config.pbtxt, or null.
  std::shared_ptr<RunObserver> observer;              // May be null.
  std::shared_ptr<Batcher> batcher;                   // Set by the table, if `batching` is on.
  bool one_shot = false;                              // It came with the request, unloaded.
};

// The resident models. A call keeps the one that it found until it ends. Thread-safe.
class ModelTable {
 public:
  // `recent_bytes` bounds the graphs that are kept because they were run without being loaded.
  ModelTable(Engine& engine, size_t recent_bytes) : engine_(engine), recent_(recent_bytes) {}

  // The model of this handle, whether loaded or recent, or null.
  std::shared_ptr<const Model> FindResident(const std::string& handle);

  void KeepRecent(const std::shared_ptr<const Model>& model);
  bool EvictOldestRecent() { return recent_.EvictOldest(); }

  // Where `may_administer` is a refusal, Load and Unload return it for a change to a named model.
  absl::Status Load(LoadedModel loaded, const absl::Status& may_administer = {});

  // Refuses before an upload what Load would refuse for --max-models.
  absl::Status CheckRoomFor(const std::string& name) const;
  // Says why there is no model of this name, for the requests that ask for it. OK forgets it.
  void ExplainAbsence(const std::string& name, absl::Status reason);

  // These take a name or a handle. Unloading a repository's name unloads all its versions.
  absl::StatusOr<LoadedModel> Find(const std::string& reference) const;
  absl::Status Unload(const std::string& reference, const absl::Status& may_administer = {});

  // The version that a repository's name serves is listed under that name alone.
  std::vector<LoadedModel> List() const;

 private:
  struct Resident {
    LoadedModel latest;
    int nameless_loads = 0;
    int names = 0;
    bool has_unbatched_nameless_load = false;
    int unbatched_names = 0;
  };

  // What a call gets by the handle. Its rows are batched only if every load has allowed that.
  static LoadedModel ByHandle(const Resident& resident);
  std::vector<const LoadedModel*> Listed() const;
  bool AddsEntry(const LoadedModel& loaded) const;
  absl::Status Unknown(const std::string& reference) const;
  void DropName(const std::string& name);
  void DropIfUnused(const std::string& handle);

  Engine& engine_;
  LruCache<const Model> recent_;
  mutable std::mutex mutex_;
  std::map<std::string, Resident> by_handle_;
  std::map<std::string, LoadedModel> by_name_;
  std::map<std::string, absl::Status> absences_;
};

// "NAME/VERSION", which no client can give a model.
std::string VersionedName(std::string_view name, int64_t version);

// A name is 1 to 128 characters without control characters or slashes, and not "." or "..".
absl::Status CheckModelName(const std::string& name);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODEL_TABLE_H_
