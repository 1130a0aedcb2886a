#ifndef OPSERVE_CLIENT_CPP_MODEL_RELOADER_H_
#define OPSERVE_CLIENT_CPP_MODEL_RELOADER_H_

#include <condition_variable>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "client/cpp/router.h"
#include "client/cpp/upload.h"

namespace opserve::client {

// Remembers the models that a client has loaded, and loads them again on a replica that is new, has
// restarted, or has unloaded them as idle. Thread-safe.
class ModelReloader {
 public:
  using Send = absl::FunctionRef<absl::Status(Call&)>;

  explicit ModelReloader(std::shared_ptr<Connection> connection);
  ~ModelReloader() { stop_.request_stop(); }

  // Loads a model on every replica that answers.
  absl::StatusOr<v1::ModelInfo> Load(const Router& router, Upload upload,
                                     const LoadOptions& options);
  absl::Status Unload(const Router& router, const std::string& reference);

  // The secret that a request must carry to reach this client's load of the model. It is empty
  // unless `model` is the handle of an unnamed load.
  std::string HolderOf(const std::string& model);

  // OnAny sends a call to one replica that has the model. OnEach sends it to every replica that has
  // the model or can reload it.
  absl::Status OnAny(const Router& router, const std::string& model, Send send);
  absl::Status OnEach(const Router& router, const std::string& model, Send send);

 private:
  // One background reload of a model on one replica. `ended` is max() while it runs.
  struct Reload {
    Clock::time_point ended = Clock::time_point::max();
    absl::Status status;
  };

  // A model that has been loaded, and not yet unloaded.
  struct LoadedModel {
    const std::string& reference() const { return name.empty() ? handle : name; }

    // These do not change once it is in `sources_`.
    std::string name;
    std::string handle;
    Router::Timeout timeout;
    std::set<std::string> replaced;  // The handles that had the name before.
    // These are guarded by a ModelLock on reference().
    std::optional<Upload> upload;
    int loads = 1;
    // The number of our loads in each server process, by its instance id.
    std::map<std::string, int> load_counts;
    // These are guarded by `mutex_`, and keyed by replica id.
    std::set<uint64_t> named_on;  // The replicas on which the name has referred to this model.
    std::map<uint64_t, Reload> reloads;
  };

  // The models that one server process reported.
  struct Listing {
    std::string HandleOf(const std::string& reference) const;  // Empty if there is none.

    std::string instance;
    std::map<std::string, std::string> handles;  // By name, or by handle for a model without one.
    bool expired = false;  // The server has unloaded the requested handle as idle.
  };

  // A lock on one name or handle.
  class ModelLock {
   public:
    ModelLock(ModelReloader& owner, std::string reference);
    ModelLock(const ModelLock&) = delete;
    ModelLock& operator=(const ModelLock&) = delete;
    ~ModelLock();

   private:
    ModelReloader& owner_;
    std::string reference_;
  };

  static bool WasSuperseded(const LoadedModel& loaded, const std::vector<Listing>& listings);

  std::shared_ptr<LoadedModel> Find(const std::string& reference);
  void Forget(const std::string& reference);
  Router ShortCalls() const;
  absl::StatusOr<Listing> List(Call call, const std::string& handle = "") const;
  std::vector<Listing> ListAll() const;
  AttemptResult Attempt(const std::string& model, Send send, Clock::time_point began, Call& call);

  // Returns the running or recent reload, or else starts one. It runs in the background, so that
  // calls continue on other replicas and a short deadline does not abort it. Requires `mutex_`.
  Reload EnsureReload(const std::shared_ptr<LoadedModel>& loaded,
                      const std::shared_ptr<Replica>& replica, Clock::time_point call_began);
  absl::Status Restore(LoadedModel& loaded, const std::shared_ptr<Replica>& replica);
  absl::Status UploadAgain(LoadedModel& loaded, const std::shared_ptr<Replica>& replica);

  const std::shared_ptr<Connection> connection_;
  const std::string holder_;  // See LoadHeader in opserve.proto.
  std::stop_source stop_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::string> locked_;
  std::map<std::string, std::shared_ptr<LoadedModel>> models_;
  std::vector<std::future<void>> reloads_;  // Last, since its destructor waits for them.
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_MODEL_RELOADER_H_
