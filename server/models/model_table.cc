#include "server/models/model_table.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "core/base/limits.h"
#include "core/base/suggest.h"

namespace opserve {

std::shared_ptr<const Model> ModelTable::FindResident(const std::string& handle) {
  if (std::shared_ptr<const Model> model = recent_.Find(handle)) return model;
  const std::scoped_lock lock(mutex_);
  const auto found = by_handle_.find(handle);
  return found == by_handle_.end() ? nullptr : found->second.model;
}

void ModelTable::KeepRecent(const std::shared_ptr<const Model>& model) {
  recent_.Insert(model->handle(), model, model->bytes());
}

absl::Status ModelTable::Load(LoadedModel loaded, const absl::Status& may_administer,
                              const std::string& holder) {
  if (!loaded.name.empty()) {
    ABSL_RETURN_IF_ERROR(may_administer);
  }
  ABSL_RETURN_IF_ERROR(Validate(loaded.batching));
  const std::scoped_lock lock(mutex_);
  if (!loaded.version && reserved_.contains(loaded.name)) return NameIsReserved(loaded.name);
  if (AddsEntry(loaded)) {
    ABSL_RETURN_IF_ERROR(CheckModelCount(CountListed() + 1));
  }
  loaded.model->set_unloaded(false);
  const auto entry = by_handle_.try_emplace(loaded.model->handle()).first;
  Resident& resident = entry->second;
  // Memory may run out at any step below, and that must not leave an incomplete entry.
  const absl::Cleanup undo = [&] {
    if (resident.IsUnused()) by_handle_.erase(entry);
  };
  resident.model = loaded.model;
  if (loaded.name.empty()) {
    resident.unnamed.Add(holder, std::move(loaded));
    return absl::OkStatus();
  }
  std::string name = loaded.name;
  resident.names.reserve(resident.names.size() + 1);
  LoadedModel& slot = by_name_[name];
  const LoadedModel earlier = std::exchange(slot, std::move(loaded));
  absences_.erase(name);
  resident.names.push_back(std::move(name));
  if (earlier.model != nullptr) Detach(earlier);
  return absl::OkStatus();
}

bool ModelTable::Reserve(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  reserved_.insert(name);
  const auto found = by_name_.find(name);
  if (found == by_name_.end() || found->second.version) return false;
  DropName(name);
  return true;
}

void ModelTable::Release(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  reserved_.erase(name);
}

void ModelTable::ExplainAbsence(const std::string& name, absl::Status reason) {
  const std::scoped_lock lock(mutex_);
  absences_.erase(name);
  if (!reason.ok()) absences_[name] = std::move(reason);
}

absl::StatusOr<LoadedModel> ModelTable::Find(const std::string& reference,
                                             const std::string& holder) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = by_name_.find(reference); found != by_name_.end()) return found->second;
  const auto found = by_handle_.find(reference);
  if (found == by_handle_.end()) return Unknown(reference);
  const Resident& resident = found->second;
  const bool open = resident.IsOpenTo(holder);
  // A holder whose load is gone must load again: the named model may declare other inputs.
  if (!open && !holder.empty()) return Unknown(reference);
  LoadedModel loaded = open ? AsUnnamed(resident, holder) : AsNamed(resident);
  loaded.last_use = resident.unnamed.Use(holder);
  return loaded;
}

absl::Status ModelTable::Unload(const std::string& reference, const absl::Status& may_administer,
                                const std::string& holder) {
  const std::scoped_lock lock(mutex_);
  if (by_name_.contains(reference)) {
    ABSL_RETURN_IF_ERROR(may_administer);
    Strings names;
    for (const auto& [name, loaded] : by_name_) {
      if (name == reference || name.starts_with(reference + "/")) names.push_back(name);
    }
    for (const std::string& name : names) DropName(name);
    return absl::OkStatus();
  }
  return UnloadHandle(reference, may_administer, holder);
}

absl::Status ModelTable::UnloadHandle(const std::string& handle, const absl::Status& may_administer,
                                      const std::string& holder) {
  const auto found = by_handle_.find(handle);
  if (found != by_handle_.end() && found->second.unnamed.Undo(holder)) {
    DropIfUnused(handle);
    return absl::OkStatus();
  }
  if (!holder.empty()) return expired_.contains(handle) ? absl::OkStatus() : Unknown(handle);
  // The caller named no holder, so it unloads other clients' loads. Clear the record of expiry, or
  // those clients would load the model again.
  if (found == by_handle_.end()) {
    return expired_.erase(handle) > 0 ? absl::OkStatus() : Unknown(handle);
  }
  Resident& resident = found->second;
  if (!resident.IsOpenTo(holder)) {
    ABSL_RETURN_IF_ERROR(may_administer);
  }
  if (resident.unnamed.UndoOldest()) {
    expired_.erase(handle);
  } else {
    for (const std::string& name : std::exchange(resident.names, {})) by_name_.erase(name);
  }
  DropIfUnused(handle);
  return absl::OkStatus();
}

void ModelTable::UnloadIdle(std::chrono::duration<double> idle) {
  using Clock = UnnamedLoads::Clock;
  const std::scoped_lock lock(mutex_);
  const Clock::time_point limit = Clock::now() - std::chrono::duration_cast<Clock::duration>(idle);
  for (auto next = by_handle_.begin(); next != by_handle_.end();) {
    const auto entry = next++;
    const Strings holders = entry->second.unnamed.Expire(limit);
    if (holders.empty()) continue;
    const std::string handle = entry->first;
    anonymous_expiries_ += std::ranges::count(holders, "");
    DropIfUnused(handle);
    NoteExpiry(handle);
    if (by_handle_.contains(handle)) continue;
    spdlog::info("unloaded model {}, which was idle (--idle-model-seconds)", handle);
  }
}

void ModelTable::NoteExpiry(const std::string& handle) {
  constexpr size_t kMostRemembered = 1 << 16;
  if (!expired_.insert(handle).second) return;
  expiry_order_.push_back(handle);
  if (expiry_order_.size() <= kMostRemembered) return;
  expired_.erase(expiry_order_.front());
  expiry_order_.pop_front();
}

bool ModelTable::HasExpired(const std::string& handle, const std::string& holder) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_handle_.find(handle);
  return expired_.contains(handle) &&
         (found == by_handle_.end() || !found->second.unnamed.Has(holder));
}

absl::Status ModelTable::CheckRoomFor(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  if (name.empty() || by_name_.contains(name)) return absl::OkStatus();
  return CheckModelCount(CountListed() + 1);
}

std::vector<LoadedModel> ModelTable::List() const {
  const std::scoped_lock lock(mutex_);
  std::vector<LoadedModel> models;
  for (const LoadedModel* const loaded : ListedNames()) models.push_back(*loaded);
  for (const auto& [handle, resident] : by_handle_) {
    if (!resident.unnamed.empty()) models.push_back(AsUnnamed(resident, ""));
  }
  return models;
}

std::vector<LoadedModel> ModelTable::ListForUser(const std::string& handle,
                                                 const std::string& holder) const {
  const std::scoped_lock lock(mutex_);
  std::vector<LoadedModel> models;
  for (const LoadedModel* const loaded : ListedNames()) models.push_back(*loaded);
  if (const auto found = by_handle_.find(handle);
      found != by_handle_.end() && found->second.IsOpenTo(holder)) {
    models.push_back(AsUnnamed(found->second, holder));
  }
  return models;
}

size_t ModelTable::CountListed() const {
  return ListedNames().size() + std::ranges::count_if(by_handle_, [](const auto& entry) {
           return !entry.second.unnamed.empty();
         });
}

std::vector<const LoadedModel*> ModelTable::ListedNames() const {
  std::vector<const LoadedModel*> models;
  for (const auto& [name, loaded] : by_name_) {
    const auto bare = by_name_.find(name.substr(0, name.find('/')));
    if (bare == by_name_.end() || bare->first == name || bare->second.version != loaded.version) {
      models.push_back(&loaded);
    }
  }
  return models;
}

bool ModelTable::AddsEntry(const LoadedModel& loaded) const {
  if (loaded.name.empty()) {
    const auto found = by_handle_.find(loaded.model->handle());
    return found == by_handle_.end() || found->second.unnamed.empty();
  }
  const bool alias =
      loaded.version && by_name_.contains(VersionedName(loaded.name, *loaded.version));
  return !alias && !by_name_.contains(loaded.name);
}

LoadedModel ModelTable::AsUnnamed(const Resident& resident, const std::string& holder) const {
  const LoadedModel& loaded = resident.unnamed.SettingsFor(holder);
  return resident.unnamed.all_batched() && AllNamesBatch(resident)
             ? loaded
             : WithoutBatchingSettings(loaded);
}

LoadedModel ModelTable::AsNamed(const Resident& resident) const {
  LoadedModel loaded = by_name_.at(resident.names.back());
  // The call is not counted for any one of the names.
  loaded.name.clear();
  loaded.observer = nullptr;
  return AllNamesBatch(resident) ? loaded : WithoutBatchingSettings(loaded);
}

LoadedModel ModelTable::WithoutBatchingSettings(LoadedModel loaded) {
  loaded.batching = {};
  return loaded;
}

bool ModelTable::AllNamesBatch(const Resident& resident) const {
  return std::ranges::all_of(resident.names, [&](const std::string& name) {
    return by_name_.at(name).batching.enabled();
  });
}

absl::Status ModelTable::Unknown(const std::string& reference) const {
  if (const auto absent = absences_.find(reference); absent != absences_.end()) {
    return NotFound("model ", Quote(reference),
                    " of --model-repository did not load: ", absent->second.message());
  }
  if (expired_.contains(reference)) {
    return NotFound("model ", Quote(reference),
                    " was idle and has been unloaded (--idle-model-seconds); load it again");
  }
  Strings known;
  for (const auto& [name, loaded] : by_name_) known.push_back(name);
  return NotFound("no model ", Quote(reference), " is loaded", Suggest(reference, known));
}

void ModelTable::DropName(const std::string& name) { Detach(by_name_.extract(name).mapped()); }

void ModelTable::Detach(const LoadedModel& named) {
  Strings& names = by_handle_.at(named.model->handle()).names;
  names.erase(std::ranges::find(names, named.name));
  DropIfUnused(named.model->handle());
}

void ModelTable::DropIfUnused(const std::string& handle) {
  const Resident& resident = by_handle_.at(handle);
  if (!resident.IsUnused()) return;
  resident.model->set_unloaded(true);
  by_handle_.erase(handle);
  recent_.EraseWithPrefix(handle);
  engine_.Forget(handle);
}

std::string VersionedName(std::string_view name, int64_t version) {
  return absl::StrCat(name, "/", version);
}

absl::Status NameIsReserved(const std::string& name) {
  return FailedPrecondition(
      "the name ", Quote(name),
      " belongs to a model of --model-repository; choose another, or change that model's folder");
}

absl::Status CheckModelName(const std::string& name) {
  constexpr size_t kMaxLength = 128;
  constexpr size_t kHandleLength = 64;
  const auto forbidden = [](char c) { return c == '/' || c == '\\' || absl::ascii_iscntrl(c); };
  if (name.size() > kMaxLength || name == "." || name == ".." ||
      std::ranges::any_of(name, forbidden)) {
    return InvalidArgument("model name ", Quote(name), " must have at most ", kMaxLength,
                           " bytes, no slash or control character, and not be '.' or '..'");
  }
  if (name.size() == kHandleLength && std::ranges::all_of(name, absl::ascii_isxdigit)) {
    return InvalidArgument("model name ", Quote(name), " looks like a handle");
  }
  return absl::OkStatus();
}

}  // namespace opserve
