#include "server/model_table.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "core/base/limits.h"
#include "core/base/suggest.h"
#include "server/batcher.h"

namespace opserve {
namespace {

// A model and its plans lie scattered over many threads' heaps, which would keep those pages.
// Call it before taking the table's lock, so that no request waits for the trimming.
auto TrimHeapsOnReturnIf(const bool& dropped) {
  return absl::Cleanup([&dropped] {
    if (dropped) malloc_trim(0);
  });
}

}  // namespace

std::shared_ptr<const Model> ModelTable::FindResident(const std::string& handle) {
  if (std::shared_ptr<const Model> model = recent_.Find(handle)) return model;
  const std::scoped_lock lock(mutex_);
  const auto found = by_handle_.find(handle);
  return found == by_handle_.end() ? nullptr : found->second.latest.model;
}

void ModelTable::KeepRecent(const std::shared_ptr<const Model>& model) {
  recent_.Insert(model->handle(), model, model->bytes());
}

absl::Status ModelTable::Load(LoadedModel loaded, const absl::Status& may_administer) {
  if (!loaded.name.empty()) {
    ABSL_RETURN_IF_ERROR(may_administer);
  }
  ABSL_RETURN_IF_ERROR(Validate(loaded.batching));
  bool replaces = false;
  const auto trim = TrimHeapsOnReturnIf(replaces);
  const std::scoped_lock lock(mutex_);
  if (AddsEntry(loaded)) {
    ABSL_RETURN_IF_ERROR(CheckModelCount(Listed().size() + 1));
  }
  loaded.model->set_unloaded(false);
  Resident& resident = by_handle_[loaded.model->handle()];
  const bool batched = loaded.batching.enabled();
  // A version's two names share a queue.
  loaded.batcher = resident.latest.batcher;
  if (loaded.batching != resident.latest.batching) {
    loaded.batcher = batched ? std::make_shared<Batcher>(engine_, loaded.batching) : nullptr;
  }
  if (loaded.name.empty()) {
    ++resident.nameless_loads;
    resident.has_unbatched_nameless_load |= !batched;
  } else {
    ++resident.names;
    resident.unbatched_names += batched ? 0 : 1;
    replaces = by_name_.contains(loaded.name);
    if (replaces) DropName(loaded.name);
    by_name_[loaded.name] = loaded;
    absences_.erase(loaded.name);
  }
  if (may_administer.ok() || resident.names == 0) {
    resident.latest = {.model = std::move(loaded.model),
                       .defaults = std::move(loaded.defaults),
                       .batching = std::move(loaded.batching),
                       .batcher = std::move(loaded.batcher)};
  }
  return absl::OkStatus();
}

void ModelTable::ExplainAbsence(const std::string& name, absl::Status reason) {
  const std::scoped_lock lock(mutex_);
  absences_.erase(name);
  if (!reason.ok()) absences_[name] = std::move(reason);
}

absl::StatusOr<LoadedModel> ModelTable::Find(const std::string& reference) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = by_handle_.find(reference); found != by_handle_.end()) {
    return ByHandle(found->second);
  }
  if (const auto found = by_name_.find(reference); found != by_name_.end()) return found->second;
  return Unknown(reference);
}

absl::Status ModelTable::Unload(const std::string& reference, const absl::Status& may_administer) {
  bool unloaded = false;
  const auto trim = TrimHeapsOnReturnIf(unloaded);
  const std::scoped_lock lock(mutex_);
  if (by_name_.contains(reference)) {
    ABSL_RETURN_IF_ERROR(may_administer);
    Strings names;
    for (const auto& [name, loaded] : by_name_) {
      if (name == reference || name.starts_with(reference + "/")) names.push_back(name);
    }
    for (const std::string& name : names) DropName(name);
    unloaded = true;
    return absl::OkStatus();
  }
  const auto found = by_handle_.find(reference);
  if (found == by_handle_.end()) return Unknown(reference);
  Resident& resident = found->second;
  if (resident.nameless_loads > 0) {
    if (--resident.nameless_loads == 0) resident.has_unbatched_nameless_load = false;
  } else {
    ABSL_RETURN_IF_ERROR(may_administer);
    std::erase_if(by_name_,
                  [&](const auto& named) { return named.second.model->handle() == reference; });
    resident.names = 0;
  }
  DropIfUnused(reference);
  unloaded = !by_handle_.contains(reference);
  return absl::OkStatus();
}

absl::Status ModelTable::CheckRoomFor(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  if (name.empty() || by_name_.contains(name)) return absl::OkStatus();
  return CheckModelCount(Listed().size() + 1);
}

std::vector<LoadedModel> ModelTable::List() const {
  const std::scoped_lock lock(mutex_);
  std::vector<LoadedModel> models;
  for (const LoadedModel* const loaded : Listed()) {
    models.push_back(loaded->name.empty() ? ByHandle(by_handle_.at(loaded->model->handle()))
                                          : *loaded);
  }
  return models;
}

std::vector<const LoadedModel*> ModelTable::Listed() const {
  std::vector<const LoadedModel*> models;
  for (const auto& [name, loaded] : by_name_) {
    const auto bare = by_name_.find(name.substr(0, name.find('/')));
    if (bare == by_name_.end() || bare->first == name || bare->second.version != loaded.version) {
      models.push_back(&loaded);
    }
  }
  for (const auto& [handle, resident] : by_handle_) {
    if (resident.nameless_loads > 0) models.push_back(&resident.latest);
  }
  return models;
}

bool ModelTable::AddsEntry(const LoadedModel& loaded) const {
  if (loaded.name.empty()) {
    const auto found = by_handle_.find(loaded.model->handle());
    return found == by_handle_.end() || found->second.nameless_loads == 0;
  }
  const bool alias =
      loaded.version && by_name_.contains(VersionedName(loaded.name, *loaded.version));
  return !alias && !by_name_.contains(loaded.name);
}

LoadedModel ModelTable::ByHandle(const Resident& resident) {
  LoadedModel loaded = resident.latest;
  if (resident.has_unbatched_nameless_load || resident.unbatched_names > 0) {
    loaded.batching = {};
    loaded.batcher = nullptr;
  }
  return loaded;
}

absl::Status ModelTable::Unknown(const std::string& reference) const {
  if (const auto absent = absences_.find(reference); absent != absences_.end()) {
    return NotFound("model ", Quote(reference),
                    " of --model-repository did not load: ", absent->second.message());
  }
  Strings known;
  for (const auto& [name, loaded] : by_name_) known.push_back(name);
  return NotFound("no model ", Quote(reference), " is loaded", Suggest(reference, known));
}

void ModelTable::DropName(const std::string& name) {
  const std::string handle = by_name_.at(name).model->handle();
  Resident& resident = by_handle_.at(handle);
  --resident.names;
  resident.unbatched_names -= by_name_.at(name).batching.enabled() ? 0 : 1;
  by_name_.erase(name);
  DropIfUnused(handle);
}

void ModelTable::DropIfUnused(const std::string& handle) {
  if (const Resident& resident = by_handle_.at(handle);
      resident.names + resident.nameless_loads > 0) {
    return;
  }
  by_handle_.at(handle).latest.model->set_unloaded(true);
  by_handle_.erase(handle);
  recent_.EraseWithPrefix(handle);
  engine_.Forget(handle);
}

std::string VersionedName(std::string_view name, int64_t version) {
  return absl::StrCat(name, "/", version);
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
