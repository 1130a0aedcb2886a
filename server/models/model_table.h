#ifndef OPSERVE_SERVER_MODELS_MODEL_TABLE_H_
#define OPSERVE_SERVER_MODELS_MODEL_TABLE_H_

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/base/lru_cache.h"
#include "server/models/loaded_model.h"
#include "server/models/unnamed_loads.h"

namespace opserve {

// The models in memory, by name and by handle. A call keeps the model that it found alive until it
// ends. For `holder`, see LoadHeader in opserve.proto. Thread-safe.
class ModelTable {
 public:
  // `recent_bytes` bounds the graphs that are kept because they were run without being loaded.
  ModelTable(Engine& engine, size_t recent_bytes) : engine_(engine), recent_(recent_bytes) {}

  // The model of this handle, whether loaded or recent, or null.
  std::shared_ptr<const Model> FindResident(const std::string& handle);

  void KeepRecent(const std::shared_ptr<const Model>& model);
  bool EvictOldestRecent() { return recent_.EvictOldest(); }

  // If `may_administer` is an error, Load and Unload return it instead of changing a named model.
  absl::Status Load(LoadedModel loaded, const absl::Status& may_administer = {},
                    const std::string& holder = "");

  // Reserves a name for the model repository. If a client's model has the name, this unloads it and
  // returns true.
  bool Reserve(const std::string& name);
  void Release(const std::string& name);

  // Checks --max-models as Load will, so that a hopeless upload is refused before it starts.
  absl::Status CheckRoomFor(const std::string& name) const;
  // Records why a model did not load, for the errors of requests for it. OK clears the record.
  void ExplainAbsence(const std::string& name, absl::Status reason);

  // These take a name or a handle. Unloading a repository's name unloads all its versions.
  absl::StatusOr<LoadedModel> Find(const std::string& reference,
                                   const std::string& holder = "") const;
  absl::Status Unload(const std::string& reference, const absl::Status& may_administer = {},
                      const std::string& holder = "");

  // A repository's "NAME" is an alias of one "NAME/VERSION", which is therefore not listed again.
  std::vector<LoadedModel> List() const;
  // Lists the named models, and the unnamed one that `holder` would reach by `handle`.
  std::vector<LoadedModel> ListForUser(const std::string& handle, const std::string& holder) const;

  // Undoes the loads without a name that no call has used for this long.
  void UnloadIdle(std::chrono::duration<double> idle);
  // Whether UnloadIdle has unloaded this model, and the holder has not loaded it since.
  bool HasExpired(const std::string& handle, const std::string& holder) const;
  // How many loads without a holder UnloadIdle has undone.
  uint64_t anonymous_expiries() const { return anonymous_expiries_; }

 private:
  struct Resident {
    // Whether a call by handle gets an unnamed load, with its unrestricted feeds. A named model's
    // handle is public, so knowing it does not prove that the caller has the weights.
    bool IsOpenTo(const std::string& holder) const { return names.empty() || unnamed.Has(holder); }
    bool IsUnused() const { return names.empty() && unnamed.empty(); }

    std::shared_ptr<const Model> model;
    std::vector<std::string> names;  // The latest is last.
    UnnamedLoads unnamed;
  };

  // The settings for a call by handle. It has batching settings only if every load has some.
  LoadedModel AsUnnamed(const Resident& resident, const std::string& holder) const;
  LoadedModel AsNamed(const Resident& resident) const;
  static LoadedModel WithoutBatchingSettings(LoadedModel loaded);
  bool AllNamesBatch(const Resident& resident) const;
  absl::Status UnloadHandle(const std::string& handle, const absl::Status& may_administer,
                            const std::string& holder);
  void NoteExpiry(const std::string& handle);
  size_t CountListed() const;
  std::vector<const LoadedModel*> ListedNames() const;
  bool AddsEntry(const LoadedModel& loaded) const;
  absl::Status Unknown(const std::string& reference) const;
  void DropName(const std::string& name);
  void Detach(const LoadedModel& named);
  void DropIfUnused(const std::string& handle);

  Engine& engine_;
  LruCache<const Model> recent_;
  mutable std::mutex mutex_;
  std::map<std::string, Resident> by_handle_;
  std::map<std::string, LoadedModel> by_name_;
  std::map<std::string, absl::Status> absences_;
  std::set<std::string> reserved_;
  std::set<std::string> expired_;         // Handles.
  std::deque<std::string> expiry_order_;  // Bounds `expired_`.
  std::atomic<uint64_t> anonymous_expiries_ = 0;
};

// "NAME/VERSION", which no client can give a model.
std::string VersionedName(std::string_view name, int64_t version);

// The refusal of a client's load under a name of the model repository.
absl::Status NameIsReserved(const std::string& name);

// A name is 1 to 128 characters without control characters or slashes, and not "." or "..".
absl::Status CheckModelName(const std::string& name);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_MODEL_TABLE_H_
